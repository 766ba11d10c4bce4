"""Storage in a folder on a disk."""

import ctypes
import fcntl
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Download, Entry, Storage

_ABSENT = (FileNotFoundError, NotADirectoryError)
_BULK_FILES, _BULK_BYTES = 8000, 1 << 30
_syncfs = getattr(ctypes.CDLL(None, use_errno=True), "syncfs", None)


@contextmanager
def _descriptor(path: str | Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: str | Path) -> None:
    with _descriptor(path) as descriptor:
        os.fsync(descriptor)


def advise(file: BinaryIO, advice: Literal["SEQUENTIAL", "DONTNEED"], length: int = 0) -> None:
    """A hint for the page cache, where the system takes any. No length is the whole file."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, length, getattr(os, f"POSIX_FADV_{advice}"))


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        _sync(parent)


class _Bulk:
    """Staged files that share one sync of the file system, where each would need seven of its own."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._guard = scratch, threading.Lock()
        self._waiting: list[tuple[Path, str]] = []
        self._size = 0

    def add(self, staged: Path, target: str) -> None:
        held, size = self._scratch.file(), os.stat(staged).st_size
        os.replace(staged, held)
        with self._guard:
            self._waiting.append((held, target))
            self._size += size
            if len(self._waiting) >= _BULK_FILES or self._size >= _BULK_BYTES:
                self.place()

    def sync(self) -> None:
        with _descriptor(self._scratch.path) as descriptor:
            if _syncfs and _syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def place(self) -> None:
        waiting, self._waiting, self._size = self._waiting, [], 0
        self.sync()
        for held, target in waiting:
            try:
                os.replace(held, target)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.replace(held, target)


class LocalStorage(Storage):
    is_remote = False

    def __init__(self, root: str) -> None:
        self.uri = os.path.abspath(os.path.expanduser(root))
        self._scratch: Scratch | None = None
        self._bulk: _Bulk | None = None

    def sub(self, folder: str) -> Storage:
        inner = LocalStorage(self.locate(folder))
        inner.before_write = self.before_write
        return inner

    def read(self, key: str) -> bytes | None:
        with suppress(*_ABSENT), open(self.locate(key), "rb") as file:
            return file.read()
        return None

    def open(self, key: str) -> BinaryIO:
        return open(self.locate(key), "rb")

    def fetch(self, key: str, into: Callable[[], Path]) -> Path:
        os.stat(self.locate(key))
        return Path(self.locate(key))

    def stat(self, key: str) -> Entry | None:
        try:
            found = os.stat(self.locate(key))
        except _ABSENT:
            return None
        return Entry(key, found.st_size, found.st_mtime, f"{found.st_size}-{found.st_mtime_ns}-{found.st_ino}")

    def _children(self, folder: str) -> list[os.DirEntry[str]]:
        with suppress(*_ABSENT):
            return list(os.scandir(self.locate(folder)))
        return []

    def keys(self, folder: str) -> Iterator[str]:
        waiting = [folder]
        while waiting:
            parent = waiting.pop()
            for child in self._children(parent):
                key = f"{parent}/{child.name}" if parent else child.name
                if child.is_dir(follow_symlinks=False):
                    waiting.append(key)
                else:
                    yield key

    def entries(self, folder: str) -> Iterator[Entry]:
        return filter(None, map(self.stat, self.keys(folder)))

    def folders(self, folder: str = "") -> list[str]:
        return sorted(child.name for child in self._children(folder) if child.is_dir())

    def is_folder(self, folder: str) -> bool:
        return os.path.isdir(self.locate(folder))

    def write(self, key: str, data: bytes, download: Download | None = None) -> None:
        scratch = self._scratch
        if scratch is None or not scratch.path.is_dir():
            scratch = self._scratch = self.staging()
        staged = scratch.file()
        try:
            staged.write_bytes(data)
            self.put(staged, key)
        except BaseException as error:
            # It may hold what a purge is about to erase.
            staged.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise self._failed(key, error) from error
            raise

    def swap(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        self.before_write()
        folder = os.path.dirname(self.locate(key))
        _make_folder(folder)
        with _descriptor(folder) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if self.read(key) != old:
                return False
            if new is None:
                Path(self.locate(key)).unlink(missing_ok=True)
            else:
                self.write(key, new)
            return True

    def staging(self) -> Scratch:
        self.before_write()
        _make_folder(self.locate(layout.STAGING))
        return Scratch(Path(self.locate(layout.STAGING)))

    def put(self, staged: Path, key: str, download: Download | None = None) -> None:
        self.before_write()
        target = self.locate(key)
        try:
            if self._bulk and key.startswith(f"{layout.ARCHIVE}/"):
                self._bulk.add(staged, target)
                return
            _sync(staged)
            _make_folder(os.path.dirname(target))
            os.replace(staged, target)
            _sync(os.path.dirname(target))
        except OSError as error:
            raise self._failed(key, error) from error

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        with self.staging() as scratch:
            bulk = self._bulk = _Bulk(scratch) if _syncfs else None
            try:
                yield
            finally:
                self._bulk = None
                try:
                    if bulk:
                        bulk.place()
                        bulk.sync()
                except OSError as error:
                    raise self._failed(layout.ARCHIVE, error) from error

    def _failed(self, key: str, error: OSError) -> StorageError:
        return StorageError(f"Can't write {self.locate(key)}: {error.strerror}. Mend that and run this again.")

    def move(self, key: str, target: str) -> None:
        self.put(Path(self.locate(key)), target)

    def delete(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            path = Path(self.locate(key))
            path.unlink(missing_ok=True)
            if key.count("/") > 2:
                with suppress(OSError):
                    path.parent.rmdir()

    def flush(self, key: str) -> None:
        _sync(self.locate(key))
        _sync(os.path.dirname(self.locate(key)))

    def is_being_written(self, key: str) -> bool:
        if not hasattr(fcntl, "F_SETLEASE"):
            return False
        # Linux refuses a read lease on a file that is open for writing.
        try:
            with _descriptor(self.locate(key)) as descriptor:
                # The signal for a broken lease would otherwise be one that ends this process.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def now(self) -> float:
        # A network file system stamps files by its server's clock.
        with suppress(OSError), tempfile.TemporaryFile(dir=self.uri) as probe:
            return os.fstat(probe.fileno()).st_mtime
        return time.time()
