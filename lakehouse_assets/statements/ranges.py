"""Ranges of entity ids, cut by bytes, so that any amount of data is worked in bounded memory."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

import polars as pl

from lakehouse_assets.parallel import batched

RANGE_BYTES = 32 << 20
ROW_BYTES = 120
"""What a row weighs beside its value."""
_MARKS_PER_RANGE, _FEW_SPANS = 64, 8


class Range(NamedTuple):
    """Ids from `low` up to, but not including, `high`. None is open."""

    low: str | None = None
    high: str | None = None

    def overlaps(self, first: str, last: str) -> bool:
        return (self.low is None or last >= self.low) and (self.high is None or first < self.high)

    def covers(self, first: str, last: str) -> bool:
        return (self.low is None or first >= self.low) and (self.high is None or last < self.high)

    def holds(self, column: str) -> pl.Expr:
        above = pl.lit(True) if self.low is None else pl.col(column) >= self.low
        return above if self.high is None else above & (pl.col(column) < self.high)

    def of(self, rows: pl.DataFrame, column: str) -> pl.DataFrame:
        """The part of a sorted frame that lies in this range."""
        start = 0 if self.low is None else rows[column].search_sorted(self.low, "left")
        end = len(rows) if self.high is None else rows[column].search_sorted(self.high, "left")
        return rows.slice(start, end - start)


class Spans:
    """Ranges with gaps between them. `bounds` has the start and the end of each, of which the last may be open."""

    def __init__(self, bounds: Iterable[str] = ("",)) -> None:
        self._bounds = list(bounds)

    def holds(self, column: str, first: str = "", last: str | None = None) -> pl.Expr:
        """For a column whose ids lie from `first` to `last`."""
        passed = bisect_right(self._bounds, first)
        near = self._bounds[passed - passed % 2 : None if last is None else bisect_right(self._bounds, last)]
        if len(near) > 2 * _FEW_SPANS:
            return pl.lit(pl.Series(near)).search_sorted(pl.col(column), "right") % 2 == 1
        # Row groups are skipped by comparisons, but not by a search.
        return pl.any_horizontal(pl.lit(False), *(Range(*pair).holds(column) for pair in batched(near, 2)))

    def overlaps(self, first: str, last: str) -> bool:
        passed = bisect_right(self._bounds, first)
        return passed % 2 == 1 or passed < bisect_right(self._bounds, last)

    def starts(self, within: Range) -> list[str]:
        """Where each begins, as far as it lies in this range."""
        passed = bisect_right(self._bounds, low := within.low or "")
        later = self._bounds[passed + passed % 2 :: 2]
        return [low] * (passed % 2) + [id_ for id_ in later if within.high is None or id_ < within.high]


class Mark(NamedTuple):
    """So many bytes follow from this id on, in one sorted file."""

    id: str
    size: int
    row: int


def row_size() -> pl.Expr:
    return (pl.col("value").str.len_bytes() + ROW_BYTES).cast(pl.Int32).alias("size")


def marks(ids: pl.Series, sizes: pl.Series) -> list[Mark]:
    """Summarise a sorted file in a few marks."""
    before = sizes.cast(pl.Int64).cum_sum() - sizes
    rows = (before // (RANGE_BYTES // _MARKS_PER_RANGE)).is_first_distinct().arg_true()
    offsets = [*before.gather(rows), int(sizes.cast(pl.Int64).sum())]
    return [
        Mark(id_, offsets[number + 1] - offsets[number], row)
        for number, (id_, row) in enumerate(zip(ids.gather(rows), rows, strict=True))
    ]


def cut(found: Iterable[Mark], preferred: Iterable[str] = ()) -> list[Range]:
    """Ranges that cover all ids, ending at `preferred` ids where they can, so files are read whole."""
    starts = set(preferred)
    ranges: list[Range] = []
    low, previous, size = None, None, 0
    for mark in sorted(found):
        enough = RANGE_BYTES // 2 if mark.id in starts else RANGE_BYTES * 3 // 2 if starts else RANGE_BYTES
        if size >= enough and mark.id != previous:
            ranges.append(Range(low, mark.id))
            low, size = mark.id, 0
        previous, size = mark.id, size + mark.size
    return [*ranges, Range(low, None)]


def starts(column: str) -> pl.Expr:
    """True on the first row of each run of equal values."""
    return pl.col(column).ne_missing(pl.col(column).shift())


def by_run(ids: pl.Series, work: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Rows of one entity come together, so `work` is given only the first id of each run."""
    heads = ids.ne_missing(ids.shift())
    return work(ids.filter(heads)).gather(heads.cum_sum() - 1)


def rank(ids: pl.Series) -> pl.Series:
    """Number ids by their order."""
    return by_run(ids, lambda heads: heads.rank("dense"))


def ordering(rows: pl.DataFrame, key: str, *ties: str) -> tuple[pl.Series, pl.Series]:
    """The order of every file and export: by id, property and value. Also a number for each id and property."""
    major = rank(rows[key]).cast(pl.UInt64) * 65536 + rows["prop"].to_physical()
    order = rows.select("value", *ties).with_columns(major=major).select(pl.arg_sort_by("major", "value", *ties))
    return order.to_series(), major


def in_order(rows: pl.DataFrame, key: str, *ties: str) -> pl.DataFrame:
    return rows[ordering(rows, key, *ties)[0]]
