"""What a mapping reads: a table, in blocks of sanitised cells."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from followthemoney.util import sanitize_text

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.readers import cleaning
from lakehouse_assets.readers.delimited import Delimited
from lakehouse_assets.readers.encodings import encoding_of_lines
from lakehouse_assets.readers.footers import Footers
from lakehouse_assets.readers.header import Header
from lakehouse_assets.readers.rows import PROBLEM, RowBlock
from lakehouse_assets.statements.text import patched

APART = "\x1f"
"""Stands between the values of a cell that has several, as a record of XML or JSON can."""
BLOCK_ROWS = 50_000
_POINT_ZERO = r"^(\+?[0-9]+)[.,]0$"
_FRACTION = r"(?:^|[^\w.,])[0-9]+[.,][0-9]*[1-9][0-9]*(?:$|[^\w.,])"


@dataclass(frozen=True)
class Reading:
    """What a query says about how its table is read."""

    sheet: str | None = None
    records: str | None = None
    encoding: str | None = None
    quotes: bool = True


class Table(ABC):
    separator: str | None = None
    encoding: str | None = None
    has_lists = False
    ends_open = False
    """Whether the last line has no line break. Like `cut_line`, it is known once all blocks are read."""
    cut_line: int | None = None
    """The last line, if it breaks off in the middle of a row."""

    def __init__(self, path: Path, name: str, wanted: Collection[str]) -> None:
        self.path, self.name = path, name
        self.names = {column: f"column {number}" for number, column in enumerate(wanted)}
        """What each column is called in the frames. polars would read some real names as patterns."""
        self._with_fractions: set[str] | None = None
        self._surveying = threading.Lock()

    @abstractmethod
    def blocks(self) -> Iterator[RowBlock]:
        """The blocks as they are in the file. `sanitised` is the part of the work that runs in parallel."""

    def cells(self, column: str, *, as_number: bool = False) -> pl.Expr:
        return pl.col(self.names[column])

    def without_point_zero(self, codes: pl.Series, columns: Collection[str]) -> pl.Series:
        """A data frame writes the code 101 as 101.0. But where its column has 1.5, the code 1.0 is just that."""
        if not codes.str.contains(_POINT_ZERO).any():
            return codes
        with self._surveying:
            if self._with_fractions is None:
                self._with_fractions = {
                    column
                    for block in self.blocks()
                    for column, name in self.names.items()
                    if block.rows[name].str.contains(_FRACTION).any()
                }
        return codes if self._with_fractions.intersection(columns) else codes.str.replace(_POINT_ZERO, "$1")

    def _places(self, header: Header) -> dict[str, int]:
        places = header.positions(self.names, self.name)
        for column in self.names:
            if column not in places:
                raise InvalidInput(f'{self.name}: the mapping reads column "{column}", but the header has: {header}.')
        return {self.names[column]: place for column, place in places.items()}

    def _block_of(self, rows: pl.DataFrame) -> RowBlock:
        """For rows that are no lines of text."""
        cells = [pl.col(name).fill_null("").str.replace_all(APART, "|") for name in self.names.values()]
        return RowBlock(
            rows, rows.select("line", text=pl.concat_str(cells, separator="\t")), pl.DataFrame(schema=PROBLEM)
        )

    def _sanitised(self, cells: pl.Series) -> pl.Series:
        if not self.has_lists or not len(places := cells.str.contains(APART).arg_true()):
            return cleaning.unless_plain(cells, sanitize_text)
        values = pl.DataFrame({"place": places, "value": cells.gather(places).str.split(APART)}).explode("value")
        values = values.with_columns(cleaning.unless_plain(values["value"], sanitize_text))
        joined = values.group_by("place", maintain_order=True).agg(
            pl.col("value").drop_nulls().unique(maintain_order=True).str.join(APART)
        )
        others = cleaning.unless_plain(cells.set(cells.str.contains(APART), None), sanitize_text)
        return patched(others, joined["place"], joined["value"]).replace("", None)

    def sanitised(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Cells as followthemoney takes them, null if empty. Empty rows are left out."""
        names = list(self.names.values())
        if rows.select(pl.max_horizontal(pl.col(names).str.len_bytes().max().fill_null(0))).item() > limits.VALUE_BYTES:
            raise InvalidInput(f"{self.name} has a cell above the limit of {limits.VALUE_BYTES // limits.MB} MB.")
        rows = rows.with_columns(self._sanitised(rows[name]) for name in names)
        return rows.filter(pl.any_horizontal(pl.col(names).is_not_null()))


class Grid(Table):
    """A table that was laid out for people, with titles, totals and notes around its rows."""

    header: Header

    @abstractmethod
    def _read(self, places: dict[str, int], *, as_stored: bool = False) -> Iterator[RowBlock]: ...

    def _take_header(self, header: Header) -> None:
        self.header, self._wanted, width = header, self._places(header), len(header.cells)
        every = {str(place): place for place in range(width)}
        self._footers = Footers(self.separator or "\t", width, lambda: self._read(every, as_stored=True))

    def blocks(self) -> Iterator[RowBlock]:
        return map(self._footers.without, self._read(self._wanted))

    def sanitised(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Repeats of the header are left out too."""
        titles = [pl.col(name).eq_missing(sanitize_text(self.header.cells[at])) for name, at in self._wanted.items()]
        return super().sanitised(rows).filter(~pl.all_horizontal(len(titles) > 1, *titles))


class TextTable(Grid):
    def __init__(self, path: Path, name: str, wanted: Collection[str], reading: Reading) -> None:
        super().__init__(path, name, wanted)
        self.encoding = encoding_of_lines(streams.of_file(path, name), reading.encoding)
        self._quotes = reading.quotes
        self.separator = (delimited := self._open()).separator
        self._take_header(delimited.header)

    def _content(self) -> Iterator[bytes]:
        block = b"\n"
        for block in filter(
            None, streams.as_utf8(streams.of_file(self.path, self.name), str(self.encoding), self.name)
        ):
            yield block
        self.ends_open = not block.endswith((b"\n", b"\r", b"\x1a"))

    def _open(self) -> Delimited:
        return Delimited(self._content(), self.name, self.names, quotes=self._quotes)

    def _read(self, places: dict[str, int], *, as_stored: bool = False) -> Iterator[RowBlock]:
        return self._open().blocks(places)

    def blocks(self) -> Iterator[RowBlock]:
        delimited, last = self._open(), None
        for block in map(self._footers.without, delimited.blocks(self._wanted)):
            if len(block.lines):
                last = line if (line := block.lines.select(pl.max("line")).item()) in block.rows["line"] else None
            yield block
        # Some programs leave out the empty cells at the end of every row.
        self.cut_line = last if self.ends_open and list(delimited.short_lines) == [last] else None


class ParquetTable(Table):
    def blocks(self) -> Iterator[RowBlock]:
        try:
            titles = (file := pq.ParquetFile(self.path)).schema_arrow.names
            columns = {name: titles[place] for name, place in self._places(Header(titles, 0, 0)).items()}
            batches = file.iter_batches(BLOCK_ROWS, columns=sorted(set(columns.values())))
            frames = (pl.DataFrame({name: it[title] for name, title in columns.items()}) for it in batches)
            yield from map(self._block_of, streams.numbered(frame.cast(pl.String) for frame in frames))
        except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise InvalidInput(f"{self.name} is not a whole parquet file with plain columns: {cause}.") from None
