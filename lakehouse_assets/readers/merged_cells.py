"""A cell that is merged over several rows of a sheet counts for each of them."""

import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from python_calamine import MergedCellsNotSupported

_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "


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


def spans_of(path: Path, sheet: Any) -> list[MergedCell]:
    try:
        spans = [MergedCell(top + 1, bottom + 1, left) for (top, left), (bottom, _) in sheet.merged_cell_ranges]
    except MergedCellsNotSupported:
        spans = _of_opendocument(path, sheet.name)
    # calamine's rows begin at the first column in use.
    margin = sheet.start[1] if sheet.start else 0
    return [span._replace(column=span.column - margin) for span in spans if span.last_line > span.line]


def _of_opendocument(path: Path, name: str) -> list[MergedCell]:
    spans: list[MergedCell] = []
    sheet, line, next_line, column = None, 0, 1, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet, line, next_line, column
        tag = tag.removeprefix(_TABLE)
        if tag == "table":
            sheet, next_line = attributes.get(_TABLE + "name"), 1
        elif tag == "table-row":
            line, column = next_line, 0
            next_line += int(attributes.get(_TABLE + "number-rows-repeated", 1))
        elif tag in ("table-cell", "covered-table-cell"):
            if sheet == name and (rows := attributes.get(_TABLE + "number-rows-spanned")):
                spans.append(MergedCell(line, line + int(rows) - 1, column))
            column += int(attributes.get(_TABLE + "number-columns-repeated", 1))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = start
    with zipfile.ZipFile(path) as package, package.open("content.xml") as content:
        parser.ParseFile(content)
    return spans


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
