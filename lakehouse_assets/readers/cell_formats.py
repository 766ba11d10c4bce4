"""The number formats of the cells of an Excel sheet, which calamine does not give."""

import io
import posixpath
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import IO
from xml.parsers import expat

import xlrd
from lxml import etree

from lakehouse_assets.readers.number_formats import may_matter

Formats = dict[int, dict[int, str]]
"""By column from 0, and by line from 1, the format of each cell for which that may matter."""

# Those that files name by a number alone, and that may matter. The currency of some is the reader's own.
_BUILT_IN = {9: "0%", 10: "0.00%", 12: "# ?/?", 13: "# ??/??", 17: "mmm-yy"} | dict.fromkeys(
    [2, 4, 7, 8, 39, 40, 43, 44], "0.00"
)
_ROW, _CELLS, _SHEET, _FORMAT, _STYLE, _CELL_STYLES, _CELL_STYLES_END = 0, range(1, 12), 156, 44, 47, 617, 618


def _mattering(custom: dict[int, str], numbers: list[int]) -> dict[int, str]:
    """The format of each style, by its place in the list of styles."""
    codes = ((_BUILT_IN | custom).get(number, "") for number in numbers)
    return {style: code for style, code in enumerate(codes) if may_matter(code)}


@cache
def column_of(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1


def _of_xlsx_sheet(sheet: IO[bytes], styles: dict[int, str]) -> Formats:
    found: Formats = defaultdict(dict)
    codes, line, column = {str(style): code for style, code in styles.items()}, 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal line, column
        if tag == "c" or tag.endswith(":c"):
            column = column_of(attributes["r"].rstrip("0123456789")) if "r" in attributes else column + 1
            if code := codes.get(attributes.get("s", "0")):
                found[column][line] = code
        elif tag == "row" or tag.endswith(":row"):
            line, column = int(attributes.get("r", line + 1)), -1

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(sheet)
    return found


class Package:
    """The parts of an .xlsx or .xlsb file, whose names some writers give in another letter case."""

    def __init__(self, package: zipfile.ZipFile) -> None:
        self._package, self.names = package, {name.lower().replace("\\", "/"): name for name in package.namelist()}

    def open(self, name: str) -> IO[bytes]:
        return self._package.open(self.names[name.lower()]) if name.lower() in self.names else io.BytesIO(b"<none/>")

    def elements(self, name: str, path: str) -> list[dict[str, str]]:
        """The attributes of each, without their namespaces."""
        found = etree.parse(self.open(name)).iterfind(re.sub(r"\w+", r"{*}\g<0>", path))
        return [{key.rpartition("}")[2]: value for key, value in element.items()} for element in found]

    def sheet(self, book: str, id_: str) -> IO[bytes]:
        links = {it["Id"]: it["Target"] for it in self.elements(f"xl/_rels/{book}.rels", "Relationship")}
        return self.open(posixpath.normpath(posixpath.join("/xl", links[id_])).lstrip("/"))

    def xlsx_sheet(self, name: str) -> IO[bytes]:
        ids = {it["name"]: it["id"] for it in self.elements("xl/workbook.xml", "sheets/sheet")}
        return self.sheet("workbook.xml", ids[name])


def _of_xlsx(package: Package, name: str) -> Formats:
    custom = {int(it["numFmtId"]): it["formatCode"] for it in package.elements("xl/styles.xml", "numFmts/numFmt")}
    styles = _mattering(custom, [int(it.get("numFmtId", 0)) for it in package.elements("xl/styles.xml", "cellXfs/xf")])
    return _of_xlsx_sheet(package.xlsx_sheet(name), styles) if styles else {}


def _records(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Of an .xlsb part. Each starts with its kind and its size, in seven bits to a byte."""
    read: Callable[[int], bytes] = io.BytesIO(stream.read()).read

    def number(first: bytes) -> int:
        return first[0] if first[0] < 128 else first[0] - 128 + 128 * number(read(1))

    while first := read(1):
        yield number(first), read(number(read(1)))


def _texts(record: bytes, start: int) -> Iterator[str]:
    while start < len(record):
        end = start + 4 + 2 * struct.unpack_from("<I", record, start)[0]
        yield record[start + 4 : end].decode("utf-16-le", "replace")
        start = end


def _of_xlsb(package: Package, name: str) -> Formats:
    custom, numbers, is_of_cells = {}, [], False
    for kind, record in _records(package.open("xl/styles.bin")) if "xl/styles.bin" in package.names else []:
        is_of_cells = kind == _CELL_STYLES or (is_of_cells and kind != _CELL_STYLES_END)
        if kind == _FORMAT:
            custom[struct.unpack_from("<H", record)[0]] = next(_texts(record, 2))
        elif kind == _STYLE and is_of_cells:
            numbers.append(struct.unpack_from("<H", record, 2)[0])
    found: Formats = defaultdict(dict)
    if styles := _mattering(custom, numbers):
        sheets = ([*_texts(record, 8)] for kind, record in _records(package.open("xl/workbook.bin")) if kind == _SHEET)
        line, ids = 0, {texts[-1]: texts[0] for texts in sheets}
        for kind, record in _records(package.sheet("workbook.bin", ids[name])):
            if kind == _ROW:
                line = struct.unpack_from("<I", record)[0] + 1
            elif kind in _CELLS and (code := styles.get(int.from_bytes(record[4:7], "little"))):
                found[struct.unpack_from("<I", record)[0]][line] = code
    return found


def of_xls(path: Path, name: str) -> Formats:
    options = {"formatting_info": True, "on_demand": True, "ignore_workbook_corruption": True}
    with xlrd.open_workbook(path, logfile=io.StringIO(), **options) as book:
        custom = {number: it.format_str for number, it in book.format_map.items() if it.format_str and number > 49}
        styles = _mattering(custom, [style.format_key for style in book.xf_list])
        found: Formats = defaultdict(dict)
        for row in range((sheet := book.sheet_by_name(name)).nrows) if styles else []:
            for column in range(sheet.row_len(row)):
                if code := styles.get(sheet.cell_xf_index(row, column)):
                    found[column][row + 1] = code
    return found


def of_zipped(path: Path, sheet: str) -> Formats:
    with zipfile.ZipFile(path) as opened:
        package = Package(opened)
        return _of_xlsb(package, sheet) if "xl/workbook.bin" in package.names else _of_xlsx(package, sheet)
