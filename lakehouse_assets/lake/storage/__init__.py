"""What the lake needs from a disk or an object store."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import R, T, threaded


class Entry(NamedTuple):
    key: str
    size: int
    modified: float
    stamp: str
    """Changes whenever the content does."""

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]


@dataclass(frozen=True)
class Download:
    """How a browser should take the file, where the store can say so."""

    mime_type: str
    name: str


def to_json(data: Any) -> bytes:
    return json.dumps(data, indent=2, ensure_ascii=False, default=str).encode(errors="replace") + b"\n"


class Storage(ABC):
    """Files under one root. A write is atomic, and durable once it returns."""

    uri: str
    is_remote: bool
    before_write: Callable[[], None] = staticmethod(lambda: None)
    """May raise, to keep a write from bringing back a folder that was removed."""

    @abstractmethod
    def sub(self, folder: str) -> "Storage": ...

    @abstractmethod
    def read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def open(self, key: str) -> BinaryIO: ...

    @abstractmethod
    def fetch(self, key: str, into: Callable[[], Path]) -> Path:
        """A local path with the file's content, which the caller must not change."""

    @abstractmethod
    def stat(self, key: str) -> Entry | None: ...

    @abstractmethod
    def entries(self, folder: str) -> Iterator[Entry]:
        """Every file below the folder, in no set order."""

    @abstractmethod
    def folders(self, folder: str = "") -> list[str]: ...

    @abstractmethod
    def is_folder(self, folder: str) -> bool: ...

    @abstractmethod
    def write(self, key: str, data: bytes, download: Download | None = None) -> None: ...

    @abstractmethod
    def swap(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        """Replace the content only if it is still `old`. None stands for no file."""

    @abstractmethod
    def staging(self) -> Scratch:
        """A local folder from which `put` is cheap."""

    @abstractmethod
    def put(self, staged: Path, key: str, download: Download | None = None) -> None:
        """Move a finished file out of `staging()` into place."""

    @abstractmethod
    def move(self, key: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None: ...

    @abstractmethod
    def flush(self, key: str) -> None:
        """Make a file durable that a library wrote."""

    @abstractmethod
    def now(self) -> float:
        """The time by the store's own clock, which is the one that an entry's `modified` is from."""

    def keys(self, folder: str) -> Iterator[str]:
        return (entry.key for entry in self.entries(folder))

    def delta_options(self) -> dict[str, str]:
        return {}

    def in_bulk(self) -> AbstractContextManager[None]:
        """Writes to the archive may show late, in their order. All are durable once it ends."""
        return nullcontext()

    def is_being_written(self, key: str) -> bool:
        """An object store shows only whole files, but a disk shows them as they grow."""
        return False

    def map(self, ask: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """For many small requests, which only a remote store answers sooner side by side."""
        return threaded(ask, items, 16) if self.is_remote else map(ask, items)

    def locate(self, key: str) -> str:
        return f"{self.uri}/{key}"

    def read_json(self, key: str) -> Any:
        data = self.read(key)
        try:
            return None if data is None else json.loads(data)
        except ValueError as error:
            raise Damaged(self.uri, {key: f"is not valid JSON ({error})"}) from None

    def write_json(self, key: str, data: Any) -> None:
        self.write(key, to_json(data), Download("application/json", key.rpartition("/")[2]))
