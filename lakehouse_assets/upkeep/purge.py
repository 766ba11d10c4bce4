"""Erasing entities for good: from statements, history, deltas, rejects, text, indexes and exports.

Every step can be repeated, so after a crash the same command finishes the work.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import polars as pl

from lakehouse_assets.errors import NotFound
from lakehouse_assets.exports import artifacts
from lakehouse_assets.exports.publish import REPORT_TAG
from lakehouse_assets.lake import drops, jobs, layout, names, scratch
from lakehouse_assets.lake.archive import Archive, is_checksum
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver import view
from lakehouse_assets.sources import analyze, files
from lakehouse_assets.sources.mapping import stored
from lakehouse_assets.statements import ontology, rejects, schema
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets.upkeep import compact, history
from lakehouse_assets.upkeep.traces import Traces

_FULL_NAMES = ["name", "alias", "previousName"]
_HOLDERS_TAG = "purge/holders"
_EVER = datetime.min


@dataclass
class Purged:
    entities: int = 0
    sources: list[str] = field(default_factory=list)
    """Tables, documents and dropped files that hold the erased: removed if that was asked for, else still there."""
    others: list[str] = field(default_factory=list)
    """Other entities that have an erased name in one of their values."""
    rebuild: list[str] = field(default_factory=list)
    """The datasets whose exports were removed."""


def _with_parts(snapshot: Snapshot, ids: set[str]) -> set[str]:
    """With each document go its pages, its mentions and, at any depth, what lies inside it."""
    is_part = pl.col("prop").is_in(["document", "parent"]) & ontology.by_schema(
        lambda kind: kind.is_a("Document") or kind.name in ("Page", "Mention")
    )
    pairs = pl.concat(
        [schema.empty()["entity_id", "value"], *snapshot.scan(["entity_id", "value"], is_part, since=_EVER)]
    )
    while inside := set(pairs.filter(pl.col("value").is_in(list(ids)))["entity_id"]) - ids:
        ids = ids | inside
    return ids


class _Purge:
    def __init__(self, dataset: DatasetFolder, wanted: Sequence[str]) -> None:
        self.dataset, self.storage, self.archive = dataset, dataset.storage, Archive(dataset)
        self.snapshot = Snapshot([Translog(dataset)], view.judged(dataset).links())
        self.erased = Erased(dataset.storage)
        self.ids = set(wanted)
        for id_ in wanted:
            # A checksum stands for every document with that content.
            files_ = self._holders_of([id_]) | set(self.archive.holding(id_).file_ids) if is_checksum(id_) else set()
            if not (files_ or len(self.snapshot.history([id_])) or self.erased.has(id_)):
                raise NotFound(f'{dataset.name} never had an entity "{id_}", so nothing was erased: check the id.')
            self.ids |= files_
        self.widen()
        named = self.rows.filter(pl.col("prop").is_in(_FULL_NAMES) & ~pl.col("schema").is_in(["Mention"]))
        self.traces = Traces(self.ids, {*named["value"], *named["original_value"].drop_nulls()})

    def widen(self) -> None:
        found = self.snapshot.history(self.ids)
        self.ids = _with_parts(self.snapshot, self.ids | {*found["entity_id"], *found["canonical_id"]})
        self.rows = self.snapshot.history(self.ids)

    def _holders_of(self, checksums: list[str]) -> set[str]:
        is_hash = (pl.col("prop") == "contentHash") & pl.col("value").is_in(checksums)
        return {id_ for rows in self.snapshot.scan(["entity_id"], is_hash, since=_EVER) for id_ in rows["entity_id"]}

    def _checksums(self) -> list[str]:
        return [value for value in self.rows.filter(pl.col("prop_type") == "checksum")["value"] if is_checksum(value)]

    def naming(self) -> tuple[set[str], set[str]]:
        """The documents, and the other entities, that would still hold an erased name or the same content."""
        found = self.snapshot.scan(list(schema.REQUIRED), self.traces.is_in_value(), since=_EVER)
        rows = self.erased.drop_from(pl.concat([schema.empty(), *found]))
        pages = rows.filter(pl.col("schema") == "Page")["entity_id"]
        documents = {*rows.filter(ontology.is_a("Document"))["entity_id"], *self._holders_of(self._checksums())}
        documents |= set(self.snapshot.history(pages).filter(pl.col("prop") == "document")["value"])
        return documents - self.ids, set(rows["entity_id"]) - documents - set(pages) - self.ids

    def source_files(self) -> tuple[list[str], list[str]]:
        """The checksums of mapped tables, and the keys of dropped files, that hold the erased."""
        origins = {origin.removeprefix(names.MAPPING_PREFIX) for origin in self.rows["stored_origin"]}
        tables = [
            checksum
            for checksum in filter(is_checksum, self.storage.folders(layout.MAPPINGS))
            if self.storage.stat(layout.blob(checksum))
            and (checksum in origins or self.traces.is_in_file(self.storage, layout.blob(checksum)))
        ]
        kept = [
            *self.storage.keys(layout.ADOPTED),
            *self.storage.keys(layout.REFUSED),
            *(entry.key for entry in drops.dropped(self.storage)),
        ]
        return tables, [key for key in kept if self.traces.is_in_file(self.storage, key)]

    def remove_blobs(self, also: set[str]) -> None:
        for checksum in {*self._checksums(), *also, *filter(is_checksum, self.ids)}:
            if checksum in also or not self._holders_of([checksum]) - self.ids:
                self.storage.delete(
                    sorted(self.storage.keys(layout.archived(checksum)), key=lambda key: key.endswith(".json"))
                )
            else:
                own = self.ids.intersection(self.archive.holding(checksum).file_ids)
                self.storage.delete(self.archive.metadata_key(checksum, id_) for id_ in own)
        self.dataset.tags.mark(layout.ARCHIVE)

    def remove_lines(self) -> None:
        """From the files that are kept line by line."""
        for key in [*self.storage.keys(layout.REJECTS), *self.storage.keys(layout.JUDGEMENTS)]:
            lines = (self.storage.read(key) or b"").decode().split("\n")
            kept = [line for line in lines if not self.traces.is_in(line)]
            if kept != lines:
                self.storage.write(key, "\n".join(kept).encode())
        rejects.forget_examples(self.dataset)


def _remove_exports(dataset: DatasetFolder) -> None:
    storage = dataset.storage
    history.expire_deltas(dataset, datetime.max, keep_latest=False)
    folders = (layout.HASHES, layout.SHARDS, layout.LINKS, layout.queue("index"))
    storage.delete(key for artifact in artifacts.ALL for key in (*artifact.all_keys, layout.tag(artifact.tag)))
    storage.delete(
        [layout.CANDIDATES, layout.tag(REPORT_TAG), *(key for folder in folders for key in storage.keys(folder))]
    )
    if not storage.is_remote:
        scratch.sweep(Path(storage.locate(layout.STAGING)))


def _collections_of(dataset: DatasetFolder) -> list[DatasetFolder]:
    found = []
    for other in map(dataset.lake.dataset, dataset.lake.names()):
        published = other.tags.get(artifacts.ENTITIES.tag).get("translogs", {})
        if dataset.name in published or any(
            dataset.name in release.translogs for release in Releases(other.storage).all
        ):
            found.append(other)
    return found


def _with_earlier_finds(dataset: DatasetFolder, ids: Sequence[str], *found: set[str]) -> list[set[str]]:
    """Once the names are erased nothing can be found by them, so the holders are noted for a later purge."""
    noted = dataset.tags.get(_HOLDERS_TAG)
    earlier = [noted[key] for key in map(fingerprint, ids) if key in noted]
    merged = [places.union(*(note[kind] for note in earlier)) for kind, places in enumerate(found)]
    dataset.tags.set(_HOLDERS_TAG, noted | {fingerprint(id_): list(map(sorted, merged)) for id_ in ids})
    return merged


def purge(dataset: DatasetFolder, ids: Sequence[str], *, with_sources: bool = False) -> Purged:
    """Erase, and remove the exports. The caller builds them again, and then renews the search indexes."""
    with ExitStack() as locks:
        for name in ("adopt", "mappings", names.INGEST, "publish"):
            locks.enter_context(dataset.require().lock(name))
        locks.enter_context(files.archive_lock(dataset))
        lease = locks.enter_context(dataset.lock())
        work = _Purge(dataset, ids)
        work.erased.add(work.ids, work.traces.names)
        documents, others = work.naming()
        documents, tables, dropped = _with_earlier_finds(dataset, ids, documents, *map(set, work.source_files()))
        sources = [
            *(f"document {id_}" for id_ in sorted(documents)),
            *map(layout.blob, sorted(tables)),
            *sorted(dropped),
        ]
        if with_sources:
            work.ids |= documents
            work.widen()
            work.erased.add(work.ids, [])
            for checksum in tables:
                stored.note_erased_table(dataset, checksum)
            dataset.storage.delete(dropped)
        work.remove_blobs(tables if with_sources else set())
        work.remove_lines()

        def keep(rows: pl.DataFrame) -> pl.DataFrame:
            # What was derived from a document has that document as its source.
            return work.erased.drop_from(rows.filter(~schema.plain_source.is_in(list(work.ids))))

        compact.rewrite(dataset, lease, bool, keep, "purge")
        history.expire(dataset, datetime.max)
        _remove_exports(dataset)
        if with_sources:
            noted = dataset.tags.get(_HOLDERS_TAG)
            dataset.tags.set(_HOLDERS_TAG, {key: noted[key] for key in noted.keys() - map(fingerprint, ids)})
    analyze.forget(dataset)
    collections = _collections_of(dataset)
    for collection in collections:
        with collection.lock("publish"):
            _remove_exports(collection)
    jobs.record(dataset.storage, "purge", entities=work.rows["entity_id"].n_unique())
    return Purged(
        work.rows["entity_id"].n_unique(), sources, sorted(others), [dataset.name, *(each.name for each in collections)]
    )
