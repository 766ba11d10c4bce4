"""Garbage collection: our own orphans, and blobs that nothing needs."""

from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from lakehouse_assets import clock
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.lake import jobs, layout, names
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.storage import Entry
from lakehouse_assets.sources import files
from lakehouse_assets.sources.edits.log import COLLECTED_TAG
from lakehouse_assets.sources.ingest.backlog import Backlog
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.sources.mapping.stage import mapping_files
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.statements import inventory, ontology
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import WITHHELD, Translog
from lakehouse_assets.upkeep.purge.tree import ancestors

_VALUES = ["prop", "value"]


@dataclass
class Garbage:
    path: str
    size: int
    reason: str


def _in_kept_containers(translog: Translog, needed: set[str]) -> set[str]:
    """The blobs of deleted members. `undo` could not get them back, and their container still holds them anyway."""
    files = Files(translog.storage, translog.manifest)
    parts = [part for part in translog.parts if part.origin == names.INGEST and part.edited]
    if not parts:
        return set()
    rows = files.content(files.log(parts, ["entity_id", "file", "row"], where=pl.col("state") == WITHHELD), _VALUES)
    found = Snapshot([translog]).scan(["entity_id", *_VALUES], pl.col("prop").is_in(["parent", "contentHash"]))
    known = pl.concat([rows.select("entity_id", *_VALUES), *found])
    above = dict(known.filter(prop="parent").select("entity_id", "value").iter_rows())
    kept = set(known.filter(pl.col("value").is_in(list(needed)), prop="contentHash")["entity_id"])
    deleted = rows.filter(prop="contentHash").select("entity_id", "value")
    return {checksum for id_, checksum in deleted.iter_rows() if kept.intersection([id_, *ancestors(above, id_)])}


def _blobs(translog: Translog, grace: timedelta, now: float) -> list[Entry]:
    """The files of each blob that nothing needs, nor needed within the grace period."""
    dataset = translog.dataset
    folders: dict[str, list[Entry]] = {}
    for entry in dataset.storage.entries(layout.ARCHIVE):
        folders.setdefault(entry.key.split("/")[-2], []).append(entry)
    needed = {entry.key.split("/")[1] for entry in mapping_files(dataset)}
    days = dataset.config().history_days
    needed |= editions.checksums(
        dataset, datetime.min if days is None else clock.now() - timedelta(min(days, 365_000)) - grace
    )
    needed |= {file.checksum for file in Backlog(dataset, IngestSettings.of(dataset), lock=False).files()}
    is_checksum = ontology.prop_type("schema") == "checksum"
    for rows in Snapshot([translog]).scan(["value"], is_checksum, since=clock.now() - grace):
        needed.update(rows["value"].str.to_lowercase())
    unneeded = Archive(dataset).holdings().keys() - needed
    return [
        entry
        for checksum in sorted(unneeded - _in_kept_containers(translog, needed) if unneeded else [])
        if all(_is_old(entry, grace, now) for entry in folders.get(checksum, []))
        # The metadata goes last, so that an interrupted run leaves no blob that looks new.
        for entry in sorted(folders.get(checksum, []), key=lambda entry: entry.name.endswith(".json"))
    ]


def _is_old(entry: Entry, grace: timedelta, now: float) -> bool:
    # S3 tells its time in whole seconds.
    return int(entry.modified) <= now - grace.total_seconds()


def collect(dataset: DatasetFolder, *, delete: bool, grace_days: float) -> list[Garbage]:
    """Nothing is garbage while the store is damaged. Without `delete`, nothing is written, not even a lock."""
    storage, grace = dataset.require().storage, timedelta(days=min(grace_days, 365_000))
    with ExitStack() as locks:
        leases = [locks.enter_context(lock) for lock in (files.archive_lock(dataset), dataset.lock()) if delete]
        Inspection(dataset).require()
        translog, now = Translog(dataset), storage.now()
        if inventory.is_behind(translog):
            inventory.catch_up(translog)
        orphans = [entry for entry in inventory.unrecorded(translog.manifest) if _is_old(entry, grace, now)]
        # A running export may be writing to these, whatever the grace period.
        leftovers = [*storage.entries(layout.STAGING), *storage.entries(layout.TASKS)]
        orphans += [entry for entry in leftovers if _is_old(entry, max(grace, timedelta(days=1)), now)]
        blobs = _blobs(translog, grace, now)
        found = [Garbage(entry.key, entry.size, "left by a write that never finished") for entry in orphans]
        found += [
            Garbage(entry.key, entry.size, "no entity, mapping, source or pending file needs this blob")
            for entry in blobs
        ]
        if delete and found:
            if blobs and any(origin.startswith(names.EDIT_PREFIX) for origin in translog.origins):
                earlier = dataset.tags.get(COLLECTED_TAG).get("checksums", [])
                dataset.tags.set(
                    COLLECTED_TAG, {"checksums": sorted({*earlier, *(e.key.split("/")[-2] for e in blobs)})}
                )
            for lease in leases:
                lease.confirm()
            storage.delete(item.path for item in found)
            if blobs:
                dataset.tags.mark(layout.ARCHIVE)
            jobs.record(storage, "gc", files=len(found), bytes=sum(item.size for item in found))
    return found
