"""The content-addressed archive: each blob once, and a metadata file for each path it had."""

import hashlib
import mimetypes
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from lakehouse_assets.errors import Damaged, InvalidInput, NotFound
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Download
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import batched, threaded

UNKNOWN_TYPE = "application/octet-stream"
_KEY = re.compile(r"archive/(..)/(..)/(..)/(\1\2\3[0-9a-f]{34})/([^/]+)")
_ONE_PAGE = 1000
# The built-in table alone: the system's differs from one machine to the next.
_TYPES = mimetypes.MimeTypes()


def is_checksum(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}", text))


def sha1_of(stream: BinaryIO) -> str:
    return hashlib.file_digest(cast(BufferedIOBase, stream), "sha1").hexdigest()


def file_id(path: str, checksum: str) -> str:
    return "file-" + hashlib.sha1(f"{path}\0{checksum}".encode()).hexdigest()


def guess_type(name: str) -> str:
    return _TYPES.types_map[True].get(Path(name).suffix.lower(), UNKNOWN_TYPE)


@dataclass(frozen=True)
class File:
    """One path at which a blob was found."""

    id: str
    checksum: str
    path: str
    size: int
    mime_type: str
    parent: str | None = None
    """The id of the package or mail that held this file."""
    depth: int = 0
    described: bool = False
    """The file's entity and text came from another system, so the ingestor leaves it alone."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass
class Holding:
    """What one checksum's folder contains."""

    checksum: str
    has_blob: bool = False
    file_ids: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    @property
    def ids(self) -> list[str]:
        """A blob that came without metadata is still one file."""
        return sorted(self.file_ids) or [file_id(self.checksum, self.checksum)]


@dataclass
class Listing:
    """What the archive held when it was last listed."""

    marker: str | None = None
    fingerprint: str = ""
    blobs: int = 0
    files: int = 0


class Archive:
    def __init__(self, dataset: DatasetFolder) -> None:
        self.dataset, self.storage = dataset, dataset.storage

    @cached_property
    def _staging(self) -> Scratch:
        return self.storage.staging()

    def store(self, stream: BinaryIO, name: str) -> tuple[str, int]:
        """Keep the bytes, hashed as they are copied so that the blob matches its name."""
        staged, digest, size = self._staging.file(), hashlib.sha1(), 0
        try:
            with staged.open("wb") as copy:
                while block := stream.read(1 << 20):
                    digest.update(block)
                    size += copy.write(block)
            checksum = digest.hexdigest()
            known = self.storage.stat(layout.blob(checksum))
            if known is None or known.size != size:
                self.storage.put(staged, layout.blob(checksum), Download(guess_type(name), name))
        finally:
            staged.unlink(missing_ok=True)
        return checksum, size

    def describe(self, file: File) -> None:
        self.storage.write_json(self.metadata_key(file.checksum, file.id), {**asdict(file), "name": file.name})

    @staticmethod
    def metadata_key(checksum: str, id_: str) -> str:
        return f"{layout.archived(checksum)}/{id_}.json"

    def holdings(self) -> dict[str, Holding]:
        return self._group(self.storage.keys(layout.ARCHIVE))

    @property
    def listing(self) -> Listing:
        return self.dataset.tags.load(layout.ARCHIVE, Listing)

    def note_listing(self, marker: str, holdings: dict[str, Holding]) -> Listing:
        whole = [holding for holding in holdings.values() if holding.has_blob]
        content = fingerprint(sorted((key, each.has_blob, sorted(each.file_ids)) for key, each in holdings.items()))
        listing = Listing(marker, content, len(whole), sum(len(holding.ids) for holding in whole))
        self.dataset.tags.set(layout.ARCHIVE, asdict(listing))
        return listing

    def observe(self, *, force: bool = False) -> Listing:
        """List the archive. One that takes S3 more than a request is listed only when its marker has moved."""
        known, marker = self.listing, self.dataset.tags.marker(layout.ARCHIVE)
        most = _ONE_PAGE if self.storage.is_remote and not force and known.marker == marker else None
        keys = list(islice(self.storage.keys(layout.ARCHIVE), most))
        return known if len(keys) == most else self.note_listing(marker, self._group(keys))

    def holding(self, checksum: str) -> Holding:
        return self._group(self.storage.keys(layout.archived(checksum))).get(checksum, Holding(checksum))

    @staticmethod
    def _group(keys: Iterable[str]) -> dict[str, Holding]:
        found: dict[str, Holding] = {}
        for match in filter(None, map(_KEY.fullmatch, keys)):
            checksum, name = match.group(4, 5)
            holding = found.get(checksum) or found.setdefault(checksum, Holding(checksum))
            if name == "blob":
                holding.has_blob = True
            elif name.endswith(".json") and not name.startswith("."):
                holding.file_ids.append(name.removesuffix(".json"))
            elif name.endswith(".txt"):
                holding.texts.append(name.removesuffix(".txt"))
        return found

    def file(self, checksum: str, id_: str) -> File:
        """Read a file's metadata, of which other tools write only some, or none."""
        try:
            data = self.storage.read_json(self.metadata_key(checksum, id_))
        except Damaged:
            data = None
        data = data if isinstance(data, dict) else {}
        if data.keys() >= _FIELDS and (data["id"], data["checksum"]) == (id_, checksum):
            return File(**{name: data[name] for name in _FIELDS})
        given = [data.get(key) for key in ("path", "key", "name", "file_name", "fileName")]
        path = next((value for value in given if value and isinstance(value, str)), checksum)
        blob = self.storage.stat(layout.blob(checksum))
        mime_type = str(data.get("mime_type") or data.get("mimetype") or guess_type(path))
        return File(id_, checksum, path.strip("/") or checksum, blob.size if blob else 0, mime_type)

    def read_files(self, wanted: Iterable[tuple[str, str]]) -> Iterator[File]:
        size, workers = (8, 16) if self.storage.is_remote else (1000, 1)
        for files in threaded(lambda batch: [self.file(*pair) for pair in batch], batched(wanted, size), workers):
            yield from files

    def files(self) -> Iterator[File]:
        whole = (holding for _, holding in sorted(self.holdings().items()) if holding.has_blob)
        return self.read_files((holding.checksum, id_) for holding in whole for id_ in holding.ids)

    def open(self, checksum: str) -> BinaryIO:
        if not is_checksum(checksum):
            raise InvalidInput(f"{checksum[:80]!r} is not a SHA1 checksum: `lakehouse files` lists them.")
        try:
            return self.storage.open(layout.blob(checksum))
        except FileNotFoundError:
            raise NotFound(f"{self.dataset.name} has no file {checksum}: `lakehouse files` lists them.") from None

    def fetch(self, checksum: str, scratch: Scratch) -> Path:
        """A local path with the blob, which is checked to be whole."""
        with (
            suppress(FileNotFoundError),
            (path := self.storage.fetch(layout.blob(checksum), scratch.file)).open("rb") as stream,
        ):
            if sha1_of(stream) == checksum:
                return path
        raise NotFound(f"{layout.blob(checksum)} is missing, damaged or still being written: add the table again.")

    def write_text(self, checksum: str, origin: str, text: str) -> None:
        key = f"{layout.archived(checksum)}/{origin}.txt"
        self.storage.write(key, text.encode(errors="replace"), Download("text/plain", f"{checksum}.txt"))

    def text(self, checksum: str) -> str | None:
        for origin in sorted(self.holding(checksum).texts) if is_checksum(checksum) else []:
            if content := self.storage.read(f"{layout.archived(checksum)}/{origin}.txt"):
                return content.decode(errors="replace")
        return None


_FIELDS = {item.name for item in fields(File)}
