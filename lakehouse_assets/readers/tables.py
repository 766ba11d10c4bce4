"""A table on disk, as CSV or as a workbook, read in blocks of sanitised cells."""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import polars as pl
from followthemoney.util import sanitize_text
from python_calamine import CalamineError, CalamineWorkbook

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.parallel import batched
from lakehouse_assets.readers import cleaning, header, merged_cells
from lakehouse_assets.readers.delimited import Delimited, RowBlock, encoding_of
from lakehouse_assets.readers.rows import PROBLEM, problems

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TOTAL = r"(?i)^\W*((grand |sub-?)?total[es]?|sum|summe|(ins)?gesamt|totaal|итого)[^\p{L}]*$"
_SHEET_ROWS = 50_000


def _cell(value: Any) -> str:
    if isinstance(value, float):
        # Excel keeps 15 digits. The rest is binary noise.
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return value.isoformat() if isinstance(value, date | time) else str(value)


class Table:
    def __init__(
        self, path: Path, name: str, wanted: Collection[str], *, encoding: str | None = None, sheet: str | None = None
    ) -> None:
        self.path, self.name, self._wanted = path, name, wanted
        self.separator = self.encoding = self._sheet = None
        with path.open("rb") as file:
            is_workbook = file.read(4) in _WORKBOOK
        if is_workbook:
            self._sheet, self.header, self._spans = self._find_sheet(sheet)
        else:
            self.encoding = encoding or encoding_of(self._content())
            delimited = self._delimited()
            self.header, self.separator = delimited.header, delimited.separator
        places = self.header.positions(wanted, name)
        for column in wanted:
            if column not in places:
                raise InvalidInput(f'{name}: the mapping reads column "{column}", but the header has: {self.header}.')
        self.names = {column: f"column {number}" for number, column in enumerate(places)}
        """What each column is called in the frames. polars would read some real names as patterns."""
        self._places = {self.names[column]: place for column, place in places.items()}

    def _content(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from streams.blocks(file, self.name)

    def _delimited(self) -> Delimited:
        return Delimited(streams.as_utf8(self._content(), str(self.encoding), self.name), self.name, self._wanted)

    def _find_sheet(self, chosen: str | None) -> tuple[Any, header.Header, list[merged_cells.MergedCell]]:
        found: list[tuple[Any, header.Header]] = []
        try:
            with self.path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            if chosen is not None and chosen not in book.sheet_names:
                raise InvalidInput(f'{self.name} has no sheet "{chosen}", only: {", ".join(book.sheet_names)}.')
            for name in [chosen] if chosen else book.sheet_names:
                sheet = merged_cells.load_sheet(book, name)
                top = islice(sheet.iter_rows(), header.SEARCHED_ROWS) if sheet.height else []
                found.append((sheet, header.find([list(map(_cell, row)) for row in top], self._wanted)))
            if not found:
                raise InvalidInput(f"{self.name} has no sheets.")
            found.sort(key=lambda pair: -pair[1].matches)
            spans = merged_cells.spans_of(self.path, found[0][0])
        except (CalamineError, ExpatError) as error:
            raise InvalidInput(f"{self.name} can't be read as a workbook ({error}): save it as .xlsx or CSV.") from None
        fitting = [sheet.name for sheet, top in found if top.matches == len(set(map(header.fold, self._wanted)))]
        if len(fitting) > 1:
            raise InvalidInput(
                f"{self.name}: the sheets {', '.join(fitting)} all fit the mapping: choose one with `sheet`."
            )
        return *found[0], spans

    def _sheet_blocks(self, sheet: Any) -> Iterator[RowBlock]:
        shape = {"line": pl.Int64} | dict.fromkeys(self._places, pl.String)
        numbered = islice(enumerate(sheet.iter_rows(), 1), self.header.row + 1, None)

        def frame(lines: Iterable[tuple[int, list[Any]]]) -> pl.DataFrame:
            cells = [(line, *(_cell(row[place]) for place in self._places.values())) for line, row in lines]
            return pl.DataFrame(cells, shape, orient="row")

        for batch in batched(merged_cells.filled(numbered, self._spans), _SHEET_ROWS):
            rows = frame((line, seen) for line, _, seen in batch)
            is_filled = any(seen is not stored for _, stored, seen in batch)
            # A subtotal is known by its own cells, without those of the group that it stands in.
            own = frame((line, stored) for line, stored, _ in batch) if is_filled else rows
            texts = own.select("line", text=pl.concat_str(pl.exclude("line"), separator="\t"))
            yield RowBlock(rows, texts, pl.DataFrame(schema=PROBLEM))

    def blocks(self) -> Iterator[RowBlock]:
        """The blocks as they are in the file. `sanitised` is the part of the work that runs in parallel."""
        found = self._delimited().blocks(self._places) if self._sheet is None else self._sheet_blocks(self._sheet)
        return map(self._without_footers, found)

    def _without_footers(self, block: RowBlock) -> RowBlock:
        """A row of totals, or a note below the table, would otherwise become an entity."""
        mark, text = re.escape(self.separator or "\t"), pl.col("text").str.strip_chars_end("\r\n")
        is_total = text.str.contains(_TOTAL) & text.str.contains(f"(^|{mark})({mark}|$)")
        is_note = ~text.str.contains(mark) & text.str.contains(r"\S \S+ \S|^[^\w\s]+$") & (len(self.header.cells) > 2)
        found = block.lines.filter(is_total | (is_note & (self.separator is not None)))
        if found.is_empty():
            return block
        refused = problems(found, pl.lit("this looks like a total or a note, and not like a record"), is_whole=True)
        return RowBlock(
            block.rows.join(found, on="line", how="anti", maintain_order="left"),
            block.lines,
            pl.concat([block.problems, refused]),
        )

    def sanitised(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Cells as followthemoney takes them, null if empty. Empty rows and repeats of the header are left out."""
        names = list(self._places)
        if rows.select(pl.max_horizontal(pl.col(names).str.len_bytes().max().fill_null(0))).item() > limits.VALUE_BYTES:
            raise InvalidInput(f"{self.name} has a cell above the limit of {limits.VALUE_BYTES // limits.MB} MB.")
        rows = rows.with_columns(cleaning.unless_plain(rows[name], sanitize_text) for name in names)
        titles = {name: sanitize_text(self.header.cells[place]) for name, place in self._places.items()}
        is_header = pl.all_horizontal(len(names) > 1, *(pl.col(name).eq_missing(titles[name]) for name in names))
        return rows.filter(pl.any_horizontal(pl.col(names).is_not_null()) & ~is_header)
