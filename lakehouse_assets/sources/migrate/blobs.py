"""Putting another archive's blobs into ours: checked first, and described before they appear."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.storage import Download, Storage, to_json
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.sources.migrate.report import Migrated

T = TypeVar("T")


class Unusable(Exception):
    """One blob can't be taken. The others still can."""


@dataclass
class Copied:
    path: Path
    checksum: str
    size: int


class Intake:
    def __init__(self, dataset: DatasetFolder, source: Storage, migrated: Migrated) -> None:
        self.storage, self.source, self.migrated = dataset.storage, source, migrated
        self._staging = dataset.storage.staging()
        self._counting = threading.Lock()

    def each(self, work: Callable[[T], bool], blobs: Iterable[T], advance: Callable[[], object]) -> Iterator[bool]:
        """Whether the lake has each blob after `work`. One that is unusable becomes a problem in the report."""

        def attempt(blob: T) -> bool | Unusable:
            try:
                return work(blob)
            except Unusable as problem:
                return problem

        for outcome in threaded(attempt, blobs, 16 if self.source.is_remote or self.storage.is_remote else 2 * cores()):
            if isinstance(outcome, Unusable):
                self.migrated.problems.append(str(outcome))
            advance()
            yield outcome is True

    @contextmanager
    def staged(self, key: str, algorithm: str, expected: str) -> Iterator[Copied]:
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
            yield Copied(path, digests["sha1"].hexdigest(), size)
        finally:
            path.unlink(missing_ok=True)

    def keep(self, staged: Copied, file: File) -> None:
        """Describe the blob before this: the ingestor would make a new document of a bare one."""
        self.storage.put(staged.path, layout.blob(staged.checksum), Download(file.mime_type, file.name))
        with self._counting:
            self.migrated.copied += 1

    def size(self, checksum: str) -> int | None:
        """None if the lake lacks this blob."""
        entry = self.storage.stat(layout.blob(checksum))
        return None if entry is None else entry.size

    def describe(self, file: File, former: Mapping[str, Any] | None = None) -> None:
        """`former` is the other system's own record of the file, which is kept beside ours."""
        data = {**asdict(file), "name": file.name} | ({"former": former} if former else {})
        key = Archive.metadata_key(file.checksum, file.id)
        self._write(key, to_json(data), Download("application/json", f"{file.id}.json"))

    def write_text(self, checksum: str, origin: str, text: bytes) -> None:
        self._write(f"{layout.archived(checksum)}/{origin}.txt", text, Download("text/plain", f"{checksum}.txt"))

    def _write(self, key: str, content: bytes, download: Download) -> None:
        if self.storage.read(key) != content:
            self.storage.write(key, content, download)
