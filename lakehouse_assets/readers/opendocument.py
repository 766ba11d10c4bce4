"""The merged cells and number formats of an OpenDocument sheet, which calamine does not give."""

import re
import zipfile
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from xml.parsers import expat

from lakehouse_assets.readers.cell_formats import Formats
from lakehouse_assets.readers.merged_cells import MergedCell

_SPACE = "urn:oasis:names:tc:opendocument:xmlns:{}:1.0 "
_TABLE, _OFFICE, _TEXT = map(_SPACE.format, ("table", "office", "text"))
_CELLS = (_TABLE + "table-cell", _TABLE + "covered-table-cell")
_GROUPED = re.compile(r"\D*[1-9]\d{0,2}([.,'’\s]\d{3})+\D*")
_DECIMAL = re.compile(r"(\D*)(\d+)(?:[.,](\d+))?(\D*)")


@lru_cache(maxsize=1000)
def _code(pattern: str) -> str:
    """Each digit has become a 0, and all else is to stand as it is."""
    return re.sub(r"[^0]", r"\\\g<0>", pattern)


def _format(attributes: dict[str, str], shown: str) -> str | None:
    """The file keeps the text that each cell shows, so its format is worked out from that."""
    kind, value = attributes.get(_OFFICE + "value-type"), attributes.get(_OFFICE + "value", "").lstrip("-")
    if kind == "date":
        parts, year = re.findall(r"\d+|[^\W\d]{3,}", shown), attributes.get(_OFFICE + "date-value", "")[:4]
        return {1: "yyyy", 2: "mm yyyy"}.get(len(parts)) if year in parts or year[2:] in parts[-1:] else None
    if not value or (shown := shown.lstrip("-−")) == value:
        return None
    decimal = _DECIMAL.fullmatch(shown)
    digits = "0" * len(decimal[2]) + ("." + "0" * len(decimal[3]) if decimal[3] else "") if decimal else "0"
    if kind == "percentage":
        return digits + "%"
    if value.isdigit() and re.sub(r"\D", "", shown).lstrip("0") == value.lstrip("0"):
        return None if _GROUPED.fullmatch(shown) or not value.strip("0") else _code(re.sub(r"\d", "0", shown))
    if decimal and float(f"{decimal[2]}.{decimal[3] or 0}") == float(value):
        return _code(decimal[1]) + digits + _code(decimal[4])
    return None


def spans_and_formats(path: Path, name: str) -> tuple[list[MergedCell], Formats]:
    spans: list[MergedCell] = []
    formats: Formats = defaultdict(dict)
    sheet, lines, columns = None, range(1, 1), range(0)
    cell: dict[str, str] = {}
    texts: list[str] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet, lines, columns, cell
        if tag == _TABLE + "table":
            sheet, lines = attributes.get(_TABLE + "name"), range(1, 1)
        elif tag == _TABLE + "table-row":
            lines = range(lines.stop, lines.stop + int(attributes.get(_TABLE + "number-rows-repeated", 1)))
            columns = range(0)
        elif tag in _CELLS:
            columns = range(columns.stop, columns.stop + int(attributes.get(_TABLE + "number-columns-repeated", 1)))
            cell = attributes
            if sheet == name and (rows := attributes.get(_TABLE + "number-rows-spanned")):
                spans.append(MergedCell(lines.start, lines.start + int(rows) - 1, columns.start))
        elif tag == _TEXT + "s":
            texts.append(" ")
        # A comment's paragraphs come before the cell's own.
        if tag in _CELLS or tag == _TEXT + "p":
            texts.clear()

    def end(tag: str) -> None:
        if tag in _CELLS and sheet == name and (code := _format(cell, "".join(texts).strip())):
            for column in columns:
                formats[column].update(dict.fromkeys(lines, code))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, texts.append
    with zipfile.ZipFile(path) as package, package.open("content.xml") as content:
        parser.ParseFile(content)
    return spans, formats
