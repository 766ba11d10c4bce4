"""Putting another archive's blobs into ours: checked first, and described before they appear."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.storage import Download, Storage, to_json
from lakehouse_assets.parallel import cores
from lakehouse_assets.sources.files import archive_lock


class Unusable(Exception):
    """One blob can't be taken. The others still can."""


@dataclass
class Staged:
    path: Path
    checksum: str
    size: int


class Intake:
    def __init__(self, dataset: DatasetFolder, source: Storage) -> None:
        self.archive, self.storage, self.source = Archive(dataset), dataset.storage, source
        self.workers = 16 if source.is_remote or dataset.storage.is_remote else 2 * cores()
        self.has_changed = False
        self._staging = dataset.storage.staging()

    @contextmanager
    def staged(self, key: str, algorithm: str, expected: str) -> Iterator[Staged]:
        """A local copy of a blob whose content matches its name."""
        path, size = self._staging.file(), 0
        digests = {name: hashlib.new(name) for name in {"sha1", algorithm}}
        try:
            try:
                stream = self.source.open(key)
            except OSError as error:
                raise Unusable(f"{self.source.locate(key)} can't be read ({error.strerror})") from None
            with stream, path.open("wb") as copy:
                while block := stream.read(1 << 20):
                    size += copy.write(block)
                    for digest in digests.values():
                        digest.update(block)
            if (found := digests[algorithm].hexdigest()) != expected:
                raise Unusable(f"{self.source.locate(key)} is damaged, as its {algorithm.upper()} is {found}")
            yield Staged(path, digests["sha1"].hexdigest(), size)
        finally:
            path.unlink(missing_ok=True)

    def keep(self, staged: Staged, file: File) -> None:
        """Describe the blob before this: the ingestor would make a new document of a bare one."""
        self.storage.put(staged.path, layout.blob(staged.checksum), Download(file.mime_type, file.name))
        self.has_changed = True

    def size(self, checksum: str) -> int | None:
        """None if the lake lacks this blob."""
        entry = self.storage.stat(layout.blob(checksum))
        return None if entry is None else entry.size

    def describe(self, file: File, former: Mapping[str, Any] | None = None) -> None:
        """`former` is the other system's own record of the file, which is kept beside ours."""
        data = {**asdict(file), "name": file.name} | ({"former": former} if former else {})
        key = self.archive.metadata_key(file.checksum, file.id)
        self._write(key, to_json(data), Download("application/json", f"{file.id}.json"))

    def write_text(self, checksum: str, origin: str, text: bytes) -> None:
        self._write(f"{layout.archived(checksum)}/{origin}.txt", text, Download("text/plain", f"{checksum}.txt"))

    def _write(self, key: str, content: bytes, download: Download) -> None:
        if self.storage.read(key) != content:
            self.storage.write(key, content, download)
            self.has_changed = True


@contextmanager
def intake(dataset: DatasetFolder, source: Storage) -> Iterator[Intake]:
    with archive_lock(dataset):
        # Marked first, so that the files of an interrupted run are still found.
        dataset.tags.mark(layout.ARCHIVE)
        opened = Intake(dataset, source)
        yield opened
        if opened.has_changed:
            dataset.tags.mark(layout.ARCHIVE)
