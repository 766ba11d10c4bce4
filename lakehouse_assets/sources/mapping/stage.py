"""The stages of the mappings: their files, and running those that changed."""

from collections.abc import Collection, Iterable
from typing import Any

from lakehouse_assets.lake import layout, names, versions
from lakehouse_assets.lake.archive import is_checksum
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.storage import Entry
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources import mapping
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.statements.head import head_of

TAG = LOCK = "mappings"


def mapping_files(dataset: DatasetFolder) -> list[Entry]:
    folders = dataset.storage.folders(layout.MAPPINGS)
    return list(filter(None, (dataset.storage.stat(layout.mapping(folder)) for folder in folders)))


def broken_mappings(dataset: DatasetFolder) -> dict[str, str]:
    """The error of each mapping that has one, by the checksum of its table."""
    return {checksum: result["error"] for checksum, result in dataset.tags.get(TAG).items() if "error" in result}


def note_result(dataset: DatasetFolder, checksum: str, result: dict[str, Any] | None) -> None:
    others = {key: value for key, value in dataset.tags.get(TAG).items() if key != checksum}
    dataset.tags.set(TAG, others | ({checksum: result} if result else {}))


def remove(dataset: DatasetFolder, checksum: str) -> None:
    """Take a mapping away. Its text stays under versions/."""
    with dataset.lock(LOCK):
        if (content := dataset.storage.read(layout.mapping(checksum))) is not None:
            versions.snapshot_if_new(dataset.storage, layout.mapping(checksum), content)
        note_result(dataset, checksum, None)
        dataset.storage.delete([layout.mapping(checksum)])


class Mappings(BuiltIn):
    """The files mappings/{checksum}/mapping.yml, each for the archived table with that checksum."""

    name, sensor, kinds, reads_loose_files = "mappings", "mapping_changes", ["yaml"], True

    def fingerprint(self, run: Run) -> object:
        found = mapping_files(run.dataset)
        tables = (run.dataset.storage.stat(layout.blob(entry.key.split("/")[1])) for entry in found)
        return [(entry.key, entry.stamp, table and table.size) for entry, table in zip(found, tables, strict=True)]

    def describe(self, run: Run) -> dict[str, Any]:
        keys = [entry.key for entry in mapping_files(run.dataset)]
        return {"mappings": len(keys), "files": keys[:100], "path": layout.MAPPINGS}


class Mapped(Mappings):
    """Statements from every mapping whose YAML or lookups have changed. A broken one does not hold up the others."""

    name, follows, kinds, version = "mapped", ["archive", "mappings"], ["parquet"], "3"
    writes_statements, lock, tag = True, LOCK, TAG
    checks = {"mappings_run": "Every mapping ran to its end."}

    def fingerprint(self, run: Run) -> object:
        return (found := super().fingerprint(run)) and (found, run.dataset.lookups())

    def origins(self, run: Run) -> Collection[str]:
        return [origin for origin in head_of(run.dataset).origins if origin.startswith(names.MAPPING_PREFIX)]

    def plan(self, run: Run) -> list[str]:
        """The checksum of each table that has, or had, a mapping."""
        known = (origin.removeprefix(names.MAPPING_PREFIX) for origin in self.origins(run))
        return sorted({*known, *run.dataset.tags.get(TAG), *run.dataset.storage.folders(layout.MAPPINGS)})

    def has_work(self, run: Run) -> bool:
        """A table that was not whole is read again, though nothing tells that it has changed."""
        return (run.is_stale or run.options.force or bool(run.last.fault)) and bool(self.plan(run))

    def work(self, run: Run, task: str) -> None:
        dataset, force = run.dataset, run.options.force
        content, last = dataset.storage.read(layout.mapping(task)), dataset.tags.get(TAG).get(task, {})
        has_table = is_checksum(task) and dataset.storage.stat(layout.blob(task)) is not None
        done = {"done": fingerprint(content, has_table), "lookups": fingerprint(dataset.lookups())}
        is_changed, is_outdated = (
            last.get("done") != done["done"],
            run.is_outdated or last.get("lookups") != done["lookups"],
        )
        if content is None:
            run.commit(mapping.stored.retract(dataset, task))
        elif (force or is_changed or is_outdated) and (has_table or not last.get("is_erased")):
            # If only the code or a lookup is new, or the record of the last run was lost, nothing was seen anew.
            run.commit(mapping.stored.run(dataset, task, content, done, touch=force or (is_changed and bool(last))))

    def build(self, run: Run) -> None:
        for task in self.plan(run):
            self.work(run, task)

    def describe(self, run: Run) -> dict[str, Any]:
        results = run.dataset.tags.get(TAG).values()
        return {key: sum(result.get(key, 0) for result in results) for key in ("rows", "entities")}

    def evaluate(self, run: Run) -> Iterable[Check]:
        errors = list(broken_mappings(run.dataset).values())
        yield Check("mappings_run", errors, " ".join(errors[:3]), is_error=True)
