"""Adopting the files that others drop into entities/statements/origin=X/."""

import time
from collections.abc import Iterator
from urllib.parse import unquote

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import drops, layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Entry
from lakehouse_assets.resolver import view
from lakehouse_assets.sources import imports
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.spool import Spool


def _origin(entry: Entry) -> str:
    folder, _, rest = entry.key.removeprefix(f"{layout.STATEMENTS}/").partition("/")
    if not rest or not folder.startswith("origin="):
        raise InvalidInput(f"{entry.name} lies outside an origin folder: put it into {layout.STATEMENTS}/origin=NAME/.")
    return names.check_user_origin(unquote(folder.removeprefix("origin=")))


def batches(dataset: DatasetFolder) -> Iterator[Batch]:
    """One batch for each file, which is moved aside once its batch is committed."""
    storage = dataset.storage
    if not drops.dropped(storage):
        return
    with dataset.lock("adopt"):
        for entry in drops.dropped(storage):
            if not storage.is_remote:
                time.sleep(min(max(entry.modified + drops.QUIET_SECONDS - time.time(), 0), drops.QUIET_SECONDS))
            if storage.stat(entry.key) == entry or storage.is_remote:
                yield from _adopt(dataset, entry)


def _adopt(dataset: DatasetFolder, entry: Entry) -> Iterator[Batch]:
    storage, spool = dataset.storage, Spool()

    def is_unchanged() -> bool:
        current = storage.stat(entry.key)
        return current is not None and current.stamp == entry.stamp and not storage.is_being_written(entry.key)

    try:
        if drops.prefix_of(entry.key):
            raise InvalidInput(
                f"{entry.name} is a statement file that this dataset never committed, and may hold retracted values: "
                "import the exports/statements.csv of the dataset that it is from, or rename it and drop it again."
            )
        rejects = Rejects(dataset, _origin(entry))
        name = entry.name.encode(errors="replace").decode()
        with Scratch() as scratch, storage.fetch(entry.key, scratch.file).open("rb") as stream:
            imports.read_into(spool, rejects, imports.Input(name, stream, entry.size), own_origins=False)
    except InvalidInput as error:
        if is_unchanged():
            drops.refuse(storage, entry.key, str(error))
        return
    if is_unchanged():
        rejects.store()
        yield Batch(rejects.origin, "adopt", spool, revive=view.links_in)
        rejects.report(replace=False)
    if is_unchanged():
        storage.move(entry.key, drops.aside(entry.key, layout.ADOPTED))
