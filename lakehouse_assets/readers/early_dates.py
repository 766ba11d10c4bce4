"""Dates before 1900, which LibreOffice and others store as negative numbers, and calamine takes for times of day."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import xlrd
from lxml import etree

from lakehouse_assets.readers.cell_formats import Package, column_of
from lakehouse_assets.readers.dates import SERIAL_FORMATS

_Numbers = Iterator[tuple[int, int, float, bool]]
"""The line, column and value of each cell, and whether its workbook counts from 1904."""


def _of_xlsx(package: Package, name: str) -> _Numbers:
    from_1904 = any(it.get("date1904") in ("1", "true") for it in package.elements("xl/workbook.xml", "workbookPr"))
    line = 0
    for _, row in etree.iterparse(package.xlsx_sheet(name), tag="{*}row"):
        line, column = int(row.get("r", line + 1)), -1
        for cell in row:
            column = column_of(cell.get("r").rstrip("0123456789")) if cell.get("r") else column + 1
            if cell.get("t", "n") == "n" and (value := cell.findtext("{*}v") or "").startswith("-"):
                yield line, column, float(value), from_1904
        row.clear()


def _numbers(path: Path, name: str) -> _Numbers:
    """OpenDocument stores dates as text, and only Excel, which has no such dates, writes .xlsb."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as opened:
            yield from _of_xlsx(package, name) if "xl/workbook.xml" in (package := Package(opened)).names else ()
        return
    # xlrd refuses some files that calamine reads.
    with (
        suppress(Exception),
        xlrd.open_workbook(path, logfile=io.StringIO(), ignore_workbook_corruption=True) as book,
    ):
        for line, row in enumerate(book.sheet_by_name(name).get_rows(), 1):
            dates = ((column, cell) for column, cell in enumerate(row) if cell.ctype == xlrd.XL_CELL_DATE)
            yield from ((line, column, cell.value, bool(book.datemode)) for column, cell in dates)


def rows(path: Path, sheet: Any) -> Iterator[list[Any]]:
    """Of one of calamine's sheets. The file is read a second time only if a cell seems to be a time of day."""

    @cache
    def dates() -> dict[tuple[int, int], datetime]:
        return {
            (line, column - sheet.start[1]): SERIAL_FORMATS["excel1904" if from_1904 else "excel"]
            + timedelta(seconds=round(value * 86400))
            for line, column, value, from_1904 in _numbers(path, sheet.name)
            if -690_000 < value <= -1
        }

    for line, row in enumerate(sheet.iter_rows(), 1):
        if time in map(type, row):
            row = [dates().get((line, column), cell) if type(cell) is time else cell for column, cell in enumerate(row)]
        yield row
