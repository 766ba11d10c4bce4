"""Looking into files for the terms of a purge. This knows kinds of file, but not what the lake keeps in them."""

import email
import email.policy
import html
import mailbox
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from email.message import Message
from io import BytesIO
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lakehouse_assets import limits, progress, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.archive import sha1_of
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.parallel import threaded
from lakehouse_assets.readers.encodings import encoding_of_lines
from lakehouse_assets.upkeep.purge.terms import Terms

NAME, NUMBER, ID, CONTENT = "a name or address", "a number", "an id", "an erased file"
UNREAD = "parts that can't be looked into"
_BLOCK_BYTES, _OVERLAP = 4 << 20, 4096
_PIECE, _PIECE_OVERLAP = 8192, 512
_BREAK = re.compile(r"[\s,]")
_CLOSED = (b"7z\xbc\xaf", b"Rar!", b"!BDN")
_MAIL = re.compile(rb"^(?:From|Received|MIME-Version|Content-Type|Message-ID):", re.I | re.M)
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_DAMAGE = (InvalidInput, zipfile.BadZipFile, tarfile.TarError, pa.ArrowException, pl.exceptions.PolarsError)
# An encrypted member, an unknown compression, a stream that ends early.
_UNOPENED = (RuntimeError, zlib.error, EOFError, ValueError, LookupError)


def _readings(text: str) -> Iterator[str]:
    """The text as it stands, and as JSON or markup would mean it."""
    yield text
    if "\\" in text:
        plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
        yield plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if "</" in text or "&#" in text:
        yield html.unescape(re.sub(r"<[^<>]{0,2000}>", "", text))


def _pieces(text: str) -> Iterator[str]:
    """Overlapping, and cut between words. Only a piece that has a word of a name is looked at closely."""
    start = 0
    while end := _BREAK.search(text, start + _PIECE):
        yield text[start : end.end()]
        start = (_BREAK.search(text, end.start() - _PIECE_OVERLAP) or end).start()
    yield text[start:]


def found_in(terms: Terms, texts: Iterable[str], *, loosely: bool = False) -> set[str]:
    pieces = [piece for text in texts for reading in _readings(text) for piece in _pieces(reading)]
    return _found(terms, pl.Series(pieces, dtype=pl.String), loosely)


def _found(terms: Terms, texts: pl.Series, loosely: bool) -> set[str]:
    has_name = terms.has_name(texts, loosely=loosely).any()
    return {
        kind for kind, has in ((NAME, has_name), (NUMBER, terms.has_number(texts)), (ID, terms.has_id(texts))) if has
    }


class _Look:
    """Into one file, and all that is packed in it."""

    def __init__(self, terms: Terms, scratch: Scratch, loosely: bool) -> None:
        self.terms, self.scratch, self.loosely = terms, scratch, loosely
        self.found: set[str] = set()
        self._bytes_left = limits.PACKAGE_BYTES

    def _texts(self, *texts: str) -> None:
        valid = (text.encode(errors="replace").decode() for text in texts)
        self.found.update(found_in(self.terms, valid, loosely=self.loosely))

    def _inner(self, blocks: Iterable[bytes], depth: int) -> None:
        with (path := self.scratch.file()).open("wb") as copy:
            for block in blocks:
                self._bytes_left -= copy.write(block)
                if self._bytes_left < 0:
                    raise InvalidInput("It expands past the limit.")
        self.file(path, depth + 1)
        path.unlink()

    def _member(self, name: str, stream: IO[bytes], depth: int) -> None:
        self._texts(name)
        with stream:
            self._inner(iter(lambda: stream.read(_BLOCK_BYTES), b""), depth)

    def _parquet(self, path: Path) -> None:
        for batch in pq.ParquetFile(path).iter_batches():
            for column in pl.DataFrame(batch):
                if column.dtype.is_nested():
                    column = column.to_frame().to_struct().struct.json_encode()
                if column.dtype == pl.String:
                    self.found |= _found(
                        self.terms, column.filter(column.ne_missing(column.shift())).drop_nulls(), self.loosely
                    )

    def _mail(self, message: Message, depth: int) -> None:
        for part in message.walk():
            self._texts(*map(str, part.values()))
            if isinstance(payload := part.get_payload(decode=True), bytes):
                with suppress(LookupError):
                    if charset := part.get_content_charset():
                        self._texts(payload.decode(charset, "replace"))
                if part is not message or part.get("Content-Transfer-Encoding"):
                    self._inner([payload], depth)

    def _plain(self, path: Path) -> None:
        def look(start: int) -> None:
            with path.open("rb") as stream:
                stream.seek(start)
                block = stream.read(_BLOCK_BYTES + _OVERLAP)
            self._texts(text := block.decode(errors="replace"))
            # A block's ends may cut a character in two.
            if text.count("\ufffd") > (4 if size > _BLOCK_BYTES else 0) or "\0" in text:
                # Office's binary formats hold UTF-16 at any offset.
                wide = (block[shift:].decode("utf-16-le", "replace") for shift in (0, 1) if "\0" in text)
                self._texts(block.decode(_encoding(block), "replace"), *wide)

        size = path.stat().st_size
        list((threaded if size > _BLOCK_BYTES else map)(look, range(0, size, _BLOCK_BYTES)))

    def _unpacked(self, path: Path, head: bytes, depth: int) -> bool:
        """False if it is no kind of package."""
        if streams.is_compressed(head):
            with path.open("rb") as stream:
                self._bytes_left += 100 * path.stat().st_size if depth == 0 else 0
                self._inner(streams.blocks(stream, path.name), depth)
        elif head.startswith(b"PAR1"):
            self._parquet(path)
        elif head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(path) as package:
                self._texts(*package.namelist())
                for member in package.infolist():
                    self._member(member.filename, package.open(member), depth)
        elif head[257:262] == b"ustar":
            with tarfile.open(path, "r:") as bundle:
                for item in bundle:
                    self._member(item.name, (item.isfile() and bundle.extractfile(item)) or BytesIO(), depth)
        elif head.startswith(b"From ") and _MAIL.search(head):
            # The library opens a mailbox for writing.
            with closing(mailbox.mbox(shutil.copyfile(path, self.scratch.file()))) as box:
                for key in box.iterkeys():
                    self._inner([box.get_bytes(key)], depth)
        elif _MAIL.search(head):
            self._plain(path)
            self._mail(email.message_from_bytes(path.read_bytes(), policy=email.policy.default), depth)
        else:
            return False
        return True

    def file(self, path: Path, depth: int = 0) -> None:
        with path.open("rb") as stream:
            head = stream.read(8192)
            stream.seek(0)
            if self.terms.checksums and sha1_of(stream) in self.terms.checksums:
                self.found.add(CONTENT)
        if head.startswith(_CLOSED) or depth > 2 * limits.PACKAGE_DEPTH:
            self.found.add(UNREAD)
        else:
            try:
                if self._unpacked(path, head, depth):
                    return
            except (*_DAMAGE, *_UNOPENED, OSError) as error:
                if isinstance(error, OSError) and error.errno:
                    raise
                self.found.add(UNREAD)
        self._plain(path)


def _encoding(block: bytes) -> str:
    with suppress(InvalidInput):
        return encoding_of_lines([block[:100_000]])
    return "cp1252"


def files(terms: Terms, storage: Storage, keys: Iterable[str], *, loosely: bool = False) -> dict[str, set[str]]:
    """What each of these files holds, in its content or its path, if it holds anything."""

    def look(key: str) -> set[str]:
        with Scratch() as scratch:
            looking = _Look(terms, scratch, loosely)
            with suppress(FileNotFoundError):
                looking.file(storage.fetch(key, scratch.file))
                looking.found |= found_in(terms, [key.encode(errors="replace").decode()], loosely=loosely) & {NAME}
        bar.update()
        return looking.found

    keys = sorted(keys)
    with progress.bar("Looking for traces", len(keys), " files") as bar:
        return {key: found for key, found in zip(keys, threaded(look, keys), strict=True) if found}
