"""Compaction: entities/statements/ becomes a few files that hold the live statements and nothing else."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

import polars as pl

from lakehouse_assets import clock, progress
from lakehouse_assets.lake import drops, jobs, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements import ranges, reconcile, schema
from lakehouse_assets.statements.files import LOG, Files
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.snapshot import is_live
from lakehouse_assets.statements.translog import Part, Translog
from lakehouse_assets.upkeep import history

_TAG = "compacted"
Keep = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass
class Compacted:
    files_before: int
    files_after: int
    files_removed: int
    history_days: float | None


def _own_files(dataset: DatasetFolder) -> list[str]:
    return [key for key in dataset.storage.keys(layout.STATEMENTS) if drops.is_own(key)]


def _rewrite_origin(files: Files, origin: str, parts: list[Part], keep: Keep) -> list[Part]:
    def rewrite_range(within: Range) -> list[Part]:
        rows = keep(
            files.content(files.log(parts, list(LOG), within), [name for name in schema.STORED if name not in LOG])
        )
        rows = ranges.in_order(rows, "entity_id", "id", "source")
        live, past = rows.filter(is_live), rows.filter(~is_live)
        written = [files.write_statements(origin, live, with_times=True)] if len(live) else []
        written += [files.write_statements(origin, past, layout.HISTORY)] if len(past) else []
        return [files.write_part(origin, pl.concat(written).sort("entity_id", maintain_order=True))] if written else []

    steps = ranges.cut(mark for marks in threaded(files.marks, parts) for mark in marks)
    return [part for written in threaded(rewrite_range, steps) for part in written]


def rewrite(dataset: DatasetFolder, lease: Lease, origins: Callable[[list[Part]], bool], keep: Keep, job: str) -> None:
    """Write origins anew in one commit, then move the files that only history needs out of statements/."""
    storage, translog = dataset.storage, Translog(dataset)
    files, added, removed = Files(storage), [], []
    with progress.bar("Compacting", len(translog.origins)) as bar:
        for origin in translog.origins:
            parts = [part for part in translog.parts if part.origin == origin]
            if origins(parts):
                added += _rewrite_origin(files, origin, parts, keep)
                removed += parts
            bar.update()
    lease.confirm()
    if removed:
        translog.commit(added, removed, job)
    current = [part for part in translog.parts if part not in removed] + added
    needed = history.statement_files(files, [part.key for part in current])
    for key in _own_files(dataset):
        if (file := key.removeprefix(f"{layout.STATEMENTS}/")) not in needed:
            storage.move(key, f"{layout.HISTORY}/{file}")
    by_origin = {part.origin: _state([other for other in current if other.origin == part.origin]) for part in current}
    dataset.tags.set(_TAG, by_origin)


def _state(parts: list[Part]) -> str:
    return fingerprint(sorted(part.path for part in parts))


def _without_history(rows: pl.DataFrame, before: datetime) -> pl.DataFrame:
    is_kept = reconcile.is_asserted | (pl.col("deleted_at") >= before)
    # An entity's last change may be a retraction that is now forgotten: its `id` statement takes over the time.
    was_seen = pl.col("deleted_at") != pl.col("first_seen")
    lost = pl.col("deleted_at").filter(~is_kept & was_seen).max().over("entity_id")
    changed = pl.when(schema.is_id & is_live).then(pl.max_horizontal("first_seen", lost)).otherwise("first_seen")
    return rows.with_columns(first_seen=changed).filter(is_kept)


def compact(dataset: DatasetFolder, history_days: float | None = None) -> Compacted:
    """Without a retention, here or in config.yml, all history is kept."""
    days = dataset.require().config().history_days if history_days is None else history_days
    age = timedelta(days=min(days or 0, 365_000))
    with dataset.lock() as lease:
        count, done, removed = len(_own_files(dataset)), dataset.tags.get(_TAG), 0

        def is_due(parts: list[Part]) -> bool:
            return done.get(parts[0].origin) != _state(parts) or (
                days is not None and any(part.deleted for part in parts)
            )

        before = clock.now() - age
        rewrite(
            dataset, lease, is_due, lambda rows: rows if days is None else _without_history(rows, before), "compact"
        )
        if days is not None:
            lease.confirm()
            removed = history.expire(dataset, clock.now() - age)
        result = Compacted(count, len(_own_files(dataset)), removed, days)
    if days is not None:
        with dataset.lock("publish"):
            history.expire_deltas(dataset, before, keep_latest=True)
    jobs.record(dataset.storage, "compact", **asdict(result))
    return result
