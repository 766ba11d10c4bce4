"""The files that a dataset publishes, and whether each is still as it was built."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from lakehouse_assets import clock
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import sha1_of
from lakehouse_assets.lake.config import Publish
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.local import advise
from lakehouse_assets.lake.storage import Download

if TYPE_CHECKING:
    from lakehouse_assets.lake.locks import Lease

_COMPRESSED = {"gzip": (".gz", "application/gzip"), "zstd": (".zst", "application/zstd")}
_HEAD_BYTES, _PREVIEW_BYTES, _PREVIEW_ENTITIES = 100_000, 2000, 10
_FLUSHED_BYTES = 8 << 20


@dataclass(frozen=True)
class Artifact:
    name: str
    path: str
    mime_type: str
    title: str
    is_large: bool = False

    def compression(self, publish: Publish) -> str | None:
        return publish.compression if self.is_large else None

    def key(self, publish: Publish) -> str:
        compression = self.compression(publish)
        return self.path + (_COMPRESSED[compression][0] if compression else "")

    @property
    def all_keys(self) -> list[str]:
        return [self.path, *(self.path + suffix for suffix, _ in _COMPRESSED.values() if self.is_large)]

    @property
    def tag(self) -> str:
        return f"exports/{self.name}"


ENTITIES = Artifact("entities", layout.ENTITIES, "application/json+ftm", "FollowTheMoney entities", True)
STATEMENTS = Artifact("statements", layout.STATEMENTS_CSV, "text/csv", "Statements", True)
STATISTICS = Artifact("statistics", layout.STATISTICS, "application/json", "Statistics")
DOCUMENTS = Artifact("documents", layout.DOCUMENTS, "text/csv", "Documents")
GRAPH = Artifact("graph", layout.GRAPH, "text/plain", "Graph in Cypher", True)
ALL = (ENTITIES, STATEMENTS, STATISTICS, DOCUMENTS, GRAPH)


def enabled(publish: Publish) -> list[Artifact]:
    return [artifact for artifact in ALL if artifact is not GRAPH or publish.graph]


def is_intact(dataset: DatasetFolder, record: dict[str, Any]) -> bool:
    """Whether the file is what its record says. It is read only if it was touched, or copied here."""
    entry = dataset.storage.stat(record["path"]) if record else None
    if entry is None or entry.size != record["size"]:
        return False
    if entry.stamp != record["stamp"]:
        with dataset.storage.open(entry.key) as stream:
            if sha1_of(stream) != record["checksum"]:
                return False
        record["stamp"] = entry.stamp
    return True


def compress(data: bytes, compression: str | None) -> bytes:
    """One gzip member or zstd frame. Ranges are packed on all cores, and simply follow each other."""
    import pyarrow as pa

    return pa.Codec(compression, 3).compress(data, asbytes=True) if compression else data


class Staged:
    """A file that is being written, and then waits to be moved into place."""

    def __init__(self, path: Path, *, hashed: bool = True) -> None:
        self.path, self.size, self.head = path, 0, b""
        self._quick, self._sha1 = xxhash.xxh3_64(), hashlib.sha1() if hashed else None
        self._file = path.open("wb", buffering=0)

    def write(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:
            view = view[self._file.write(view) :]
        self.size += len(data)
        if self.size % _FLUSHED_BYTES < len(data):
            # Starts the way to the disk now, and keeps gigabytes of exports from crowding out the page cache.
            advise(self._file, "DONTNEED")
        self.head += data[: _HEAD_BYTES - len(self.head)]
        self._quick.update(data)
        if self._sha1:
            self._sha1.update(data)

    def close(self) -> None:
        self._file.close()

    @property
    def checksum(self) -> str:
        return self._sha1.hexdigest() if self._sha1 else ""

    @property
    def digest(self) -> str:
        """Ten times as quick as the checksum, for when the lake itself reads the file again."""
        return self._quick.hexdigest()


def _preview(artifact: Artifact, head: bytes) -> str:
    """What Dagster's storage is given of a file. It is never what a document says, nor its name."""
    from followthemoney import model

    if artifact is not ENTITIES:
        return head[:_PREVIEW_BYTES].decode(errors="ignore") if artifact is STATISTICS else ""
    found = [
        json.dumps({key: data[key] for key in ("id", "caption", "schema")}, ensure_ascii=False, separators=(",", ":"))
        for data in map(json.loads, head.split(b"\n")[:-1])
        if any(map(model[data["schema"]].is_a, ("LegalEntity", "Vehicle")))
    ]
    return "\n".join(found[:_PREVIEW_ENTITIES])[:_PREVIEW_BYTES]


@dataclass
class Publication:
    """What to do about one artifact. With nothing staged, the file in place is right."""

    dataset: DatasetFolder
    artifact: Artifact
    record: dict[str, Any]
    staged: Staged | None
    lease: "Lease"

    @classmethod
    def of(
        cls,
        dataset: DatasetFolder,
        artifact: Artifact,
        staged: Staged,
        publish: Publish,
        built: dict[str, Any],
        lease: "Lease",
    ) -> "Publication":
        key, compression = artifact.key(publish), artifact.compression(publish)
        built = built | {"digest": staged.digest, "preview": "" if compression else _preview(artifact, staged.head)}
        # Without its stamp the file is read again, so that a forced run mends silent damage.
        earlier = dataset.tags.get(artifact.tag) | {"stamp": None}
        if (earlier.get("path"), earlier.get("checksum")) == (key, staged.checksum) and is_intact(dataset, earlier):
            return cls(dataset, artifact, earlier | built, None, lease)
        record = {
            "path": key,
            "checksum": staged.checksum,
            "size": staged.size,
            "mime_type": _COMPRESSED[compression][1] if compression else artifact.mime_type,
            "timestamp": clock.iso(clock.now()),
        }
        return cls(dataset, artifact, record | built, staged, lease)

    def publish(self) -> bool:
        """Gives whether the file was written."""
        storage, key = self.dataset.storage, self.record.get("path")
        if key is None:
            if self.dataset.tags.get(self.artifact.tag):
                storage.delete([*self.artifact.all_keys, layout.tag(self.artifact.tag)])
            return False
        if self.staged is not None:
            self.lease.confirm()
            storage.put(self.staged.path, key, Download(self.record["mime_type"], key.rpartition("/")[2]))
            storage.delete(other for other in self.artifact.all_keys if other != key)
            entry = storage.stat(key)
            self.record["stamp"] = entry and entry.stamp
        self.dataset.tags.set(self.artifact.tag, self.record)
        return self.staged is not None
