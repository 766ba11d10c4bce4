"""Checking that a dataset's files are what its records say."""

from collections.abc import Iterator
from contextlib import suppress

from lakehouse_assets import progress
from lakehouse_assets.errors import Damaged, StorageError
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.exports.version_files import VersionFiles
from lakehouse_assets.lake import layout, visibility
from lakehouse_assets.lake.archive import Archive, Holding, sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.storage import to_json
from lakehouse_assets.parallel import threaded
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.statements import inventory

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


def _inputs(dataset: DatasetFolder) -> Iterator[str]:
    spare = {f"{dataset.name}/{key}" for key in inventory.spare(Manifest(dataset.storage, "statements"))}
    for path, cause in sorted(Inspection(dataset, thorough=True).faults.items()):
        remedy = f"{_RESTORE}, or see `lakehouse repair --help`"
        yield f"{path} {cause}: {f'run `lakehouse make {dataset.name} --force`' if path in spare else remedy}."
    yield from editions.faults(dataset)
    if dataset.storage.stat(layout.PURGE):
        yield f"{layout.PURGE} is the plan of a purge that has not finished: run that purge again."


def _exports(dataset: DatasetFolder, thorough: bool) -> Iterator[str]:
    storage, remedy = dataset.storage, f"run `lakehouse make {dataset.name} --force`"
    try:
        index = visibility.published_index(dataset) or {}
    except Damaged:
        index = {"resources": []}
    if index and storage.read(layout.INDEX) != to_json(index):
        yield f"{layout.INDEX} is not as it was written: {remedy}."
    deltas = layout.delta_list(index.get("version", ""))
    if index.get("delta_url", "").endswith(deltas) and not storage.stat(deltas):
        yield f"{deltas} is missing: {remedy}."
    # A build replaces the exports before the index. A resource that config.yml lists has no path.
    listed = {
        item["path"]: Published(item["path"], item["checksum"], size=item["size"])
        for item in index.get("resources", [])
        if item.keys() >= {"path", "checksum", "size"}
    }
    built = {file.path: file for file in Published.all(dataset).values()}
    for file in (built.get(path, each) for path, each in listed.items()):
        entry = storage.stat(file.path)
        if not entry or entry.size != file.size or (thorough and not _has_checksum(dataset, entry.key, file.checksum)):
            yield f"{file.path} is not what index.json lists: {remedy}."
    with suppress(Damaged):
        lost = VersionFiles(Releases(storage), thorough=True).lost if thorough else {}
        yield from (f"{key} {cause}: {remedy}." for key, cause in sorted(lost.items()))


def verify(dataset: DatasetFolder, *, thorough: bool = True) -> list[str]:
    """What is wrong. Unless `thorough`, only the sizes of the exports are compared."""

    def look() -> list[str]:
        return [*(_inputs(dataset) if thorough else []), *_exports(dataset, thorough)]

    dataset.require()
    if faults := look():
        # It may have been work in progress. A lake that can't be locked is read-only, and so has none.
        with suppress(StorageError, OSError), dataset.lock("publish"), dataset.lock():
            faults = look()
    return [*faults, *_blobs(dataset)] if thorough else faults
