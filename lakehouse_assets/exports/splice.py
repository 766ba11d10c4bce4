"""Copying an export that is sorted by id, with the records of some ids exchanged for others."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import xxhash

from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake.storage.local import advise

BLOCK_BYTES = 2 << 20
_QUOTE, _NEWLINE = b'"\n'


class Mismatch(Exception):
    """The file is not what it was taken for."""


@dataclass(frozen=True)
class Form:
    """How an export lays out its records."""

    header: bytes
    id_field: re.Pattern[bytes]
    decode: Callable[[bytes], str]
    has_breaks: bool
    """Whether a line may also end between quotes, inside a record."""

    def id_at(self, block: bytes, start: int) -> str:
        try:
            found = self.id_field.match(block, start)
            return self.decode(found[1] if found else b"")
        except ValueError:
            raise Mismatch from None

    def bounds(self, block: bytes) -> list[int]:
        """Where each record starts, and the last one ends."""
        data = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(data == _NEWLINE)
        if self.has_breaks:
            ends = ends[np.searchsorted(np.flatnonzero(data == _QUOTE), ends) % 2 == 0]
        return [0, *(ends + 1).tolist()]

    def last_bounds(self, block: bytes) -> Iterator[int]:
        """The same from the end backwards, which is far cheaper for the last two."""
        end = len(block)
        quotes = np.count_nonzero(np.frombuffer(block, np.uint8) == _QUOTE) if self.has_breaks else 0
        while (found := block.rfind(_NEWLINE, 0, end)) >= 0:
            quotes -= block.count(_QUOTE, found, end) if self.has_breaks else 0
            end = found
            if quotes % 2 == 0:
                yield found + 1
        yield 0


def _unquoted(cell: bytes) -> str:
    return (cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell).decode()


def form_of(exporter: Exporter) -> Form:
    if exporter.records == "csv":
        return Form(exporter.header, re.compile(rb'("(?:[^"]|"")*"|[^,]*)'), _unquoted, has_breaks=True)
    return Form(exporter.header, re.compile(rb'\{"id":("(?:[^"\\]|\\.)*")'), orjson.loads, has_breaks=False)


class _Records:
    def __init__(self, block: bytes, form: Form) -> None:
        self._bounds = form.bounds(block)
        self._id_at = lambda start: form.id_at(block, start)

    def span(self, id_: str) -> slice:
        """The bytes of this id's records, or where they would go."""
        count = len(self._bounds) - 1
        first = bisect_left(self._bounds, id_, 0, count, key=self._id_at)
        return slice(self._bounds[first], self._bounds[bisect_right(self._bounds, id_, first, count, key=self._id_at)])


def _blocks(path: Path, form: Form, digest: str) -> Iterator[tuple[bytes, int, str]]:
    """Blocks that start with a record, each with the length of its whole records and the id of the last."""
    with path.open("rb", buffering=0) as file:
        seen, size = xxhash.xxh3_64(file.read(len(form.header))), BLOCK_BYTES
        offset = len(form.header)
        advise(file, "SEQUENTIAL")
        while block := os.pread(file.fileno(), size, offset):
            bounds = form.last_bounds(block)
            if length := next(bounds):
                seen.update(memoryview(block)[:length])
                yield block, length, form.id_at(block, next(bounds))
            elif len(block) < size:
                raise Mismatch
            offset, size = offset + length, BLOCK_BYTES if length else size * 2
            advise(file, "DONTNEED", offset)
    # Damage on the disk must not be carried over and given a fresh checksum.
    if seen.hexdigest() != digest:
        raise Mismatch


def spliced(path: Path, digest: str, form: Form, ids: Iterable[str], old: bytes, new: bytes) -> Iterator[memoryview]:
    """The file with `new` in place of `old`, which are all the records of these sorted ids."""
    arriving, removed = _Records(new, form), xxhash.xxh3_64()
    waiting = deque((id_, memoryview(new)[arriving.span(id_)]) for id_ in ids)
    yield memoryview(form.header)
    for block, length, last in _blocks(path, form, digest):
        view, done = memoryview(block), 0
        records = _Records(block, form) if waiting and waiting[0][0] <= last else None
        while records and waiting and waiting[0][0] <= last:
            id_, text = waiting.popleft()
            span = records.span(id_)
            yield from (view[done : span.start], text)
            removed.update(view[span])
            done = span.stop
            if id_ == last:
                # Its records may go on in the next block.
                waiting.appendleft((id_, text[:0]))
                break
        yield view[done:length]
    yield from (text for _, text in waiting)
    if removed.digest() != xxhash.xxh3_64_digest(old):
        raise Mismatch
