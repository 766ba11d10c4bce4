"""Rows of totals, and notes below a table, which would otherwise become entities."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lakehouse_assets.readers.rows import RowBlock, problems

_WORD = r"(?:grand |sub-?|zwischen|gesamt|end)?(?:tota(?:al|l[es]?|ux)|summe|sum|suma|(?:ins)?gesamt|razem|итого|всего)"
_LABEL = re.compile(rf"(?i)\b{_WORD}\b")
_LABEL_ALONE = re.compile(rf"(?i)[\W\d]*{_WORD}[\W\d]*")
# Only these can also be what a firm is called.
_NAME = re.compile(r"(?i)(total[es]?|totaal|suma?)[ \d]*")
_TEXT = re.compile(r"[^\W\d]{4}")
_NOTE = r"(?i)(?:sources?|notes?|quellen?|stand|источник)\s*:|[*©]+ "
_EARLIER_TOTALS = 200


def _numbers(rows: pl.DataFrame) -> Any:
    """Each column twice: with a decimal point, and with a decimal comma."""
    cells = pl.exclude("line").str.replace(r"^\(", "-").str.replace_all(r"[^0-9.,-]", "")
    readings = cells.str.replace_all(",", ""), cells.str.replace_all(r"\.", "").str.replace(",", ".")
    return np.hstack([rows.select(reading.cast(pl.Float64, strict=False)).to_numpy() for reading in readings])


class Footers:
    def __init__(self, separator: str, width: int, whole_rows: Callable[[], Iterable[RowBlock]]) -> None:
        """`whole_rows` reads the table again with all its columns, which is asked for only if a row may be a total."""
        self._separator, self._width, self._whole_rows = separator, width, whole_rows
        self._mark = f"\\x{ord(separator):02x}"
        self._is_blank = ~pl.col("text").str.contains(rf'[^\s"{self._mark}]')

    def _notes(self, lines: pl.DataFrame) -> pl.Series:
        text, mark = pl.col("text").str.strip_chars_end("\r\n"), self._mark
        is_note = text.str.contains(rf'^(?:"(?:{_NOTE})[^"]*"|(?:{_NOTE})[^{mark}]*){mark}*$')
        is_note |= ~text.str.contains(mark) & text.str.contains(r"\S \S+ \S|^[^\w\s]+$")
        return lines.filter(is_note & (self._width > 2))["line"]

    def _data(self, lines: pl.DataFrame) -> pl.DataFrame:
        return lines.filter(~self._is_blank & ~pl.col("line").is_in(self._notes(lines).implode()))

    def _suspects(self, lines: pl.DataFrame, last: int | None) -> Iterator[tuple[int, int, list[str]]]:
        """The line, label's place and cells of each row that has no other word, or is the last and has none at all."""
        near = lines.filter(pl.col("text").str.contains(f"(?i){_WORD}") | pl.col("line").eq_missing(last))
        for line, text in near.sort("line").select("line", "text").iter_rows() if self._width > 1 else []:
            cells = next(csv.reader([re.sub(r"[\r\n]", " ", text[:10_000])], delimiter=self._separator))
            cells = [cell.strip() for cell in cells]
            words = [place for place, cell in enumerate(cells) if _TEXT.search(cell) or _LABEL.search(cell)]
            if len(words) == 1 and _LABEL.search(cells[words[0]]):
                yield line, words[0], cells
            elif not words and line == last and any(cells) and not cells[0]:
                yield line, 0, cells

    @cached_property
    def _totals(self) -> set[int]:
        """A row is a total if one of its numbers is the sum of its column, from the top or since an earlier total."""
        totals, at_the_end, last = set[int](), set[int](), None
        # The sums and then the counts of the numbers so far, totals aside.
        reached = np.zeros((2, 2 * self._width))
        starts = deque([reached.copy()], _EARLIER_TOTALS)
        for block in self._whole_rows():
            numbers, done = _numbers(block.rows), 0
            is_number = np.isfinite(numbers)
            steps = np.stack([np.where(is_number, numbers, 0), is_number], axis=1)
            if len(data := self._data(block.lines)):
                last = int(data.select(pl.max("line")).item())
            for line, place, cells in self._suspects(data.join(block.rows, on="line", how="semi"), last):
                row, label = block.rows["line"].search_sorted(line), cells[place]
                reached, done = reached + steps[done:row].sum(axis=0), row
                sums, counts = (reached - np.stack([np.zeros_like(reached), *starts])).transpose(1, 0, 2)
                own = np.where(np.tile(np.arange(self._width) > place, 2), numbers[row], np.nan)
                # Cells that were rounded to cents don't add up to the cent.
                slack = np.where(own % 1 > 0, 0.005 * counts, 0) + 1e-9 * abs(own)
                is_alone = bool(_LABEL_ALONE.fullmatch(label))
                adds_up = ((abs(sums - own) <= slack) & (counts >= (1 if is_alone else 2))).any()
                is_bare = is_alone and not any(cell for number, cell in enumerate(cells) if number != place)
                if label and (adds_up or (is_alone and not _NAME.fullmatch(label)) or (is_bare and place)):
                    totals.add(line)
                    starts.append(reached)
                    done += 1
                elif adds_up or is_bare:
                    at_the_end.add(line)
            reached = reached + steps[done:].sum(axis=0)
        return totals | at_the_end.intersection([last])

    def without(self, block: RowBlock) -> RowBlock:
        lines = self._notes(block.lines).to_list()
        last = self._data(block.lines.top_k(100, by="line")).select(pl.max("line")).item()
        lines += [line for line, *_ in self._suspects(block.lines, last) if line in self._totals]
        if not lines:
            return block
        is_footer = pl.col("line").is_in(lines)
        reason = pl.lit("this looks like a total or a note, and not like a record")
        refused = problems(block.lines.filter(is_footer), reason, is_whole=False)
        return RowBlock(block.rows.filter(~is_footer), block.lines, pl.concat([block.problems, refused]))
