"""CSV and its kin, read in blocks with the number and text of every line.

polars parses each line that is one well-formed record. The rest (cells with line breaks, stray
quotes, too few or too many cells) go through Python's `csv`, as they would in followthemoney.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import chardet
import polars as pl

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.readers import header
from lakehouse_assets.readers.rows import PROBLEM

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "cp1250"]
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
_WIDEST_PATTERN = 200

csv.field_size_limit(limits.VALUE_BYTES)


@dataclass
class RowBlock:
    rows: pl.DataFrame
    """`line`, and the columns that were asked for."""
    lines: pl.DataFrame
    problems: pl.DataFrame


def encoding_of(content: Iterable[bytes]) -> str:
    """Judged from the first line on that says anything about it."""
    for block in content:
        if (not block.isascii() or b"\0" in block) and (found := re.search(rb"[\x00\x80-\xff]", block)):
            sample = block[block.rfind(b"\n", 0, found.start()) + 1 :]
            return chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"] or "utf-8"
    return "utf-8"


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in islice(reader, header.SEARCHED_ROWS):
            yield reader.line_num, cells


class Delimited:
    def __init__(self, content: Iterator[bytes], name: str, wanted: Collection[str], *, exact: bool = False) -> None:
        """With `exact`, spaces in cells count, and a row with too few cells is refused, since it may be cut short."""
        self.name, self._exact = name, exact
        head, self._content = streams.peek(content)
        text = head[:_HEAD_BYTES].decode(errors="replace")
        self._ending = b"\r" if "\r" in text and text.count("\r") > 2 * text.count("\n") else b"\n"
        readings = {separator: list(_records(text, separator)) for separator in _SEPARATORS}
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
            raise InvalidInput(f"{self.name}, line {carried['line'][0]}: a quote is never closed: close or double it.")

    def _is_regular(self, text: pl.Series) -> pl.Series:
        width, separator = len(self.header.cells), f"\\x{ord(self.separator):02x}"
        if not 1 < width <= _WIDEST_PATTERN or (self._exact and self._is_padded):
            return pl.repeat(False, len(text), eager=True)
        cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{separator}]*)'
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
        cells = pl.read_csv(data, separator=self.separator, infer_schema=False, columns=sorted({0, *columns.values()}))
        return cells.select(
            lines["line"], **{name: pl.col(str(place)).fill_null("") for name, place in columns.items()}
        )

    def _irregular(self, lines: pl.DataFrame, starts: pl.Series) -> Iterator[tuple[int, int, list[str] | None]]:
        """The span and cells of each record that starts at an irregular line. No cells: it isn't over yet."""
        texts: list[str] = lines["text"].to_list() if len(starts) else []
        records = partial(csv.reader, delimiter=self.separator, skipinitialspace=self._trims)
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
            except csv.Error as error:
                cause = "a quote is not closed where its cell ends" if "expected" in str(error) else str(error)
                cause = re.sub(r" - .*", "", cause)
                raise InvalidInput(f"{self.name}, line {lines['line'][start]}: {cause}: mend that line.") from None
            yield start, min(after, len(texts)), cells if after <= len(texts) else None
