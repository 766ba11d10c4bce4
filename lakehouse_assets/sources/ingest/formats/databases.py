"""dBase, Access and SQLite files as tables."""

import csv
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import dbfread

from lakehouse_assets.readers.encodings import encoding_of
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.formats import tables
from lakehouse_assets.sources.ingest.reading import Reading, output

_MDB_TOOLS = "MDB Tools"
_MEMO_TYPES = set("MGP")
_SMALL_BLOB_BYTES = 1024
"""Up to here it is no file, but may be a serialised message."""
_RUN_OF_TEXT = re.compile(r"[^\x00-\x1f\x7f\ufffd]{6,}")


class _AsWritten(dbfread.FieldParser):  # type: ignore[misc]
    """A number or date that does not parse is still text."""

    def parse(self, field: Any, data: bytes) -> Any:
        try:
            return data.strip(b" \0") if field.type in "CVNF" else super().parse(field, data)
        except (ValueError, AttributeError):
            return data.strip(b" \0")

    def field_type_supported(self, _: str) -> bool:
        return True


def _dbase(reading: Reading) -> None:
    content = reading.content
    options = {"ignorecase": False, "ignore_missing_memofile": True, "char_decode_errors": "replace"}
    table = dbfread.DBF(str(reading.path), parserclass=_AsWritten, recfactory=list, **options)
    # Many files declare no code page, or Windows' western one whatever they hold.
    encoding = table.encoding
    if table.header.language_driver in (0, 0x03, 0x57):
        with reading.path.open("rb") as stream:
            stream.seek(table.header.headerlen)
            encoding = encoding_of(b" ".join(stream.read(1 << 22).replace(b"\0", b" ").split())) or "cp1252"

    def cell(value: Any) -> str:
        return value.decode(encoding, "replace") if isinstance(value, bytes) else "" if value is None else str(value)

    def rows() -> Iterator[list[str]]:
        yield list(table.field_names)
        yield from ([cell(value) for _, value in record] for record in table.records)

    lines: list[str] = []
    content.table = reading.write(tables.as_csv(tables.noting(rows(), lines)))
    content.add(rowCount=len(lines))
    deleted = ["\t".join(cell(value) for _, value in record) for record in table.deleted]
    content.pages = ["\n".join([*lines, *deleted])]
    if reading.path.stat().st_size < table.header.headerlen + table.header.numrecords * table.header.recordlen:
        content.lose("The file is cut short, so its last records are missing.")
    if memos := [field.name for field in table.fields if field.type in _MEMO_TYPES]:
        content.lose(
            f"The memo fields {', '.join(memos)} are kept in another file, which is read as a document of its own."
        )


def _access_rows(reading: Reading, name: str) -> Iterator[list[str]]:
    options = ["--bin=strip", "--date-format=%Y-%m-%d", "--datetime-format=%Y-%m-%d %H:%M:%S"]
    exported = reading.write(output(_MDB_TOOLS, "mdb-export", *options, "--", reading.path, name)).path
    with exported.open(encoding="utf-8", errors="replace", newline="") as text:
        yield from csv.reader(text)


def _access(reading: Reading) -> None:
    content, listed = reading.content, b"".join(output(_MDB_TOOLS, "mdb-tables", "-1", reading.path))
    for name in filter(None, listed.decode(errors="replace").split("\n")):
        content.pages.append(tables.add_sheet(reading, name, _access_rows(reading, name)))
    schema = b"".join(output(_MDB_TOOLS, "mdb-schema", reading.path)).decode(errors="replace")
    for line in (line for line in schema.splitlines() if line.strip(", ").endswith("\tOLE")):
        content.lose(f"The embedded objects in the column {line.split(chr(9))[1].strip('[]')} were not unpacked.")


def _sqlite_rows(reading: Reading, database: sqlite3.Connection, name: str) -> Iterator[list[str]]:
    def cell(value: Any, column: str, number: int) -> str:
        if isinstance(value, bytes) and value:
            with suppress(UnicodeError):
                return value.decode()
            if len(value) > _SMALL_BLOB_BYTES:
                reading.add_member(f"{name}/{column}-{number}", value)
                return ""
            return " ".join(_RUN_OF_TEXT.findall(value.decode(errors="replace")))
        return "" if value in (None, b"") else str(value)

    found = database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
    yield (columns := [column[0] for column in found.description])
    yield from ([cell(*pair, number) for pair in zip(row, columns, strict=True)] for number, row in enumerate(found, 1))


def _sqlite(reading: Reading) -> None:
    with closing(sqlite3.connect(f"{reading.path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        database.text_factory = lambda data: data.decode(errors="replace")
        database.execute("PRAGMA trusted_schema = OFF")
        # A virtual table has no root page, and keeps its text in ordinary ones.
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
        for (name,) in names:
            reading.content.pages.append(tables.add_sheet(reading, name, _sqlite_rows(reading, database, name)))


def read(reading: Reading) -> None:
    {kinds.DBF: _dbase, kinds.ACCESS: _access, kinds.SQLITE: _sqlite}[reading.content.mime_type](reading)
