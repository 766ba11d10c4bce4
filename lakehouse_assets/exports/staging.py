"""An export on its way into the lake: written to a staging folder, and then moved into place."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import xxhash

from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.storage import Download
from lakehouse_assets.lake.storage.local import advise

_FLUSHED_BYTES = 8 << 20


class Staged:
    """A file that is being written, and then waits to be moved into place."""

    def __init__(self, path: Path, *, hashed: bool = True) -> None:
        self.path, self.size = path, 0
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


@dataclass
class Publication:
    """What to do about one export. With nothing staged, the file in place is right. With no `file`, it is to go."""

    dataset: DatasetFolder
    exporter: Exporter
    file: Published
    staged: Staged | None
    lease: Lease

    def _outdated(self, earlier: Published) -> set[str]:
        keys = set(self.exporter.all_keys)
        if earlier and earlier.path not in keys:
            # Another exporter may have taken over that path.
            others = (file.path for name, file in Published.all(self.dataset).items() if name != self.exporter.name)
            keys |= {earlier.path}.difference(others)
        return keys - {self.file.path}

    def publish(self) -> bool:
        """Gives whether the file was written."""
        storage, exporter, file = self.dataset.storage, self.exporter, self.file
        earlier = Published.of(self.dataset, exporter.name)
        if not file:
            storage.delete([*self._outdated(earlier), layout.tag(exporter.asset)] if earlier else [])
            return False
        if self.staged is not None:
            self.lease.confirm()
            storage.put(self.staged.path, file.path, Download(file.mime_type, file.path.rpartition("/")[2]))
            storage.delete(self._outdated(earlier))
            entry = storage.stat(file.path)
            file.stamp = entry.stamp if entry else None
        file.save(self.dataset, exporter.name)
        return self.staged is not None
