"""Which files the statements of an origin came from, so that a message can name them. None of this is published."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from lakehouse_assets.errors import Damaged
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


def _imported(dataset: DatasetFolder, origin: str, schema: str, time: datetime) -> Iterator[str]:
    """A statement that brought its own `first_seen` does not tell its import, so the latest ones are looked at."""
    storage = dataset.storage
    keys = [_key(time)] if storage.stat(_key(time)) else sorted(storage.keys(layout.INPUTS), reverse=True)[:_LATEST]
    for noted in map(sealed.loads, storage.map(storage.read, keys)):
        yield from (name for name, held in noted.get("files", []) if noted["origin"] == origin and schema in held)


def of(dataset: DatasetFolder, origin: str, schema: str, first_seen: datetime) -> list[str]:
    if origin.startswith(names.MAPPING_PREFIX):
        archive, checksum = Archive(dataset), origin.removeprefix(names.MAPPING_PREFIX)
        return [archive.file(checksum, id_).name for id_ in archive.holding(checksum).file_ids]
    with suppress(Damaged):
        if found := editions.of(dataset, origin):
            return [file.name for file in found[-1].files]
    return list(dict.fromkeys(_imported(dataset, origin, schema, first_seen)))
