"""Checking that a dataset's files are what its records say."""

from collections.abc import Iterator

from lakehouse_assets import progress
from lakehouse_assets.errors import StorageError
from lakehouse_assets.exports import artifacts
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, Holding, sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements.translog import Part, Translog

_RESTORE = "restore it from a backup"


def _has_checksum(dataset: DatasetFolder, key: str, checksum: str) -> bool:
    with dataset.storage.open(key) as stream:
        return sha1_of(stream) == checksum


def _blobs(dataset: DatasetFolder) -> Iterator[str]:
    def fault(holding: Holding) -> str | None:
        key = layout.blob(holding.checksum)
        if not holding.has_blob:
            return f"{key} is missing: add the file again."
        return None if _has_checksum(dataset, key, holding.checksum) else f"{key} does not match its SHA1: {_RESTORE}."

    holdings = Archive(dataset).holdings()
    with progress.bar("Verifying blobs", len(holdings)) as bar:
        for found in threaded(fault, holdings.values()):
            bar.update()
            yield from filter(None, [found])


def _statements(dataset: DatasetFolder, parts: list[Part]) -> Iterator[str]:
    """Each translog row must lead to a statement that still hashes to the row's id."""
    from lakehouse_assets.statements import schema
    from lakehouse_assets.statements.files import Files

    files = Files(dataset.storage)

    def fault(part: Part) -> str | None:
        try:
            log = files.log([part], ["id", "file", "row"]).rename({"id": "logged"})
            rows = files.content(log, schema.STORED)
        except StorageError as error:
            return str(error).partition(": run this again")[0] + f": {_RESTORE}."
        wrong = rows.filter((schema.statement_ids(rows) != rows["logged"]) | (rows["id"] != rows["logged"]))
        if len(wrong):
            return f"{layout.STATEMENTS}/{wrong['file'][0]} does not hold what the translog says: {_RESTORE}."
        return (
            None if len(rows) == part.rows else f"{part.key} has {len(rows):,} of its {part.rows:,} rows: {_RESTORE}."
        )

    return filter(None, threaded(fault, parts))


def _exports(dataset: DatasetFolder, thorough: bool) -> Iterator[str]:
    resources = (dataset.storage.read_json(layout.INDEX) or {}).get("resources", [])
    built = {record["path"]: record for artifact in artifacts.ALL if (record := dataset.tags.get(artifact.tag))}
    for listed in (resource for resource in resources if resource.keys() >= {"path", "checksum", "size"}):
        # A build replaces the exports before the index, and that is no damage.
        resource = built.get(listed["path"], listed)
        entry = dataset.storage.stat(resource["path"])
        if (
            not entry
            or entry.size != resource["size"]
            or (thorough and not _has_checksum(dataset, entry.key, resource["checksum"]))
        ):
            yield f"{resource['path']} is not what index.json lists: run `lakehouse make {dataset.name} --force`."


def verify(dataset: DatasetFolder, *, thorough: bool = True) -> list[str]:
    """What is wrong. Unless `thorough`, only the sizes of translog files and exports are compared."""
    parts = Translog(dataset.require()).parts
    sizes = {entry.key: entry.size for entry in dataset.storage.entries(layout.TRANSLOG)}
    whole = [part for part in parts if sizes.get(part.key) == part.size]
    faults = [f"{part.key} is missing or cut short: {_RESTORE}." for part in parts if sizes.get(part.key) != part.size]
    with dataset.lock("publish"):
        faults += _exports(dataset, thorough)
    return [*faults, *_statements(dataset, whole), *_blobs(dataset)] if thorough else faults
