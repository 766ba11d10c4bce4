"""Compaction: entities/statements/ becomes a few files that hold the live statements and nothing else."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from lakehouse_assets import clock
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.lake import drops, jobs, layout, members
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.progress import counted
from lakehouse_assets.resolver import canonical
from lakehouse_assets.statements import ontology, opening, reconcile, rewrite, schema
from lakehouse_assets.statements.parts import Part, checksum_of
from lakehouse_assets.statements.ranges import row_size
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets.upkeep import history

_TAG = "compacted"


@dataclass
class Compacted:
    files_before: int
    files_after: int
    files_removed: int
    history_days: float | None

    def __str__(self) -> str:
        days = self.history_days
        kept = "All history is kept" if days is None else f"History older than {days:g} days is gone"
        return f"{counted(self.files_before, 'statement file')} became {self.files_after:,}. {kept}"


def _count_files(dataset: DatasetFolder) -> int:
    own = drops.OwnNames(Manifest(dataset.storage, "statements"))
    return sum(key in own for key in dataset.storage.keys(layout.STATEMENTS))


def _states(parts: list[Part]) -> dict[str, str]:
    origins = {part.origin for part in parts}
    return {origin: fingerprint(sorted(part.identity for part in parts if part.origin == origin)) for origin in origins}


def _snapshots(readers: list[DatasetFolder]) -> list[Snapshot]:
    """Every set of entities that the dataset's statements are part of."""
    found = []
    for reader in readers:
        with suppress(InvalidInput):
            found.append(Snapshot(list(map(Translog, members.members(reader))), canonical.judged(reader).links()))
    return found


def _without_history(snapshots: list[Snapshot], before: datetime, rows: pl.DataFrame) -> pl.DataFrame:
    """An entity's last change may be a retraction that is forgotten now. A retracted `id` statement keeps its time."""
    is_kept = reconcile.is_asserted | (pl.col("deleted_at") >= before)
    lost = rows.filter(~is_kept, pl.col("deleted_at") != pl.col("first_seen"))
    lost = lost.sort("deleted_at").unique("entity_id", keep="last")
    lives = pl.repeat(False, len(lost), eager=True)
    for snapshot in snapshots if len(lost) else []:
        resolve = snapshot.links.canonical
        living = snapshot.known(snapshot.clusters(lost["entity_id"]), live=True)
        lives |= resolve(lost["entity_id"]).is_in(resolve(living).implode())
    blanks = (pl.lit(None, pl.String).alias(name) for name in ("lang", "original_value", "canonical_id", "state"))
    marks = lost.filter(lives).with_columns(
        *blanks, prop=pl.lit(ontology.ID, ontology.PROP), value="entity_id", source=pl.lit("")
    )
    return pl.concat([rows.filter(is_kept), marks.with_columns(schema.statement_ids(marks), row_size())])


def _follow(reader: DatasetFolder, name: str, before: Translog, parts: list[Part]) -> int | None:
    """A release that was built from the state before stands for the one after too. Gives the version that it needs."""
    with reader.lock("publish"):
        releases = Releases(reader.storage)
        if (source := releases.source) is None:
            return None
        is_same = source.translogs.get(name) == before.version and source.checksum(name) in (None, before.checksum)
        if is_same and set(parts) != set(before.parts):
            source.translogs = source.translogs | {name: before.version + 1}
            if source.checksums:
                source.checksums["translogs"][name] = checksum_of(parts)
            releases.all[-1].source = source
            releases.save()
        return source.translogs.get(name)


def compact(dataset: DatasetFolder, history_days: float | None = None) -> Compacted:
    """Without a retention, here or in config.yml, all history is kept."""
    days = dataset.require().config().history_days if history_days is None else history_days
    age = timedelta(days=min(days or 0, 365_000))
    readers = [] if days is None else [dataset, *members.collections_of(dataset)]
    opening.prepare(dataset.require().create())
    with dataset.lock() as lease:
        translog = opening.for_writing(dataset, lease)
        Inspection(dataset, translog=translog).require()
        count, done, states, removed = _count_files(dataset), dataset.tags.get(_TAG), _states(translog.parts), 0
        due = {
            part.origin
            for part in translog.parts
            if done.get(part.origin) != states[part.origin] or (days is not None and part.deleted) or ":" in part.path
        }
        before = clock.now() - age
        keep = (lambda rows: rows) if days is None else partial(_without_history, _snapshots(readers), before)
        parts = rewrite.rewrite(translog, lease, sorted(due), keep, "compact")
        dataset.tags.set(_TAG, _states(parts))
    if days is not None:
        needed = [_follow(reader, "" if reader is dataset else dataset.name, translog, parts) for reader in readers]
        with dataset.lock() as lease:
            oldest = min((version for version in needed if version is not None and version > 0), default=None)
            removed = history.expire(dataset, lease, clock.now() - age, oldest)
        with dataset.lock("publish"):
            history.expire_deltas(dataset, before)
    result = Compacted(count, _count_files(dataset), removed, days)
    jobs.record(dataset.storage, "compact", **asdict(result))
    return result
