"""Statements about documents, their pages, their folders, and the people and events that they describe."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

import polars as pl
from followthemoney import model

from lakehouse_assets import limits
from lakehouse_assets.lake import names
from lakehouse_assets.lake.archive import File
from lakehouse_assets.readers import cleaning, dates
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Party
from lakehouse_assets.statements import schema
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.ontology import ID
from lakehouse_assets.statements.spool import Spool

INSIDE = "//"
"""Parts a package's path from the path of a member. No other path holds it."""

_COLUMNS = schema.REQUIRED | {"source": pl.String, "original_value": pl.String}
_AS_THEY_ARE = {"string", "text", "html", "json", "number", "name", "address"}
_ROW_BYTES = 150
_ROWS_AS_OBJECTS = 50_000
Values = list[tuple[str, str | None]]


def pieces(text: str) -> Iterator[str]:
    """Text in values that are short enough, cut between words where it has any."""
    if len(text) * 4 <= limits.VALUE_BYTES:
        yield text
        return
    data, start = text.encode(), 0
    while start < len(data):
        end = start + limits.VALUE_BYTES
        if end < len(data):
            middle = (start + end) // 2
            end = max(data.rfind(b"\n", middle, end), 0) or max(data.rfind(b" ", middle, end), 0) or end
            while data[end] & 0xC0 == 0x80:  # inside a character
                end -= 1
        yield data[start:end].decode().strip()
        start = end


def address_id(address: str) -> str:
    return "address-" + hashlib.sha1(address.lower().encode()).hexdigest()


def folders(package: str | None, path: str) -> Iterator[tuple[str, str]]:
    """The id and name of each folder on the way to a path in a package, or among the added files."""
    parent = package
    for name in filter(None, path.split("/")):
        parent = "folder-" + hashlib.sha1(f"{parent or ''}/{name}".encode()).hexdigest()
        yield parent, name


def _cleaned(kind: str, properties: dict[str, list[str]]) -> Values:
    found: Values = []
    for name, values in properties.items():
        if prop := model[kind].get(name):
            type_name = prop.type.name
            clean = dates.clean if type_name == "date" else lambda value: cleaning.clean(type_name, value)  # noqa: B023
            found += [(name, next(pieces(it)) if type_name in _AS_THEY_ARE else clean(it)) for it in values if it]
    return found


class Chunk:
    """The statements of one commit. Each document is a source, and so is each folder."""

    def __init__(self) -> None:
        self.sources: set[str] = set()
        self.size = 0
        self._spool = Spool()
        self._rows: list[tuple[str, str, str, str, str, str | None]] = []
        self._folders: dict[tuple[str | None, str], str | None] = {}

    def _entity(self, id_: str, kind: str, source: str, values: Values, parties: Iterable[Party] = ()) -> None:
        """A reference to an address keeps the words that it stood in, of which the stage `linked` makes a person."""
        rows = [(id_, prop, kind, value, source, None) for prop, value in [(ID, id_), *values] if value]
        self._rows += rows
        self._rows += [(id_, it.prop, kind, address_id(it.address), source, str(it)) for it in dict.fromkeys(parties)]
        self.size += sum(len(row[3]) for row in rows) + _ROW_BYTES * len(rows)
        self.sources.add(source)
        if len(self._rows) >= _ROWS_AS_OBJECTS:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._spool.add(pl.DataFrame(dict(zip(_COLUMNS, zip(*self._rows, strict=True), strict=True)), _COLUMNS))
            self._rows = []

    def _folder(self, package: str | None, path: str) -> str | None:
        if (package, path) not in self._folders:
            parent = package
            for id_, name in folders(package, path):
                if id_ not in self.sources:
                    self._entity(id_, "Folder", id_, [("fileName", name), ("parent", parent)])
                parent = id_
            self._folders[package, path] = parent
        return self._folders[package, path]

    def add(self, file: File, content: Content, agent: str | None) -> None:
        path = file.path.encode(errors="replace").decode()
        folder, _, name = (path.rpartition(INSIDE)[2] if file.parent else path).rpartition("/")
        kind, is_sheet = kinds.schema_of(content.mime_type), content.mime_type == kinds.SHEET
        values: Values = [
            ("contentHash", file.checksum),
            ("fileName", name),
            ("fileSize", str(file.size)),
            ("mimeType", kinds.CSV if is_sheet else content.mime_type.lower()),
            ("title", PurePosixPath(name).stem if is_sheet else None),
            ("date", next(filter(None, map(dates.clean, content.dates)), None)),
            ("parent", self._folder(file.parent, folder)),
            ("processingStatus", content.status),
            ("processingError", content.error),
            ("processingAgent", agent),
            *_cleaned(kind, content.properties),
            *(("bodyText", piece) for piece in pieces(content.text)),
        ]
        if kind == "Table" and "rowCount" in content.properties:
            values.append(("csvHash", (content.table or file).checksum))
        self._entity(file.id, kind, file.id, values, content.parties)
        for number, text in enumerate(content.pages if kind == "Pages" else [], 1):
            values = [("document", file.id), ("index", str(number)), *(("bodyText", piece) for piece in pieces(text))]
            self._entity(f"{file.id}-page-{number}", "Page", file.id, values)
        for number, record in enumerate(content.records, 1):
            values = [("proof", file.id), *_cleaned(record.schema, record.properties)]
            self._entity(f"{file.id}-{record.schema.lower()}-{number}", record.schema, file.id, values, record.parties)

    def batch(self) -> Batch:
        self._flush()
        return Batch(names.INGEST, "ingest", self._spool, replace=self.sources, touch=False)
