"""Blocks: stretches of ids whose bytes in an export stand alone, so that a change replaces only its own."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.statements.ranges import row_size, starts
from lakehouse_assets.statements.text import as_lines

BLOCK_BYTES = 384 << 10
"""Of statements, as ranges count them: about 400 entities of a register."""


class Text(NamedTuple):
    """The bytes of some blocks end to end, and how many each has."""

    data: bytes
    sizes: Sequence[int]

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> "Text":
        return cls(b"".join(pieces), [len(piece) for piece in pieces])

    def pieces(self) -> Iterator[memoryview]:
        view = memoryview(self.data)
        return (view[start:end] for start, end in pairwise(accumulate(self.sizes, initial=0)))


class Block:
    """The entities of one block, each as a dict like a line of entities.ftm.json."""

    def __init__(self, entities: Entities, start: int, end: int) -> None:
        self._entities, self._start, self._end = entities, start, end

    @property
    def values(self) -> pl.DataFrame:
        """A row for each value of each entity."""
        values = self._entities.values
        return values[slice(*values["n"].search_sorted(pl.Series([self._start, self._end], dtype=pl.UInt32), "left"))]

    def __len__(self) -> int:
        return self._end - self._start

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(orjson.loads, self._entities.lines[self._start : self._end])


def _cuts(rows: pl.DataFrame, spans: pl.Series) -> pl.Series:
    """The ids that divide each span into even blocks. So one that has grown a little is not cut in two."""
    firsts = rows.select(starts("n")).to_series().arg_true()
    passed = pl.concat([pl.Series([0]), rows.select(row_size().cast(pl.Int64).cum_sum()).to_series()])
    sizes = passed.gather(firsts.extend_constant(len(rows), 1)).diff(null_behavior="drop")
    ids = rows["canonical_id"].gather(firsts)
    heads = pl.DataFrame({"id": ids, "size": sizes, "span": spans.search_sorted(ids, "right")})
    total, before = pl.col("size").sum(), pl.col("size").cum_sum() - pl.col("size")
    number = (before * ((total + BLOCK_BYTES // 2) // BLOCK_BYTES) // total).over("span")
    return heads.with_columns(number=number).filter(starts("number") & ~starts("span"))["id"]


class Blocks:
    """The entities of one section, in blocks. They are worked as one frame, since each alone is too small."""

    def __init__(self, entities: Entities, spans: Sequence[str]) -> None:
        """`spans` has the id at which each stretch of the section starts."""
        self.entities, given = entities, pl.Series("id", spans, pl.String)
        self.ids = pl.concat([given, _cuts(entities.statements, given)]).sort()
        """The lowest id that each block may hold."""

    def bounds(self, ids: pl.Series) -> list[int]:
        """Where each block starts among these sorted ids, and the last one ends."""
        return [*ids.rechunk().search_sorted(self.ids, "left"), len(ids)]

    def numbered(self, rows: pl.DataFrame, column: str = "canonical_id") -> pl.DataFrame:
        """Rows that are sorted by id, with the number of their `block`."""
        numbers = np.repeat(np.arange(len(self.ids), dtype=np.uint32), np.diff(self.bounds(rows[column])))
        return rows.with_columns(block=pl.Series(numbers))

    def text(self, data: bytes, ids: pl.Series, ends: Any) -> Text:
        """From one record for each of the sorted ids, and the offset at which each ends."""
        return Text(data, np.diff(np.concatenate([[0], ends]).astype(np.int64)[self.bounds(ids)]).tolist())

    def lines(self, lines: pl.Series, ids: pl.Series) -> Text:
        return self.text(as_lines(lines), ids, (lines.str.len_bytes().cast(pl.Int64) + 1).cum_sum())

    def __iter__(self) -> Iterator[Block]:
        return (Block(self.entities, *pair) for pair in pairwise(self.bounds(self.entities.heads["id"])))
