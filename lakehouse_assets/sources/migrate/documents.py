"""The documents of a dataset by the blobs that they refer to, with the text that they brought along."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePosixPath

import polars as pl

from lakehouse_assets.lake import names
from lakehouse_assets.lake.archive import File, file_id, guess_type
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.statements import ranges
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog

CONTENT = "contentHash"
RENDITIONS = {"pdfHash": ".pdf", "csvHash": ".csv"}
HASHES = [CONTENT, *RENDITIONS]
_FACTS = [*HASHES, "fileName", "mimeType", "processingStatus", "parent", "document", "index"]
_COLUMNS = ["entity_id", "prop", "value"]
_SAFE_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
_DEEPEST = 256


@dataclass
class Document:
    id: str
    prop: str
    """The property by which it refers to the blob."""
    path: str
    mime_type: str | None
    is_settled: bool
    """Reading the blob would add nothing, or would repeat the files that were found in it."""


@dataclass
class Use:
    """What the dataset says about one blob."""

    checksum: str
    documents: list[Document] = field(default_factory=list)
    text: str | None = None

    def files(self, size: int, *, has_text: bool = False) -> list[File]:
        """A file for each document. Only one that nobody has read yet is left to the ingestor."""
        owners = [document for document in self.documents if document.prop == CONTENT]
        if not owners:
            return [self._rendition(document, size) for document in self.documents[:1]]
        described = has_text or self.text is not None
        described |= any(owner.is_settled or not is_file_id(owner.id) for owner in owners)
        files = []
        for owner in owners:
            id_ = owner.id if is_file_id(owner.id) else file_id(owner.id, self.checksum)
            # The ingestor would make folders of a path, and the document has its parent already.
            path = owner.path if described else owner.path.rpartition("/")[2]
            files.append(File(id_, self.checksum, path, size, owner.mime_type or guess_type(path), described=described))
        return files

    def _rendition(self, document: Document, size: int) -> File:
        suffix = RENDITIONS[document.prop]
        path = document.path + ("" if PurePosixPath(document.path).suffix == suffix else suffix)
        return File(file_id(path, self.checksum), self.checksum, path, size, guess_type(path), described=True)


def is_file_id(id_: str) -> bool:
    return bool(_SAFE_ID.fullmatch(id_))


def _scan(snapshot: Snapshot, props: list[str]) -> Iterator[pl.DataFrame]:
    # What the lake's own ingestor wrote is about files that need no migration.
    return filter(len, snapshot.scan(_COLUMNS, pl.col("prop").is_in(props), without=names.INGEST))


class MigratedDocuments:
    def __init__(self, dataset: DatasetFolder) -> None:
        self._snapshot = Snapshot([Translog(dataset)])
        found = [rows.cast(pl.String) for rows in _scan(self._snapshot, _FACTS)]
        self._facts = pl.concat([pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.String)), *found]).unique()
        self._references = self._facts.filter(pl.col("prop").is_in(HASHES)).rename({"value": "checksum"})
        self.checksums = self._references["checksum"].unique()

    def _first(self, prop: str) -> pl.DataFrame:
        return self._facts.filter(prop=prop).group_by("entity_id").agg(pl.col("value").min().alias(prop))

    def _joined(self, rows: pl.DataFrame, *props: str) -> pl.DataFrame:
        for prop in props:
            rows = rows.join(self._first(prop), on="entity_id", how="left")
        return rows

    def _texts(self) -> Iterator[pl.DataFrame]:
        """Pieces of text by checksum. A lower `rank` is a better rendering of the same content."""
        owners = self._references.filter(prop=CONTENT).select("checksum", document="entity_id")
        pages = self._joined(self._first("document"), "index").join(owners, on="document")
        holders = pl.concat(
            [
                owners.with_columns(entity_id="document", rank=0),
                pages.with_columns(pl.col("index").cast(pl.Float64, strict=False), rank=1),
            ],
            how="diagonal",
        ).sort("entity_id")
        for rows in _scan(self._snapshot, ["bodyText", "indexText"]):
            low, high = rows.select(low=pl.col("entity_id").min(), high=pl.col("entity_id").max()).row(0)
            rows = rows.join(ranges.Range(low, high + "\0").of(holders, "entity_id"), on="entity_id")
            yield rows.with_columns(rank=pl.col("rank") + 2 * (pl.col("prop") == "indexText")).drop("prop")

    def __iter__(self) -> Iterator[Use]:
        """In the order of the checksums. The text of a few blobs at a time is in memory."""
        parents = self._facts.filter(prop="parent").select(entity_id="value").unique()
        folders = {id_: (name, parent) for id_, name, parent in self._joined(parents, "fileName", "parent").iter_rows()}
        processed = self._facts.filter(prop="processingStatus", value="success")["entity_id"]
        is_settled = pl.col("entity_id").is_in(pl.concat([processed, parents["entity_id"]]).implode())
        # Two blobs can't both be the one file that has the document's id.
        is_settled |= pl.len().over("entity_id", "prop") > 1
        references = self._joined(self._references, "fileName", "mimeType", "parent")
        references = references.with_columns(is_settled=is_settled).sort("checksum", "entity_id", "prop")
        texts = Spool(self._texts(), key="checksum")
        for within in ranges.cut(texts.marks()):
            whole = _assemble(texts.read(within))
            for checksum, rows in groupby(within.of(references, "checksum").iter_rows(), key=lambda row: row[2]):
                documents = [
                    Document(id_, prop, _path(name or checksum, parent, folders), mime_type, settled)
                    for id_, prop, _, name, mime_type, parent, settled in rows
                ]
                yield Use(checksum, documents, whole.get(checksum))


def _assemble(pieces: pl.DataFrame | None) -> dict[str, str]:
    """Each blob's text, from the one document that has it at its best."""
    if pieces is None:
        return {}
    pieces = pieces.unique().sort("checksum", "rank", "document", "index", "entity_id", "value")
    best = pieces.filter(pl.col(name) == pl.col(name).first().over("checksum") for name in ("rank", "document"))
    return dict(best.group_by("checksum").agg(pl.col("value").str.join("\n\n")).iter_rows())


def _path(name: str, parent: str | None, folders: dict[str, tuple[str | None, str | None]]) -> str:
    steps, seen = [name], set[str]()
    while parent is not None and parent not in seen and len(seen) < _DEEPEST:
        seen.add(parent)
        folder, parent = folders[parent]
        steps += [folder] if folder else []
    return "/".join(reversed(steps)).strip("/") or "file"
