"""Opening a file as a table, by its content and not its name."""

import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.readers.json_records import JsonRecords
from lakehouse_assets.readers.tables import ParquetTable, Reading, Table, TextTable
from lakehouse_assets.readers.workbooks import Sheet
from lakehouse_assets.readers.xml_records import XmlRecords

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DATABASE = b"SQLite format 3\0"
_PAGE = re.compile(r"(?is)(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)*+<(?:!doctype html|html|head|body|h1|br|meta|script)\b")
_KINDS = {"XML": re.compile(r"<(?:[?!]|[\w:.-]+[^<>]*>\s*<)"), "JSON": re.compile(r'\{\s*["}]|\[\s*(?:[\[{"]|\]\s*$)')}


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def is_database(path: Path) -> bool:
    return _head(path) == _DATABASE


def _start(path: Path, name: str) -> str:
    head = next(streams.of_file(path, name), b"")[: 1 << 16]
    return head.decode(json.detect_encoding(head), "replace").lstrip()


def refuse_page(path: Path, name: str) -> None:
    """Servers often send their error or login page with status 200."""
    if _PAGE.match(start := _start(path, name)):
        title = re.search(r"(?is)<(?:title|h1)[^>]*>([^<]+)", start)
        called = f' ("{" ".join(title[1].split())[:100]}")' if title else ""
        raise InvalidInput(f"{name} is a web page in HTML{called}, and not data: it may be an error or login page.")


def _members(package: zipfile.ZipFile, name: str, pattern: str | None) -> list[zipfile.ZipInfo]:
    members = [it for it in package.infolist() if not re.search(r"(^|/)(\.|__MACOSX|$)", it.filename)]
    if len(members) > limits.PACKAGE_MEMBERS or sum(it.file_size for it in members) > limits.DOWNLOAD_BYTES:
        raise InvalidInput(f"{name} unpacks to more than the limit of {limits.DOWNLOAD_BYTES // limits.MB:,} MB.")
    chosen = [it for it in members if fnmatch(it.filename, pattern or "*") or fnmatch(it.filename, f"*/{pattern}")]
    if not chosen:
        found = ", ".join(it.filename for it in members[:20]) or "nothing"
        raise InvalidInput(f"{name} has no member {pattern or 'to read'}: it has {found}.")
    return chosen


def _content(package: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Iterator[bytes]:
    try:
        with package.open(member) as stream:
            yield from iter(lambda: stream.read(limits.MB), b"")
    except (zipfile.BadZipFile, RuntimeError, EOFError, OSError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise InvalidInput(f"{name}: {member.filename} can't be unpacked ({error}): get a whole copy.") from None


def unpacked(path: Path, name: str, pattern: str | None = None) -> Iterator[tuple[Path, str]]:
    """The members of a zip file in turn, or else the file itself. Readers that must seek get it decompressed."""
    with Scratch() as scratch:
        if streams.is_compressed(_head(path)) and next(streams.of_file(path, name), b"").startswith(
            (_ZIP, _OLE, b"PAR1")
        ):
            with (whole := scratch.file()).open("wb") as copy:
                copy.writelines(streams.of_file(path, name))
            path = whole
        if not _head(path).startswith(_ZIP):
            yield path, name
            return
        try:
            package = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise InvalidInput(
                f"{name} is a workbook or zip file that is cut short or damaged: get a whole copy."
            ) from None
        with package:
            if any(
                re.match(r"(?i)xl[/\\]workbook\.|\[content_types\]\.xml$|mimetype$", it) for it in package.namelist()
            ):
                yield path, name
                return
            for member in _members(package, name, pattern):
                with (inner := scratch.file()).open("wb") as copy:
                    copy.writelines(_content(package, member, name))
                yield inner, f"{name}/{member.filename}"
                inner.unlink()


def open_table(
    path: Path, name: str, wanted: Collection[str], reading: Reading = Reading(), optional: Collection[str] = ()
) -> Table:
    head = _head(path)
    if head.startswith((_ZIP, _OLE)):
        return Sheet(path, name, wanted, reading.sheet)
    if head.startswith(b"PAR1"):
        return ParquetTable(path, name, wanted)
    if head.startswith((_DATABASE, b"%PDF")):
        kind = "a database: give the query its `table`" if head == _DATABASE else "a PDF: use `lakehouse add`"
        raise InvalidInput(f"{name} is no table, but {kind}.")
    refuse_page(path, name)
    start = _start(path, name)
    kind = next((kind for kind, pattern in _KINDS.items() if pattern.match(start)), "")
    if reading.records is not None:
        if not start.startswith(("<", "{", "[")):
            raise InvalidInput(
                f"{name} is neither JSON nor XML, which `records` is for: it starts with {start[:60]!r}."
            )
        return (XmlRecords if start[0] == "<" else JsonRecords)(path, name, wanted, reading.records, optional)
    if kind:
        example = "//person" if kind == "XML" else "results, or $ for the top level"
        entities = ", or use `lakehouse import` if it holds entities" if kind == "JSON" else ""
        raise InvalidInput(
            f"{name} is {kind}, and no table: say where its rows are with `records`, such as {example}{entities}."
        )
    return TextTable(path, name, wanted, reading)
