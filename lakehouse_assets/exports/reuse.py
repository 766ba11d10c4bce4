"""Completing what was rendered with the blocks of the last build that have not changed."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl
import xxhash

from lakehouse_assets.exports import tables
from lakehouse_assets.exports.staging import Staged
from lakehouse_assets.exports.tables import TableWriter
from lakehouse_assets.lake.storage.local import advise
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.ranges import Spans

_CHUNK_BYTES = 4 << 20


class Mismatch(Exception):
    """A file of the last build is not what it was."""


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    for done in range(0, size, _CHUNK_BYTES):
        yield file.read(min(size - done, _CHUNK_BYTES))


def _spliced(old: BinaryIO, digest: str, new: BinaryIO, pieces: pl.DataFrame) -> Iterator[bytes]:
    seen = xxhash.xxh3_64()
    runs = pieces.group_by(run=pl.struct("is_new", "is_kept").rle_id(), maintain_order=True)
    for _, is_new, is_kept, size in runs.agg(pl.first("is_new", "is_kept"), pl.sum("size")).iter_rows():
        for chunk in _chunks(new if is_new else old, size):
            if not is_new:
                seen.update(chunk)
                advise(old, "DONTNEED", old.tell())
            yield chunk if is_kept else b""
    # What follows the last block is always made anew.
    while chunk := old.read(_CHUNK_BYTES):
        seen.update(chunk)
    # Damage on the disk must not be carried over and given a fresh checksum.
    if seen.hexdigest() != digest:
        raise Mismatch


@dataclass
class LastBuild:
    changed: Spans
    tables: Mapping[str, Path]
    exports: Mapping[str, tuple[Path, str]]
    """Each export that is made of blocks, with its digest."""

    def _is_kept(self) -> pl.Expr:
        return pl.col("id").is_not_null() & ~self.changed.holds("id")

    def complete_table(self, name: str, rendered: Path, into: Path) -> None:
        with closing(TableWriter(into)) as writer:
            if name == "pieces":
                is_wanted = pl.col("text").str.strip_chars_end("+").is_in(list(self.exports))
                writer.write(Files.scan(self.tables[name]).filter(self._is_kept(), is_wanted).collect())
                writer.write(Files.scan(rendered).collect())
                return
            waiting = next(new := tables.pieces(rendered))
            for rows in tables.pieces(self.tables[name]):
                last = rows["id"][-1] if len(rows) else ""
                while not (len(waiting) and waiting["id"][-1] > last) and (more := next(new, None)) is not None:
                    waiting = pl.concat([waiting, more], rechunk=True)
                passed = waiting["id"].search_sorted(last, "right")
                writer.write(rows.filter(~tables.held(rows, self.changed)).merge_sorted(waiting[:passed], "id"))
                waiting = waiting[passed:]
            for rows in chain([waiting], new):
                writer.write(rows)

    def complete_export(self, name: str, rendered: Path, pieces: Path, into: Staged) -> None:
        """`pieces` lists those of the `rendered` file."""
        old = Files.scan(self.tables["pieces"]).with_columns(is_new=False, is_kept=self._is_kept())
        both = pl.concat([old, Files.scan(pieces).with_columns(is_new=True, is_kept=True)])
        own = both.filter(pl.col("text").str.strip_chars_end("+") == name).sort("text", "id").collect()
        if own["id"].null_count() < 2:
            raise Mismatch
        path, digest = self.exports[name]
        with path.open("rb") as earlier, rendered.open("rb") as new:
            advise(earlier, "SEQUENTIAL")
            # Hashing and writing one chunk overlaps with reading the next.
            list(threaded(into.write, _spliced(earlier, digest, new, own), 1))
