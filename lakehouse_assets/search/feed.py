"""What an index is fed: the published entities in full, or the deltas since the version that it holds."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from lakehouse_assets import progress
from lakehouse_assets.errors import Conflict, NotFound
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.releases import Release, Releases
from lakehouse_assets.search.results import Indexed

ERASURES = "search-erased"
# Below this, deltas are never worth trading for a full load.
_FEW_CHANGES = 10_000


class Update(NamedTuple):
    id: str
    entity: dict[str, Any] | None
    """None if it is deleted."""


class BrokenChain(Exception):
    """The deltas don't lead to the published version, or are too many, so the index needs a full load."""


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        *whole, rest = (rest + block).split(b"\n")
        yield from whole


def _change(entity: dict[str, Any]) -> Update:
    # No delta tells of a new last_seen, so an index could only hold a wrong one.
    entity.pop("last_seen", None)
    return Update(entity["id"], entity)


def _change_count(releases: Iterable[Release]) -> int:
    return sum(sum(release.changes.values()) for release in releases)


class Feed:
    """The version that is published at this moment."""

    def __init__(self, dataset: DatasetFolder) -> None:
        self.dataset = dataset
        self._erasure = dataset.tags.marker(ERASURES)
        self._file = Published.of(dataset)
        if not self._file:
            raise NotFound(f"{dataset.name} has published nothing to search yet: run `lakehouse make {dataset.name}`.")
        self.version = self._file.version
        self.count = self._file.entity_count
        self._releases = [release for release in Releases(dataset.storage).all if release.version <= self.version]
        self.mark = self.mark_of(self._releases[-1]) if self._releases else f"{self._file.checksum}/{self._erasure}"

    def mark_of(self, release: Release) -> str:
        """What an index keeps to say where it stands. Two copies of a dataset may give out the same version."""
        return f"{release.version}/{release.checksum}/{self._erasure}"

    def indexed(self, place: str, applied: list[Release] | None) -> Indexed:
        """What an index holds after the deltas of these releases or, with None, after a full load."""
        return Indexed(place, self.version, self.count, applied is None, _change_count(applied or []))

    def since(self, mark: str | None) -> list[Release]:
        """The releases that an index at this mark lacks, or `BrokenChain` if it is better loaded in full."""
        if mark == self.mark:
            return []
        marks = list(map(self.mark_of, self._releases))
        if mark not in marks:
            raise BrokenChain
        later, storage = self._releases[marks.index(mark) + 1 :], self.dataset.storage
        if _change_count(later) > max(self.count, _FEW_CHANGES):
            raise BrokenChain
        deltas, manifest = [layout.delta(release.version) for release in later], Manifest(storage, "versions")
        found = {key: storage.stat(key) for key in deltas}
        is_complete = all(release.has_delta for release in later) and all(found.values())
        if not is_complete or manifest.faults({key: found[key] for key in deltas if key in manifest.files}):
            raise BrokenChain
        return later

    def delta(self, release: Release) -> Iterator[Update]:
        count = 0
        try:
            with self.dataset.storage.open(layout.delta(release.version)) as stream:
                for line in _lines(iter(lambda: stream.read(1 << 20), b"")):
                    item, count = orjson.loads(line), count + 1
                    yield Update(item["entity"]["id"], None) if item["op"] == "DEL" else _change(item["entity"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise BrokenChain from None
        if count != _change_count([release]):
            raise BrokenChain

    def everything(self) -> Iterator[Update]:
        from lakehouse_assets import streams

        storage, key = self.dataset.storage, self._file.path
        altered = Conflict(
            f"{storage.locate(key)} is not the file that was published as version {self.version}: "
            f"run `lakehouse make {self.dataset.name}`, then this again."
        )
        with storage.staging() as staging:
            try:
                # Once open, the file stays the same even if a build replaces it.
                stream = storage.fetch(key, staging.file).open("rb")
            except FileNotFoundError:
                raise altered from None
            with stream, progress.bar("Indexing", self._file.size, "B") as bar:
                if hashlib.file_digest(stream, "sha1").hexdigest() != self._file.checksum:
                    raise altered
                stream.seek(0)
                for line in _lines(streams.blocks(stream, storage.locate(key), bar.update)):
                    yield _change(orjson.loads(line))
