"""Dates such as 03.04.1980, read in the order that the other dates of their file prove."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.readers import cleaning, dates, rows
from lakehouse_assets.readers.rows import Checked


def _proved(orders: set[tuple[str, dates.DateOrder]], prop: str) -> dates.DateOrder | None:
    """A property's own dates count first, since a file may join sources that differ."""
    shown = {order for name, order in orders if name == prop} or {order for _, order in orders}
    return shown.pop() if len(shown) == 1 else None


def settled(blocks: Iterable[Checked]) -> Iterator[Checked]:
    """The blocks of one file, and after them its undecided dates, which wait on disk until then."""
    orders: set[tuple[str, dates.DateOrder]] = set()
    waiting: list[Path] = []
    with Scratch() as scratch:
        for block in blocks:
            orders |= block.orders
            for frame in block.undecided:
                waiting.append(scratch.file())
                frame.write_ipc(waiting[-1], compression="lz4")
            yield block
        for path in waiting:
            undecided = pl.read_ipc(path.read_bytes())
            cleaned = undecided["value"]
            for prop in undecided["prop"].unique():
                read = partial(dates.clean, order=_proved(orders, prop))
                cleaned = cleaning.only_where(undecided["prop"] == prop, cleaned, read)
            yield rows.decided(undecided, cleaned)
