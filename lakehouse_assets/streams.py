"""From a file or a pipe to numbered lines of text."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa

from lakehouse_assets import limits
from lakehouse_assets.errors import InvalidInput

BLOCK_BYTES = 8 << 20
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(pa.PythonFile(raw, "r"), "zstd"),
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}


class _Rejoined(io.RawIOBase):
    """A stream whose first bytes were already read, since a pipe can't go back."""

    def __init__(self, stream: BinaryIO, name: str, advance: Callable[[int], object]) -> None:
        with _failure(name):
            self.head = stream.read(8)
        self._head, self._rest, self._name, self._advance = io.BytesIO(self.head), stream, name, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _failure(self._name):
            count: int = self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]
        self._advance(count)
        return count


@contextmanager
def _failure(name: str) -> Iterator[None]:
    """What gives the bytes has failed, such as a disk or a user's generator. That says nothing of the content."""
    try:
        yield
    except (EOFError, OSError, UnicodeError) as error:
        cause = f"{type(error).__name__}: {error}".rstrip(".: ")
        raise InvalidInput(f"{name} could not be read to the end ({cause}), so nothing of it was taken.") from error


@contextmanager
def _damage(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        raise InvalidInput(f"{name} is cut short or damaged ({error}): get a whole copy.") from None


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_DECOMPRESSORS))


def blocks(stream: BinaryIO, name: str, advance: Callable[[int], object] = int) -> Iterator[bytes]:
    """The stream's content, decompressed if it starts as a compressed file does."""
    with _damage(name):
        source: Any = io.BufferedReader(raw := _Rejoined(stream, name, advance))
        for magic, decompress in _DECOMPRESSORS.items():
            source = decompress(source) if raw.head.startswith(magic) else source
        while block := source.read(BLOCK_BYTES):
            yield block


def of_file(path: Path, name: str) -> Iterator[bytes]:
    with path.open("rb") as stream:
        yield from blocks(stream, name)


def peek(content: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = next(content, b"")
    return head, chain([head], content)


def as_utf8(content: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    with _damage(name):
        if not codecs.lookup(encoding).name.startswith("utf-8"):
            content = (text.encode() for text in codecs.iterdecode(content, encoding))
        yield next(content, b"").removeprefix(codecs.BOM_UTF8)
        yield from content


def whole_lines(
    content: Iterable[bytes], name: str, ending: bytes = b"\n", limit: int | None = None
) -> Iterator[tuple[int, bytes]]:
    """Blocks that end with a line, each with the number of its first line."""
    number, rest, limit = 1, bytearray(), limit or limits.LINE_BYTES
    for block in content:
        if len(rest) + max(block.find(ending), 0) > limit:
            raise InvalidInput(
                f"{name}, line {number} is longer than the limit of {limit // limits.MB:,} MB: split it."
            )
        end = block.rfind(ending) + 1
        if end:
            yield number, b"".join([rest, memoryview(block)[:end]])
            number += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ending[0]))
            rest.clear()
        rest += memoryview(block)[end:]
    if rest:
        yield number, bytes(rest + ending)


def split(number: int, block: bytes, ending: bytes = b"\n") -> pl.DataFrame:
    """`line` and `text`, with its line ending. `is_text` is false where the bytes are not UTF-8."""
    offsets = np.concatenate([[0], np.flatnonzero(np.frombuffer(block, np.uint8) == ending[0]) + 1])
    raw = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(block)])
    try:
        lines = pl.DataFrame({"text": pl.Series(raw).cast(pl.String)}).with_columns(is_text=True)
    except pl.exceptions.PolarsError:
        texts = [line.decode(errors="backslashreplace") for line in raw.to_pylist()]
        lines = pl.DataFrame({"text": texts}).with_columns(is_text=pl.col("text").cast(pl.Binary) == pl.Series(raw))
    return lines.with_columns(line=pl.int_range(number, number + pl.len(), dtype=pl.Int64))


def numbered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Rows that are no lines of text, with a `line` that counts on from one frame to the next."""
    number = 1
    for rows in frames:
        yield rows.with_columns(line=pl.int_range(number, number + pl.len(), dtype=pl.Int64))
        number += len(rows)
