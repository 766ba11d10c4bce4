"""The sheets of a workbook, hidden ones too, with each cell as it shows."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from lakehouse_assets.readers import cell_formats, early_dates, opendocument
from lakehouse_assets.readers.number_formats import plain, shown
from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.formats import tables
from lakehouse_assets.sources.ingest.reading import Reading


def _formats(reading: Reading, name: str) -> cell_formats.Formats:
    path, mime_type = reading.path, reading.content.mime_type
    if mime_type == kinds.XLS:
        # xlrd refuses some files that calamine reads. Without its format, a cell still has its value.
        with suppress(Exception):
            return cell_formats.of_xls(path, name)
        return {}
    with reading.part("The list of number formats"):
        return (
            opendocument.spans_and_formats(path, name)[1]
            if mime_type == kinds.ODS
            else cell_formats.of_zipped(path, name)
        )
    return {}


def _rows(reading: Reading, book: Any, name: str) -> Iterator[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if not sheet.height:
        return
    # calamine's rows begin at the first column in use.
    codes_by_column, margin = _formats(reading, name), sheet.start[1]
    for line, row in enumerate(early_dates.rows(reading.path, sheet), 1):
        if row.count("") < len(row):
            cells = [cell if type(cell) is str else plain(cell) for cell in row]
            for column, codes in codes_by_column.items():
                if line in codes and 0 <= column - margin < len(row):
                    cells[column - margin] = shown(row[column - margin], codes[line])
            yield cells


def _opened(reading: Reading) -> Any:
    with suppress(CalamineError), reading.path.open("rb") as stream:
        return CalamineWorkbook.from_filelike(stream)
    # calamine refuses a zip file whose two lists of parts disagree in trifles, as those that .NET writes do.
    with zipfile.ZipFile(reading.path) as given, zipfile.ZipFile(copy := reading.new_file(), "w") as package:
        for name in given.namelist():
            with given.open(name) as part, package.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(part, target)
    with copy.open("rb") as stream:
        return CalamineWorkbook.from_filelike(stream)


def add(reading: Reading) -> str:
    """Makes each a child, and gives the text of all."""
    try:
        book = _opened(reading)
    except (CalamineError, zipfile.BadZipFile):
        reading.content.lose("Its sheets can't be read as tables.")
        return formats.tika.text_of(reading.path)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ != SheetTypeEnum.ChartSheet]
    return "\n\n".join([tables.add_sheet(reading, name, _rows(reading, book, name)) for name in names])
