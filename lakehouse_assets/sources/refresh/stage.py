"""The stages of named sources: one that fetches for each, and one that reads what they have stored."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from lakehouse_assets import readers
from lakehouse_assets.errors import Damaged, InvalidInput, LakeError, NotFound, disk_errors
from lakehouse_assets.lake import former_names, layout
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.sources import refresh
from lakehouse_assets.sources.refresh import editions, secrets
from lakehouse_assets.sources.refresh.declared import Source
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.statements.batch import Written


@dataclass
class Refreshed:
    source: str
    written: Written | None = None
    """None if the source is as it was, or has failed."""
    error: str | None = None


class SourceStage(BuiltIn):
    """Fetches a source of the project file, and commits its edition. No build starts this, only its schedule or you."""

    writes_statements, version, kinds = True, editions.CODE_VERSION, ["source"]
    checks = {"refreshed": "The last refresh gave a whole edition."}

    def __init__(self, source: str, declared: Mapping[str, Source]) -> None:
        """Several datasets may each have declared a source of this name."""
        self.name, self.declared = f"source_{source.replace('-', '_')}", declared
        self.source = self.origin = source

    @property
    def asset(self) -> str:
        return f"{layout.SOURCES}/{self.source}"

    def fingerprint(self, run: Run) -> object:
        return [each.content for each in editions.readable(run.dataset, self.source)[-1:]]

    def build(self, run: Run) -> Refreshed:
        dataset, source, options = run.dataset, self.declared[run.dataset.name], run.options
        done = Refreshed(self.source)
        try:
            if not options.force:
                former_names.refuse(dataset)
            with disk_errors("The temporary folder"), Scratch() as scratch:
                if fetched := refresh.fetching.fetch(dataset, self.source, source, scratch, force=options.force):
                    done.written = refresh.replacing.commit(
                        dataset, self.source, fetched, allow_shrink=options.allow_shrink, force=options.force
                    )
        except LakeError as error:
            cause = secrets.hidden(str(error).replace(f"{dataset.lake.storage.uri}/", ""), source)
            done.error = f'The source "{self.source}" was not refreshed: {cause}'
        if dataset.lake.storage.is_folder(dataset.name):
            # The lake keeps the failure, so that it shows until it is mended.
            run.note(inputs=run.inputs, fault=done.error or "")
        return done

    def describe(self, run: Run) -> dict[str, Any]:
        found = editions.readable(run.dataset, self.source)
        last = {"time": found[-1].time, "files": [file._asdict() for file in found[-1].files]} if found else {}
        return {"editions": len(found), **last, "path": layout.editions(self.source)}

    def evaluate(self, run: Run) -> Iterable[Check]:
        yield self.check(run.freshness[self.name].fault)

    @staticmethod
    def check(error: str | None) -> Check:
        return Check("refreshed", [error] if error else [], error or "", is_error=True)


class Sourced(BuiltIn):
    """Statements from the named sources. Their last editions are read again from the archive when a lookup changes."""

    name, follows, version, lock, writes_statements = "sourced", ["archive"], editions.CODE_VERSION, editions.LOCK, True
    checks = {
        "editions_read": "The last edition of every source could be read.",
        "distinct_keys": "No two keys of a database give one id.",
        "lookups": "Every lookup applies.",
    }

    def fingerprint(self, run: Run) -> object:
        storage = run.dataset.storage
        found = filter(None, (storage.stat(layout.editions(name)) for name in storage.folders(layout.SOURCES)))
        return (stamps := [(entry.key, entry.stamp) for entry in found]) and (stamps, run.dataset.lookups())

    def origins(self, run: Run) -> Collection[str]:
        return editions.sources(run.dataset)

    def has_work(self, run: Run) -> bool:
        return bool(self.origins(run))

    def build(self, run: Run) -> None:
        dataset = run.dataset
        for source in self.origins(run):
            last = editions.last_read(dataset, source)
            try:
                edition = editions.of(dataset, source)[-1]
                is_due = run.options.force or last.error or last.inputs != editions.inputs(dataset, edition)
                if is_due and not edition.is_erased:
                    run.commit(refresh.replacing.again(dataset, source, edition))
            except (InvalidInput, NotFound, Damaged) as error:
                cause = str(error).replace(f"{dataset.lake.storage.uri}/", "")
                editions.amend(dataset, source, error=f'The source "{source}" stays as it is: {cause}')

    def erase(self, run: Run, ids: object) -> None:
        """These quote values."""
        for source in self.origins(run):
            editions.amend(run.dataset, source, error="", collision=None)

    def describe(self, run: Run) -> dict[str, Any]:
        return {"sources": list(self.origins(run)), "path": layout.SOURCES}

    def evaluate(self, run: Run) -> Iterable[Check]:
        reads = {source: editions.last_read(run.dataset, source) for source in self.origins(run)}
        errors = [read.error for read in reads.values() if read.error]
        yield Check("editions_read", errors, " ".join(errors[:3]), is_error=True)
        collisions = [f'In the source "{source}", {read.collision}' for source, read in reads.items() if read.collision]
        yield Check("distinct_keys", collisions, " ".join(collisions[:3]))
        ignored = readers.lookups.Lookups.of(run.dataset).ignored if run.dataset.lookups() else []
        summary = f"only lookups named type.TYPE apply, so these have no effect: {', '.join(ignored[:20])}."
        said = [f"{run.dataset.label}: {summary}"] if ignored else []
        behind = [source for source, read in reads.items() if _is_stuck(run, source, read)]
        said += (
            f'The source "{it}" keeps its old lookups, as its edition was purged: use `refresh --force`.'
            for it in behind
        )
        yield Check("lookups", ignored + behind, " ".join(said))


def _is_stuck(run: Run, source: str, read: editions.LastRead) -> bool:
    last = editions.readable(run.dataset, source)[-1:]
    return any(it.is_erased and read.inputs != editions.inputs(run.dataset, it) for it in last)
