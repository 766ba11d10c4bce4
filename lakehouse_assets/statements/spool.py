"""Statements in any order go in; they come out range by range. What outgrows memory is spilled."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import polars as pl
import pyarrow as pa

from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.statements import ranges
from lakehouse_assets.statements.ranges import Mark, Range

_RANGES_PER_RUN = 4
_RANGES_IN_MEMORY = 32


@dataclass
class _SortedRun:
    """One sorted stretch of the input."""

    marks: list[Mark]
    length: int
    content: pl.DataFrame | Path

    def read(self, within: Range, key: str) -> pl.DataFrame:
        first = 0 if within.low is None else max(bisect_left(self.marks, (within.low,)) - 1, 0)
        after = len(self.marks) if within.high is None else bisect_left(self.marks, (within.high,))
        start = self.marks[first].row
        length = (self.marks[after].row if after < len(self.marks) else self.length) - start
        if isinstance(self.content, pl.DataFrame):
            return within.of(self.content.slice(start, length), key)
        # Mapped anew for each read, so that the pages don't pile up in this process.
        table = pa.ipc.open_file(pa.memory_map(str(self.content))).read_all().slice(start, length)
        return within.of(cast(pl.DataFrame, pl.from_arrow(table)), key)


class Spool:
    def __init__(self, frames: Iterable[pl.DataFrame] = (), key: str = "entity_id") -> None:
        self.key = key
        self.rows = self.size = 0
        self._runs: list[_SortedRun] = []
        self._waiting: list[pl.DataFrame] = []
        self._waiting_size = 0
        self.extend(frames)

    @cached_property
    def _scratch(self) -> Scratch:
        return Scratch()

    def extend(self, frames: Iterable[pl.DataFrame]) -> None:
        for frame in frames:
            self.add(frame)

    def add(self, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            return
        size = frame.select(ranges.row_size().cast(pl.Int64).sum()).item()
        self.rows, self.size = self.rows + len(frame), self.size + size
        self._waiting.append(frame)
        self._waiting_size += size
        if self._waiting_size >= _RANGES_PER_RUN * ranges.RANGE_BYTES:
            self._close_run()

    def _close_run(self) -> None:
        rows = pl.concat(self._waiting, how="diagonal", rechunk=True)
        self._waiting, self._waiting_size = [], 0
        rows = rows[ranges.rank(rows[self.key]).arg_sort()]
        run = _SortedRun(ranges.marks(rows[self.key], rows.select(ranges.row_size()).to_series()), len(rows), rows)
        if self.size > _RANGES_IN_MEMORY * ranges.RANGE_BYTES:
            run.content, table = self._scratch.file(), rows.to_arrow()
            with pa.ipc.new_file(str(run.content), table.schema) as file:
                file.write_table(table)
        self._runs.append(run)

    def marks(self) -> list[Mark]:
        """End the input, and say how it is spread over the ids."""
        if self._waiting:
            self._close_run()
        return [mark for run in self._runs for mark in run.marks]

    def read(self, within: Range) -> pl.DataFrame | None:
        """The rows in one range, not yet in order. Call `marks` first."""
        parts = [part for run in self._runs if len(part := run.read(within, self.key))]
        return pl.concat(parts, how="diagonal", rechunk=True) if parts else None
