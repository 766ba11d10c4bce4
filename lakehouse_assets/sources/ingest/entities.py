"""Statements about documents, their pages and their folders."""

import hashlib
from collections.abc import Iterator

import polars as pl

from lakehouse_assets import limits
from lakehouse_assets.lake import names
from lakehouse_assets.lake.archive import File
from lakehouse_assets.readers import dates
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content
from lakehouse_assets.statements import schema
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.ontology import ID
from lakehouse_assets.statements.spool import Spool

INSIDE = "//"
"""Parts a package's path from the path of a member. No other path holds it."""

_COLUMNS = schema.REQUIRED | {"source": pl.String}
_DATES = {"date", "authoredAt", "modifiedAt"}
_ROW_BYTES = 150
_ROWS_AS_OBJECTS = 50_000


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


class Chunk:
    """The statements of one commit. Each document is a source, and so is each folder."""

    def __init__(self) -> None:
        self.sources: set[str] = set()
        self.size = 0
        self._spool = Spool()
        self._rows: list[tuple[str, str, str, str, str]] = []
        self._folders: dict[tuple[str | None, str], str | None] = {}

    def _entity(self, id_: str, kind: str, source: str, values: list[tuple[str, str | None]]) -> None:
        rows = [(id_, prop, kind, value, source) for prop, value in [(ID, id_), *values] if value]
        self._rows += rows
        self.size += sum(len(row[3]) for row in rows) + _ROW_BYTES * len(rows)
        self.sources.add(source)
        if len(self._rows) >= _ROWS_AS_OBJECTS:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._spool.add(pl.DataFrame(dict(zip(_COLUMNS, zip(*self._rows, strict=True), strict=True)), _COLUMNS))
            self._rows = []

    def _folder(self, package: str | None, path: str) -> str | None:
        """The id of the folder at this path in a package, or among the added files."""
        if (package, path) not in self._folders:
            parent = package
            for name in filter(None, path.split("/")):
                id_ = "folder-" + hashlib.sha1(f"{parent or ''}/{name}".encode()).hexdigest()
                if id_ not in self.sources:
                    self._entity(id_, "Folder", id_, [("fileName", name), ("parent", parent)])
                parent = id_
            self._folders[package, path] = parent
        return self._folders[package, path]

    def add(self, file: File, content: Content) -> None:
        path = file.path.encode(errors="replace").decode()
        folder, _, name = (path.rpartition(INSIDE)[2] if file.parent else path).rpartition("/")
        kind = kinds.schema_of(content.mime_type)
        values: list[tuple[str, str | None]] = [
            ("contentHash", file.checksum),
            ("fileName", name),
            ("fileSize", str(file.size)),
            ("mimeType", content.mime_type.lower()),
            ("parent", self._folder(file.parent, folder)),
            ("processingStatus", content.status),
            ("processingError", content.error),
        ]
        for prop, given in content.properties.items():
            values += [(prop, dates.clean(value) if prop in _DATES else next(pieces(value))) for value in given]
        self._entity(file.id, kind, file.id, values + [("bodyText", piece) for piece in pieces(content.text)])
        for number, text in enumerate(content.pages if kind == "Pages" else [], 1):
            values = [("document", file.id), ("index", str(number)), *(("bodyText", piece) for piece in pieces(text))]
            self._entity(f"{file.id}-page-{number}", "Page", file.id, values)

    def batch(self) -> Batch:
        self._flush()
        return Batch(names.INGEST, "ingest", self._spool, replace=self.sources, touch=False)
