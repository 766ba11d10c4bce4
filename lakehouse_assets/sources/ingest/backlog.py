"""Which files are still to be done: the archive's listing, less what the translog holds."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive, File, file_id
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import batched
from lakehouse_assets.sources.files import archive_lock
from lakehouse_assets.sources.ingest.content import FAILED, PENDING
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.statements.erased import Erased, hash_of
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog

Task = dict[str, Any]
"""`files`, as dicts. For a file's id, `supersedes` has the id that it had until now, and `statuses` its last status."""

_FILES_PER_TASK = 200


def readings(dataset: DatasetFolder) -> pl.DataFrame:
    """The `source`, `name`, `status`, `error` and `agent` of each live document."""
    labels = {"fileName": "name", "processingStatus": "status", "processingError": "error", "processingAgent": "agent"}
    found = [pl.DataFrame(schema=dict.fromkeys(["source", *labels.values()], pl.String))]
    own = Snapshot([Translog(dataset).only([names.INGEST])])
    for rows in own.scan(["source", "prop", "value"], pl.col("prop").is_in(list(labels))):
        found.append(
            rows.group_by("source").agg(
                pl.col("value").filter(pl.col("prop") == prop).first().alias(label) for prop, label in labels.items()
            )
        )
    return pl.concat(found).group_by("source").max().drop_nulls("status").sort("name", "source")


def is_outdated(documents: pl.DataFrame, settings: IngestSettings) -> pl.Expr:
    """Whether an earlier reader has read it, or OCR with other settings."""
    current = [agent for agent in documents["agent"].unique() if settings.is_current(agent)]
    return ~pl.col("agent").is_in(current).fill_null(False)


class Backlog:
    def __init__(
        self,
        dataset: DatasetFolder,
        settings: IngestSettings,
        *,
        retry_failed: bool = False,
        chosen: Collection[str] = (),
        but: Collection[str] = (),
        lock: bool = True,
    ) -> None:
        """With `chosen`, it is these files alone, even if they are finished. `but` are left out."""
        self._archive = Archive(dataset)
        with archive_lock(dataset) if lock else nullcontext():
            holdings = self.holdings = self._archive.holdings()
        self.mapped = dataset.storage.folders(layout.MAPPINGS)
        mapped = set(self.mapped)
        listed = [
            (checksum, id_)
            for checksum, holding in sorted(holdings.items())
            if holding.has_blob and checksum not in mapped
            for id_ in holding.ids
        ]
        translog = Translog(dataset).only([names.INGEST])
        self._known = Snapshot([translog]).sources(names.INGEST)
        self._uses = Counter(id_ for _, id_ in listed)
        self._bare = {key for key, holding in holdings.items() if file_id(key, key) in holding.ids}
        self.statuses = self._to_redo(dataset, settings, retry_failed, chosen)
        """The last status of each document that is to be read again."""
        listed = [pair for pair in listed if (pair[1] in chosen or not chosen) and pair[1] not in but]
        done = self._known - self.statuses.keys()
        self._open = [pair for pair in listed if self._document_id(*pair) not in done]
        self._skip_named(translog)
        # A purge leaves no source behind, and reading the file again would bring its pages back.
        if erased := set(Erased(dataset.storage).ids):
            self._open = [pair for pair in self._open if hash_of(self._document_id(*pair)) not in erased]

    def _skip_named(self, translog: Translog) -> None:
        """A blob whose metadata was lost is not a second, nameless document."""
        bare = [key for key, id_ in self._open if id_ == file_id(key, key) and id_ not in self._known]
        is_hash = (pl.col("prop") == "contentHash") & pl.col("value").is_in(bare)
        found = Snapshot([translog]).scan(["value"], is_hash, since=datetime.min) if bare else []
        named = {(key, file_id(key, key)) for rows in found for key in rows["value"]}
        self._open = [pair for pair in self._open if pair not in named]

    @staticmethod
    def _to_redo(
        dataset: DatasetFolder, settings: IngestSettings, retry_failed: bool, chosen: Collection[str]
    ) -> dict[str, str]:
        if not settings.can_extract:
            return {}
        documents, models = readings(dataset), settings.models
        # One that OCR has read before waits for the models of more scripts.
        is_new_to_ocr = ~pl.col("agent").str.ends_with(settings.ocr) | bool(models and models.are_all)
        is_due = (pl.col("status") == PENDING) & is_new_to_ocr & bool(models)
        is_due |= (pl.col("status") == FAILED) & retry_failed
        due = documents.filter(is_due | is_outdated(documents, settings) | bool(chosen))
        return dict(due.select("source", "status").iter_rows())

    def _document_id(self, checksum: str, id_: str) -> str:
        """A tool that gives every metadata file one name must not make all of them one document."""
        return id_ if self._uses[id_] == 1 else file_id(id_, checksum)

    def __len__(self) -> int:
        return len(self._open)

    def _files(self) -> Iterator[tuple[File, str | None]]:
        for file in self._archive.read_files(self._open):
            if file.described:
                continue
            id_ = self._document_id(file.checksum, file.id)
            if id_ != file.id:
                yield replace(file, id=id_), file.id
            else:
                # A blob is a nameless document until its metadata arrives.
                yield file, None if file.checksum in self._bare else file_id(file.checksum, file.checksum)

    def files(self) -> Iterator[File]:
        return (file for file, _ in self._files())

    def tasks(self) -> Iterator[Task]:
        for batch in batched(self._files(), _FILES_PER_TASK):
            former = {file.id: id_ for file, id_ in batch if id_ in self._known}
            statuses = {file.id: self.statuses[file.id] for file, _ in batch if file.id in self.statuses}
            yield {"files": [vars(file) for file, _ in batch], "supersedes": former, "statuses": statuses}
