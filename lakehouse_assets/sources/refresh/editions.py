"""What a dataset keeps about a named source: each edition that it has taken, and how it read the last."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from lakehouse_assets.errors import Damaged, InvalidInput
from lakehouse_assets.lake import layout, names, sealed
from lakehouse_assets.lake.archive import sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint

LOCK = "sources"
CODE_VERSION = "1"


class EditionFile(NamedTuple):
    name: str
    checksum: str

    @classmethod
    def of(cls, path: Path, name: str) -> "EditionFile":
        with path.open("rb") as stream:
            return cls(name, sha1_of(stream))


@dataclass
class Edition:
    files: list[EditionFile]
    mapping: str | None = None
    """The SHA1 of the mapping, or None if the files hold entities."""
    records: str | None = None
    member: str | None = None
    url: str | None = None
    """As the project file has it, with the names of its variables and without a login."""
    time: str = ""
    is_erased: bool = False
    """A purge has removed its files."""

    @property
    def content(self) -> str:
        """All that its statements follow from, beside the lookups and the code."""
        return fingerprint(self.files, self.mapping, self.records, self.member)


@dataclass
class Fetched:
    """An edition whose files are on this machine."""

    edition: Edition
    paths: list[Path]
    mapping: bytes | None
    mapping_name: str
    validators: dict[str, str] = field(default_factory=dict)


@dataclass
class LastRead:
    """How the last edition was read. It is empty while a commit is under way, and then the edition is read again."""

    inputs: str = ""
    error: str = ""
    digest: str = ""
    """Of its statements, in any order."""
    validators: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    ends_open: bool = False
    malformed: list[str] = field(default_factory=list)
    """A hash of each row that could not be taken apart."""
    collision: str | None = None
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """What its mapping has counted, under that mapping's SHA1."""


def inputs(dataset: DatasetFolder, edition: Edition) -> str:
    return fingerprint(CODE_VERSION, edition.content, dataset.lookups())


def last_read(dataset: DatasetFolder, source: str) -> LastRead:
    return dataset.tags.load(f"{layout.SOURCES}/{source}", LastRead)


def note(dataset: DatasetFolder, source: str, found: LastRead) -> None:
    dataset.tags.set(f"{layout.SOURCES}/{source}", asdict(found))


def amend(dataset: DatasetFolder, source: str, **changes: Any) -> None:
    note(dataset, source, replace(last_read(dataset, source), **changes))


def sources(dataset: DatasetFolder) -> list[str]:
    """With those whose list is lost, or their editions would be collected as garbage."""
    storage = dataset.storage
    tagged = (PurePosixPath(key).stem for key in storage.keys(layout.tag(layout.SOURCES).removesuffix(".json")))
    known = sorted({*storage.folders(layout.SOURCES), *tagged})
    return [name for name in known if storage.stat(layout.editions(name)) or last_read(dataset, name).inputs]


def of(dataset: DatasetFolder, source: str) -> list[Edition]:
    """From the first to the one that stands."""
    content = dataset.storage.read(layout.editions(source))
    if content is None and not last_read(dataset, source).inputs:
        return []
    if not (found := sealed.loads(content).get("editions")):
        cause = "is missing" if content is None else "is not as it was written"
        remedy = "the source's next edition starts the list anew"
        raise Damaged(dataset.storage.uri, {layout.editions(source): f"{cause} ({remedy})"})
    return [Edition(**each | {"files": list(map(EditionFile._make, each["files"]))}) for each in found]


def readable(dataset: DatasetFolder, source: str) -> list[Edition]:
    with suppress(Damaged):
        return of(dataset, source)
    return []


def save(dataset: DatasetFolder, source: str, found: list[Edition]) -> None:
    dataset.storage.write(layout.editions(source), sealed.dumps({"editions": list(map(asdict, found))}))


def check_free(dataset: DatasetFolder, origin: str) -> str:
    """For an import."""
    if dataset.storage.stat(layout.editions(names.check_user_origin(origin))):
        raise InvalidInput(
            f'The origin "{origin}" is a named source, whose next edition would retract this: choose another.'
        )
    return origin


def standing(found: list[Edition], start: datetime, end: datetime | None = None) -> Iterator[Edition]:
    """Those that stood at any time from `start` to before `end`."""
    times = [datetime.fromisoformat(each.time) for each in found]
    for each, since, until in zip(found, times, [*times[1:], datetime.max], strict=False):
        if until > start and (end is None or since < end):
            yield each


def checksums(dataset: DatasetFolder, since: datetime = datetime.min) -> set[str]:
    """Of the files of all sources' editions that have stood since then."""
    found = (each for source in sources(dataset) for each in standing(of(dataset, source), since))
    return {file.checksum for each in found for file in each.files}


def mark_erased(dataset: DatasetFolder, erased: Collection[str]) -> Iterator[str]:
    """Gives the sources that have lost an edition."""
    for source in sources(dataset):
        found = of(dataset, source)
        if going := [each for each in found if any(file.checksum in erased for file in each.files)]:
            for each in going:
                each.is_erased = True
            save(dataset, source, found)
            if not found[-1].is_erased:
                amend(dataset, source, inputs="")
            yield source


def remove(dataset: DatasetFolder, source: str) -> None:
    """Its files stay in the archive until they are collected."""
    dataset.storage.delete([layout.tag(f"{layout.SOURCES}/{source}")])
    dataset.storage.delete([layout.editions(source), *dataset.storage.keys(f"{layout.SOURCES}/{source}")])


def faults(dataset: DatasetFolder) -> Iterator[str]:
    """What is lost of the editions that stand."""
    for source in sources(dataset):
        remedy = f"restore it from a backup, or read the source {source} again with `refresh --force` or `map --source`"
        if not (found := readable(dataset, source)):
            yield f"{layout.editions(source)} is missing or damaged: {remedy}."
        elif not (last := found[-1]).is_erased:
            keys = [layout.blob(file.checksum) for file in last.files]
            keys += [layout.source_mapping(source, last.mapping)] if last.mapping else []
            yield from (f"{key} is missing: {remedy}." for key in keys if not dataset.storage.stat(key))
