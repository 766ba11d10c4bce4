"""CSV and its kin, read in blocks with the number and text of every line.

polars parses each line that is one well-formed record. The rest (cells with line breaks, stray
quotes, too few or too many cells) go through Python's `csv`, as they would in followthemoney.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.readers import header
from lakehouse_assets.readers.rows import PROBLEM, RowBlock

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
_WIDEST_PATTERN = 200

csv.field_size_limit(limits.VALUE_BYTES)


def _shape(cell: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cell.strip()))


def _records(text: str, separator: str, read: Callable[..., Any]) -> Iterator[tuple[int, list[str]]]:
    reader = read(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in islice(reader, header.SEARCHED_ROWS):
            yield reader.line_num, cells


class Delimited:
    def __init__(
        self, content: Iterator[bytes], name: str, wanted: Collection[str], *, exact: bool = False, quotes: bool = True
    ) -> None:
        """With `exact`, spaces in cells count, and a row with too few cells is refused, since it may be cut short."""
        self.name, self._exact, self._quotes = name, exact, quotes
        self._reader = partial(csv.reader, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE)
        self.short_lines: deque[int] = deque(maxlen=2)
        """The last rows that were read with too few cells."""
        head, self._content = streams.peek(content)
        text = head[:_HEAD_BYTES].decode(errors="replace")
        self._ending = b"\r" if "\r" in text and text.count("\r") > 2 * text.count("\n") else b"\n"
        readings = {separator: list(_records(text, separator, self._reader)) for separator in _SEPARATORS}
        found = {key: header.find([cells for _, cells in rows], wanted) for key, rows in readings.items()}
        self.separator = max(found, key=lambda separator: found[separator].merit)
        self.header = found[self.separator]
        last_line = readings[self.separator][self.header.row][0] if readings[self.separator] else 0
        top = list(islice(io.StringIO(text, newline=""), last_line))
        self._header_lines = "".join(top).count(self._ending.decode()) or 1
        self._is_padded = bool(top) and top[-1].count(f"{self.separator} ") >= len(self.header.cells) - 1
        self._trims = self._is_padded or not exact

    def without_header(self, columns: Sequence[str]) -> None:
        self._is_padded = self._trims = False
        self.header, self.separator, self._header_lines = header.Header(columns, 0, len(columns)), ",", 0

    def blocks(self, columns: dict[str, int]) -> Iterator[RowBlock]:
        carried = None
        for number, block in streams.whole_lines(self._content, self.name, self._ending):
            lines = streams.split(number, block, self._ending).filter(pl.col("line") > self._header_lines)
            if not lines["is_text"].all():
                line = lines.filter(~pl.col("is_text"))["line"][0]
                raise InvalidInput(
                    f"{self.name}, line {line} is not UTF-8, unlike the lines before it: save it as UTF-8."
                )
            result, carried = self._block(lines if carried is None else pl.concat([carried, lines]), columns)
            yield result
            if carried["text"].str.len_bytes().sum() > limits.LINE_BYTES:
                break
        if carried is not None and len(carried):
            raise InvalidInput(
                f"{self.name}, line {carried['line'][0]}: a quote is never closed, so the file may be cut short: "
                f"get a whole copy, or close or double it{self._or_without_quotes}."
            )

    @property
    def _or_without_quotes(self) -> str:
        return "" if self._exact else ", or give the query `quotes: false` if quotes are plain text in this table"

    def _are_rows(self, texts: list[str]) -> bool:
        """Whether the lines of one record are whole rows each, if their quotes are taken for plain text."""
        rows = [text.split(self.separator) for text in texts if text.strip()]
        if self._exact or len(self.header.cells) < 2 or any(len(row) != len(self.header.cells) for row in rows):
            return False
        # An address on two lines may well have as many commas, but its second line doesn't start like a row.
        starts = {_shape(row[0]) for row in rows}
        return self.separator != "," or (len(starts) == 1 and "0" in starts.pop())

    def _is_regular(self, text: pl.Series) -> pl.Series:
        width, separator = len(self.header.cells), f"\\x{ord(self.separator):02x}"
        if not 1 < width <= _WIDEST_PATTERN or (self._exact and self._is_padded):
            return pl.repeat(False, len(text), eager=True)
        cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{separator}]*)' if self._quotes else rf"[^\r\n{separator}]*"
        return text.str.contains(rf"^{cell}(?:{separator}{cell}){{{width - 1}}}\r?\n?$")

    def _block(self, lines: pl.DataFrame, columns: dict[str, int]) -> tuple[RowBlock, pl.DataFrame]:
        is_regular = self._is_regular(lines["text"])
        width = len(self.header.cells)
        rows, texts, problems = [], [], []
        used: list[int] = []
        end = len(lines)
        for start, after, cells in self._irregular(lines, (~is_regular).arg_true()):
            used += range(start, after)
            if cells is None:
                end = start
                break
            number = lines["line"][start]
            texts.append((number, "".join(lines["text"][start:after])))
            if any(cell.strip() for cell in cells[width:]) or (self._exact and any(cells) and len(cells) < width):
                problems.append((number, f"the row has {len(cells)} cells, but the header has {width}", True))
            else:
                self.short_lines += [number] if any(cells) and len(cells) < width else []
                rows.append((number, *(cells[place] if place < len(cells) else "" for place in columns.values())))
        regular = lines.filter(is_regular.scatter(pl.Series(used, dtype=pl.UInt32), False)).select("line", "text")
        shape = {"line": pl.Int64} | dict.fromkeys(columns, pl.String)
        found = self._parse(regular, columns) if len(regular) else pl.DataFrame(schema=shape)
        if rows:
            found = pl.concat([found, pl.DataFrame(rows, shape, orient="row")]).sort("line")
        all_texts = pl.concat([regular, pl.DataFrame(texts, regular.schema, orient="row")])
        return RowBlock(found, all_texts, pl.DataFrame(problems, PROBLEM, orient="row")), lines[end:]

    def _parse(self, lines: pl.DataFrame, columns: dict[str, int]) -> pl.DataFrame:
        ended = pl.col("text").str.strip_chars_end("\r\n").str.join("\n").cast(pl.Binary)
        # The first line keeps polars from taking the data for a byte order mark or a compressed file.
        shape = dict.fromkeys(map(str, range(len(self.header.cells))), pl.String)
        data = self.separator.join(shape).encode() + b"\n" + lines.select(ended).item() + b"\n"
        places, quote = sorted({0, *columns.values()}), '"' if self._quotes else None
        cells = pl.read_csv(data, separator=self.separator, quote_char=quote, infer_schema=False, columns=places)
        return cells.select(
            lines["line"], **{name: pl.col(str(place)).fill_null("") for name, place in columns.items()}
        )

    def _irregular(self, lines: pl.DataFrame, starts: pl.Series) -> Iterator[tuple[int, int, list[str] | None]]:
        """The span and cells of each record that starts at an irregular line. No cells: it isn't over yet."""
        texts: list[str] = lines["text"].to_list() if len(starts) else []
        records = partial(self._reader, delimiter=self.separator, skipinitialspace=self._trims)
        after = 0
        for start in starts:
            if start < after:
                continue
            rest = (texts[place] if place < len(texts) else "\n" for place in range(start, len(texts) + 1))
            reader = records(rest)
            try:
                cells = next(reader)
                after = start + reader.line_num
                if reader.line_num > 1 and after <= len(texts):
                    # Two stray quotes would swallow the rows between them.
                    list(records(texts[start:after], strict=True))
                    if self._are_rows(texts[start:after]):
                        raise csv.Error(f"a quote would join the {after - start} rows from here on into one")
            except csv.Error as error:
                cause = "a quote is not closed where its cell ends" if "expected" in str(error) else str(error)
                cause = re.sub(r" - .*", "", cause)
                place = f"{self.name}, line {lines['line'][start]}"
                raise InvalidInput(f"{place}: {cause}: mend that line{self._or_without_quotes}.") from None
            yield start, min(after, len(texts)), cells if after <= len(texts) else None
