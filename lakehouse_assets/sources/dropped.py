"""Adopting the files that others drop into entities/statements/origin=X/."""

import time
from collections.abc import Collection, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from lakehouse_assets import readers, sources, statements
from lakehouse_assets.entities import view
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import drops, layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Entry
from lakehouse_assets.progress import counted
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.rejects import Rejects


class Dropped(BuiltIn):
    """Statements from the files that others drop into entities/statements/origin=X/."""

    name, lock, writes_statements, reads_loose_files = "dropped", "adopt", True, True
    checks = {"dropped_files": "No dropped file was set aside."}

    def fingerprint(self, run: Run) -> object:
        storage = run.dataset.storage
        return [(entry.key, entry.stamp) for entry in drops.dropped(storage) if not storage.is_being_written(entry.key)]

    def has_work(self, run: Run) -> bool:
        return run.is_stale and bool(drops.dropped(run.dataset.storage))

    def build(self, run: Run) -> None:
        """One commit for each file, which is then moved aside."""
        storage = run.dataset.storage
        for entry in drops.dropped(storage):
            if not storage.is_remote:
                time.sleep(min(max(entry.modified + drops.QUIET_SECONDS - time.time(), 0), drops.QUIET_SECONDS))
            if storage.stat(entry.key) == entry or storage.is_remote:
                run.commit(_adopt(run.dataset, entry))
        run.settle([])

    def origins(self, run: Run) -> Collection[str]:
        return [unquote(folder.removeprefix("origin=")) for folder in run.dataset.storage.folders(layout.ADOPTED)]

    def describe(self, run: Run) -> dict[str, Any]:
        return {"files": len(list(run.dataset.storage.keys(layout.ADOPTED))), "path": layout.ADOPTED}

    def evaluate(self, run: Run) -> Iterable[Check]:
        refused = drops.refused(run.dataset.storage)
        first = refused[0]["reason"] if refused else ""
        yield Check(
            "dropped_files", refused, f"{counted(len(refused), 'file')} set aside in {layout.REFUSED}/. {first}"
        )


def _origin(entry: Entry) -> str:
    folder, _, rest = entry.key.removeprefix(f"{layout.STATEMENTS}/").partition("/")
    if not rest or not folder.startswith("origin="):
        raise InvalidInput(f"{entry.name} lies outside an origin folder: put it into {layout.STATEMENTS}/origin=NAME/.")
    return names.check_user_origin(unquote(folder.removeprefix("origin=")))


def _adopt(dataset: DatasetFolder, entry: Entry) -> Iterator[Batch]:
    storage, lookups = dataset.storage, readers.lookups.Lookups.of(dataset)

    def is_unchanged() -> bool:
        current = storage.stat(entry.key)
        return current is not None and current.stamp == entry.stamp and not storage.is_being_written(entry.key)

    try:
        if drops.prefix_of(entry.key):
            raise InvalidInput(
                f"{entry.name} is a statement file that this dataset never committed, and may hold retracted values: "
                "import the exports/statements.csv of the dataset that it is from, or rename it and drop it again."
            )
        rejects = Rejects(dataset, editions.check_free(dataset, _origin(entry)))
        name = entry.name.encode(errors="replace").decode()
        with Scratch() as scratch, storage.fetch(entry.key, scratch.file).open("rb") as stream:
            given = sources.imports.Input(name, stream, entry.size)
            spool = statements.spool.Spool(sources.imports.checked(given, rejects, own_origins=False, lookups=lookups))
    except InvalidInput as error:
        if is_unchanged():
            drops.refuse(storage, entry.key, str(error))
        return
    if is_unchanged():
        rejects.store()
        noting = sources.imports.noting(dataset, rejects.origin, [given])
        yield Batch(rejects.origin, "adopt", spool, revive=view.links_in, before_commit=noting)
        rejects.report(replace=False)
    if is_unchanged():
        storage.move(entry.key, drops.aside(entry.key, layout.ADOPTED))
