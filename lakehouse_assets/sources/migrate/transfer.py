"""Moving statements in: one commit for each origin, then a count of both sides."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import threaded
from lakehouse_assets.readers import rows
from lakehouse_assets.sources.migrate import origins
from lakehouse_assets.sources.migrate.report import Count, Migrated
from lakehouse_assets.statements import ranges, reconcile, schema, writer
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog

_TAG = "migration/statements"
_FRAGMENT = ["entity_id", "source"]


class Stock(NamedTuple):
    """What the source holds under one origin."""

    fragments: int
    stamp: str
    """Changes whenever the fragments do."""


@dataclass
class Census:
    origins: dict[str, Stock]
    entities: int


@dataclass
class Block:
    fragments: int
    checked: rows.Checked
    lost: list[str]
    """The entity id of each fragment of which nothing but rejects is left."""

    @classmethod
    def of(cls, raw: rows.Raw, keys: pl.DataFrame, fragments: int) -> "Block":
        """`keys` has the `entity_id` and `source` of each `line`."""
        checked = rows.check(raw, own_origins=False)
        lost = keys.filter(pl.col("line").is_in(checked.rejects["line"].implode())).select(_FRAGMENT).unique()
        for frame in checked.frames if len(lost) else []:
            lost = lost.join(frame.select(_FRAGMENT), on=_FRAGMENT, how="anti")
        return cls(fragments, checked, lost["entity_id"].to_list())


class Source(Protocol):
    name: str
    """Names the source in the lake's records, so it holds no path and no password."""

    def census(self) -> Census: ...

    def read(self, origin: str) -> Iterator[Block]: ...


def claim(dataset: DatasetFolder, identity: str, name: str, *, replace: bool) -> None:
    """A run retracts what its source no longer says, so a second source would wipe out the first."""
    state = dataset.tags.get(_TAG)
    if state.get("source") != identity:
        if state.get("origins") and not replace:
            raise InvalidInput(
                f"{dataset.name} holds a migration from another source ({state['name']}): "
                "name a new dataset, or pass --replace to let this source take its place."
            )
        dataset.tags.set(_TAG, {"source": identity, "name": name, "origins": state.get("origins", []), "done": {}})


def run(dataset: DatasetFolder, source: Source, migrated: Migrated, *, allow_shrink: bool) -> None:
    """Make the dataset say what the claimed source says. Origins that an interrupted run finished are skipped."""
    census, state = source.census(), dataset.tags.get(_TAG)
    stored = {origin: origins.stored_as(origin) for origin in sorted(census.origins)}
    gone = sorted(set(state["origins"]) - set(stored.values()))
    if gone and not allow_shrink:
        raise InvalidInput(
            f'{source.name} no longer has the origin "{gone[0]}" of an earlier run, so no statement was changed: '
            "check the source, or pass --allow-shrink to retract that origin."
        )
    state["origins"] = [*stored.values(), *gone]
    dataset.tags.set(_TAG, state)
    for name in gone:
        migrated.written += _commit(dataset, name, Spool(), allow_shrink)
        cleared = Rejects(dataset, name)
        cleared.examples[source.name] = []
        cleared.report(replace=False)
    done: dict[str, Any] = state["done"]
    for origin, name in stored.items():
        stock = census.origins[origin]
        if done.get(name, {}).get("stamp") != stock.stamp:
            written, rejected, lost = _move(dataset, source, origin, stock, allow_shrink)
            migrated.written += written
            done[name] = {"stamp": stock.stamp, "rejected": rejected, "lost": lost}
            dataset.tags.set(_TAG, state)
        migrated.written.rejected += done[name]["rejected"]
    migrated.origins = list(stored.values())
    migrated.counts += _compare(dataset, census, stored, {name: done[name]["lost"] for name in migrated.origins})
    # The next run reads everything again, which also mends whatever made the counts differ.
    dataset.tags.set(_TAG, state | {"origins": migrated.origins, "done": {}})


def _move(
    dataset: DatasetFolder, source: Source, origin: str, stock: Stock, allow_shrink: bool
) -> tuple[Written, int, list[str]]:
    spool, rejects, lost = Spool(), Rejects(dataset, origins.stored_as(origin)), []
    erased = Erased(dataset.storage)
    with progress.bar(f"Reading {rejects.origin}", stock.fragments, " fragments") as bar:
        for block in source.read(origin):
            rejects.add(source.name, block.checked.rejects)
            lost += block.lost
            for frame in block.checked.frames:
                spool.add(frame)
                lost += _purged(frame, erased)
            bar.update(block.fragments)
    rejects.store()
    written = _commit(dataset, rejects.origin, spool, allow_shrink)
    rejects.report(replace=False)
    return written, len(rejects), lost


def _purged(frame: pl.DataFrame, erased: Erased) -> list[str]:
    """The writer turns away what was purged here, which is no fault of the migration."""
    allowed = erased.drop_from(frame)
    if len(allowed) == len(frame):
        return []
    return frame.select(_FRAGMENT).unique().join(allowed, on=_FRAGMENT, how="anti")["entity_id"].to_list()


def _commit(dataset: DatasetFolder, origin: str, spool: Spool, allow_shrink: bool) -> Written:
    """Replace what earlier runs wrote to this origin, and leave what was imported there."""
    held = pl.DataFrame({"source": list(Snapshot([Translog(dataset)]).sources(origin))}, {"source": pl.String})
    earlier = held.filter(origins.is_migrated)["source"].to_list()
    replace: Literal["origin"] | list[str] = "origin" if earlier and len(earlier) == len(held) else earlier
    return writer.commit(dataset, Batch(origin, "migrate", spool, replace or None, keep_half=not allow_shrink))


def _compare(dataset: DatasetFolder, census: Census, stored: dict[str, str], lost: dict[str, list[str]]) -> list[Count]:
    """Count what the translog holds. What an edit withholds did arrive, so it counts."""
    files = Files(dataset.storage)
    parts = [part for part in Translog(dataset).parts if part.origin in lost]
    doubtful = pl.Series([id_ for ids in lost.values() for id_ in ids], dtype=pl.String).unique()
    where = reconcile.is_asserted if any(part.deleted for part in parts) else None

    def count(within: ranges.Range) -> tuple[int, int, dict[str, int]]:
        log = files.log(parts, [*_FRAGMENT, "origin"], within, where)
        log = log.filter(pl.any_horizontal(ranges.starts(name) for name in log.columns))
        log = log.with_columns(schema.plain_source).filter(origins.is_migrated).unique()
        ids = log["entity_id"].unique()
        return len(ids), int(ids.is_in(doubtful.implode()).sum()), dict(log["origin"].value_counts().iter_rows())

    marks = [ranges.Mark(part.first, part.rows * ranges.ROW_BYTES, 0) for part in parts]
    entities, saved, by_origin = zip(*threaded(count, ranges.cut(marks)), strict=True)
    fragments = sum(map(Counter, by_origin), Counter[str]())
    counts = [Count("entities", census.entities, sum(entities), len(doubtful) - sum(saved))]
    for origin, name in stored.items():
        what = f'fragments of origin "{origin}"' if origin else "fragments without an origin"
        counts.append(Count(what, census.origins[origin].fragments, fragments[name], len(lost[name])))
    return counts
