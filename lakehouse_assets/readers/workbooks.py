"""One sheet of an Excel or OpenDocument workbook, read as it shows."""

import struct
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import polars as pl
from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.parallel import batched
from lakehouse_assets.readers import cell_formats, early_dates, header, merged_cells, opendocument
from lakehouse_assets.readers.number_formats import plain, shown
from lakehouse_assets.readers.rows import PROBLEM, RowBlock
from lakehouse_assets.readers.tables import BLOCK_ROWS, Grid

_DAMAGE = (CalamineError, ExpatError, etree.Error, XLRDError, CompDocError, zipfile.BadZipFile, struct.error)


class Sheet(Grid):
    def __init__(self, path: Path, name: str, wanted: Collection[str], chosen: str | None) -> None:
        super().__init__(path, name, wanted)
        try:
            self._sheet, found = self._choose(chosen)
            self._take_header(found)
            spans, formats = self._layout()
        except (*_DAMAGE, LookupError, ValueError, OSError) as error:
            raise InvalidInput(f"{name} can't be read as a workbook ({error}): save it as .xlsx or CSV.") from None
        # calamine's rows begin at the first column in use.
        margin = self._sheet.start[1] if self._sheet.start else 0
        self._spans = [it._replace(column=it.column - margin) for it in spans if it.last_line > it.line]
        self._formats = {place: formats.get(place + margin, {}) for place in self._wanted.values()}
        for span in self._spans:
            if span.line in (codes := self._formats.get(span.column, {})):
                codes.update(dict.fromkeys(range(span.line, span.last_line + 1), codes[span.line]))

    def _choose(self, chosen: str | None) -> tuple[Any, header.Header]:
        with self.path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if chosen is not None and chosen not in book.sheet_names:
            raise InvalidInput(f'{self.name} has no sheet "{chosen}", only: {", ".join(book.sheet_names)}.')
        found: list[tuple[Any, header.Header]] = []
        for name in [chosen] if chosen else book.sheet_names:
            sheet = merged_cells.load_sheet(book, name)
            top = islice(sheet.iter_rows(), header.SEARCHED_ROWS) if sheet.height else []
            found.append((sheet, header.find([list(map(plain, row)) for row in top], self.names)))
        if not found:
            raise InvalidInput(f"{self.name} has no sheets.")
        fitting = [sheet.name for sheet, top in found if top.matches == len(set(map(header.fold, self.names)))]
        if len(fitting) > 1:
            raise InvalidInput(
                f"{self.name}: the sheets {', '.join(fitting)} all fit the mapping: choose one with `sheet`."
            )
        return max(found, key=lambda pair: pair[1].matches)

    def _layout(self) -> tuple[list[merged_cells.MergedCell], cell_formats.Formats]:
        with self.path.open("rb") as file:
            if file.read(2) != b"PK":
                return merged_cells.spans_of(self._sheet), cell_formats.of_xls(self.path, self._sheet.name)
            if "content.xml" in zipfile.ZipFile(file).namelist():
                return opendocument.spans_and_formats(self.path, self._sheet.name)
        return merged_cells.spans_of(self._sheet), cell_formats.of_zipped(self.path, self._sheet.name)

    def cells(self, column: str, *, as_number: bool = False) -> pl.Expr:
        """An amount is its number, without the currency or unit that its format shows."""
        name = self.names[column]
        return pl.coalesce(f"{name} number", name) if as_number and self._formats[self._wanted[name]] else pl.col(name)

    def _read(self, places: dict[str, int], *, as_stored: bool = False) -> Iterator[RowBlock]:
        numbered = islice(enumerate(early_dates.rows(self.path, self._sheet), 1), self.header.row + 1, None)
        for batch in batched(merged_cells.filled(numbered, [] if as_stored else self._spans), BLOCK_ROWS):
            lines, columns = [line for line, _, _ in batch], dict[str, list[str | None]]()
            for name, place in places.items():
                cells = [seen[place] for _, _, seen in batch]
                if as_stored or not (codes := self._formats[place]):
                    columns[name] = [cell if type(cell) is str else plain(cell) for cell in cells]
                    continue
                texts = [
                    shown(cell, codes[line]) if line in codes else plain(cell)
                    for line, cell in zip(lines, cells, strict=True)
                ]
                columns[name] = [*texts]
                columns[f"{name} number"] = [
                    plain(cell) if type(cell) in (int, float) and "%" not in text else None
                    for cell, text in zip(cells, texts, strict=True)
                ]
            # A subtotal is known by its own cells, without those of the group that it stands in.
            own = ["\t".join([cell if type(cell) is str else plain(cell) for cell in row]) for _, row, _ in batch]
            rows = pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).insert_column(0, pl.Series("line", lines))
            yield RowBlock(rows, pl.DataFrame({"line": lines, "text": own}), pl.DataFrame(schema=PROBLEM))
