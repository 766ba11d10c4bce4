"""Which files the statements of an origin came from, so that a message can name them. None of this is published."""

from collections.abc import Sequence
from datetime import datetime

from lakehouse_assets.lake import layout, names, sealed
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.refresh import editions

_LATEST = 100


def _key(time: datetime) -> str:
    return f"{layout.INPUTS}/{time.isoformat(timespec='microseconds')}.json"


def note(dataset: DatasetFolder, origin: str, time: datetime, files: Sequence[tuple[str, list[str]]]) -> None:
    """The name and the schemata of each file of an import."""
    if files:
        dataset.storage.write(_key(time), sealed.dumps({"origin": origin, "files": files}))


def _imported(dataset: DatasetFolder, origin: str, schema: str, keys: list[str]) -> list[str]:
    notes = map(sealed.loads, dataset.storage.map(dataset.storage.read, keys))
    files = (file for noted in notes if noted.get("origin") == origin for file in noted["files"])
    return list(dict.fromkeys(name for name, schemata in files if schema in schemata))


def of(dataset: DatasetFolder, origin: str, schema: str, first_seen: datetime) -> list[str]:
    if origin.startswith(names.MAPPING_PREFIX):
        archive, checksum = Archive(dataset), origin.removeprefix(names.MAPPING_PREFIX)
        return [archive.file(checksum, id_).name for id_ in archive.holding(checksum).file_ids]
    if found := editions.readable(dataset, origin):
        return [file.name for file in found[-1].files]
    # A `first_seen` that was given or inherited is not the time of the import.
    latest = sorted(dataset.storage.keys(layout.INPUTS), reverse=True)[:_LATEST]
    return _imported(dataset, origin, schema, [_key(first_seen)]) or _imported(dataset, origin, schema, latest)
