"""Dates such as 03.04.1980, read in the order that the other dates of their file prove."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.readers import cleaning, dates, rows
from lakehouse_assets.readers.rows import Checked
from lakehouse_assets.statements.text import patched


def _proved(orders: set[tuple[str, dates.ExportRequest]], prop: str) -> dates.ExportRequest | None:
    """A property's own dates count first, since a file may join sources that differ."""
    shown = {order for name, order in orders if name == prop} or {order for _, order in orders}
    return shown.pop() if len(shown) == 1 else None


def settled(blocks: Iterable[Checked]) -> Iterator[Checked]:
    """The blocks of one file, and after them its undecided dates, which wait on disk until then."""
    orders: set[tuple[str, dates.ExportRequest]] = set()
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
            cleaned = pl.repeat(None, len(undecided), dtype=pl.String, eager=True)
            for prop in undecided["prop"].unique():
                places, read = (undecided["prop"] == prop).arg_true(), partial(dates.clean, order=_proved(orders, prop))
                cleaned = patched(cleaned, places, cleaning.per_distinct(undecided["value"].gather(places), read))
            yield rows.decided(undecided, cleaned)
