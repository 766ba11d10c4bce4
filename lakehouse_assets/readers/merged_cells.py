"""A cell that is merged over several rows of a sheet counts for each of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from python_calamine import MergedCellsNotSupported


class MergedCell(NamedTuple):
    """Lines count from 1, and columns from 0. A cell that is merged sideways belongs to its first column."""

    line: int
    last_line: int
    column: int


def load_sheet(book: Any, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def spans_of(sheet: Any) -> list[MergedCell]:
    try:
        return [MergedCell(top + 1, bottom + 1, left) for (top, left), (bottom, _) in sheet.merged_cell_ranges]
    except MergedCellsNotSupported:
        return []


def filled(
    rows: Iterable[tuple[int, list[Any]]], spans: list[MergedCell]
) -> Iterator[tuple[int, list[Any], list[Any]]]:
    """Each line with its cells as stored, and as seen. An empty row stays empty: it only makes the row above taller."""
    starting = defaultdict(list)
    for span in spans:
        starting[span.line].append(span)
    carried: list[tuple[MergedCell, Any]] = []
    for line, stored in rows:
        seen = stored
        carried = [(span, value) for span, value in carried if span.last_line >= line]
        if carried and any(cell != "" for cell in stored):
            seen = list(stored)
            for span, value in carried:
                seen[span.column] = value
        carried += [(span, stored[span.column]) for span in starting.get(line, ()) if 0 <= span.column < len(stored)]
        yield line, stored, seen
