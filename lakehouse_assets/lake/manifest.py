"""The checksums of a set of files that never change, by which the loss of any of them is noticed.

A file is recorded after it is written, and forgotten before it is removed. So a crash can leave a file
that the manifest lacks, but never the reverse.
"""

import hashlib
from collections.abc import Iterable, Mapping
from io import BufferedIOBase
from typing import Any, BinaryIO, NamedTuple, cast

import xxhash

from lakehouse_assets.lake import layout, sealed
from lakehouse_assets.lake.storage import Entry, Storage
from lakehouse_assets.lake.tags import Tags
from lakehouse_assets.parallel import threaded

MISSING, CUT_SHORT, CHANGED = "is missing", "is cut short", "is not as it was written"


def checksum_of(content: BinaryIO | bytes) -> str:
    if isinstance(content, bytes):
        return xxhash.xxh3_64_hexdigest(content)
    return str(hashlib.file_digest(cast(BufferedIOBase, content), cast(Any, xxhash.xxh3_64)).hexdigest())


class Recorded(NamedTuple):
    checksum: str
    size: int
    stamp: str
    """While a file has this stamp, only a thorough check reads it again."""

    @classmethod
    def of(cls, storage: Storage, key: str, checksum: str | None = None) -> "Recorded":
        """The file as it is now. It is read unless its checksum is given."""
        entry = storage.stat(key)
        if entry is None:
            raise FileNotFoundError(2, "No such file", storage.locate(key))
        if checksum is None:
            with storage.open(key) as stream:
                checksum = checksum_of(stream)
        return cls(checksum, entry.size, entry.stamp)

    def fault(self, content: BinaryIO | bytes, size: int) -> str | None:
        if size != self.size:
            return CUT_SHORT if size < self.size else CHANGED
        return None if checksum_of(content) == self.checksum else CHANGED


class Manifest:
    def __init__(self, storage: Storage, name: str) -> None:
        self.storage, self.name = storage, name
        self._content = storage.read(layout.manifest(name))
        stored = sealed.loads(self._content)
        self.exists = "files" in stored
        """False in a lake of format 1, and if the manifest itself was lost. It is then made anew."""
        self.files = {key: Recorded(*fields) for key, fields in stored.get("files", {}).items()}
        self.notes: dict[str, Any] = stored.get("notes", {})
        self._stamps: dict[str, str] = {}

    def record(self, key: str, checksum: str | None = None) -> None:
        self.files[key] = Recorded.of(self.storage, key, checksum)

    def forget(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self.files.pop(key, None)

    def save(self) -> bool:
        """False if another process has saved it since it was read."""
        content = sealed.dumps({"notes": self.notes, "files": self.files})
        if content != self._content and not self.storage.swap(layout.manifest(self.name), self._content, content):
            return False
        self._content, self.exists = content, True
        return True

    def _fault(self, key: str, entry: Entry | None) -> str | None:
        if entry is None:
            return MISSING
        if entry.stamp == self._stamps.get(key) and entry.size == self.files[key].size:
            return None
        try:
            with self.storage.open(entry.key) as stream:
                fault = self.files[key].fault(stream, entry.size)
        except FileNotFoundError:
            return MISSING
        if fault is None and entry.stamp != self.files[key].stamp:
            self._stamps[key] = entry.stamp
        return fault

    def faults(self, found: Mapping[str, Entry | None], *, thorough: bool = False) -> dict[str, str]:
        """What is wrong with these recorded files. Unless `thorough`, only those that were touched are read."""
        touched = [key for key, entry in found.items() if thorough or not entry or entry.stamp != self.files[key].stamp]
        if not touched:
            return {}
        self._stamps = {} if thorough else Tags(self.storage).get(f"stamps/{self.name}")
        causes = threaded(lambda key: self._fault(key, found[key]), touched)
        faults = {key: cause for key, cause in zip(touched, causes, strict=True) if cause}
        # Upkeep may have removed or rewritten a file since this manifest was read.
        now = Manifest(self.storage, self.name).files if faults else {}
        return {key: cause for key, cause in faults.items() if now.get(key) == self.files[key]}

    def faults_in(self, folder: str, *, thorough: bool = False) -> dict[str, str]:
        """What is wrong with any recorded file, all of which lie in this folder."""
        listed = {entry.key: entry for entry in self.storage.entries(folder)} if self.files else {}
        return self.faults({key: listed.get(key) for key in self.files}, thorough=thorough)

    def keep_stamps(self) -> None:
        """Spare the next check from reading the files that were copied here, and that `faults` found whole."""
        if stamps := {key: stamp for key, stamp in self._stamps.items() if key in self.files}:
            Tags(self.storage).set(f"stamps/{self.name}", stamps)
