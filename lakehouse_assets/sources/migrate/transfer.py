"""Moving statements in: origin by origin, a large one in pieces, and then a count of both sides."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Literal, NamedTuple, Protocol

import polars as pl

from lakehouse_assets import progress, streams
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
from lakehouse_assets.statements.rejects import Rejects, current
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog

_TAG = "migration/statements"
_LABEL = "migration of "
_FRAGMENT = ["entity_id", "source"]
_Scope = Literal["origin"] | list[str] | None


class Stock(NamedTuple):
    """What the source holds under one origin."""

    fragments: int
    stamp: str
    """Changes whenever the fragments do."""


@dataclass
class Census:
    origins: dict[str, Stock]
    entities: int


class Portion:
    def __init__(self, raw: rows.Raw, keys: pl.DataFrame, fragments: int) -> None:
        """`keys` has the `entity_id` and `source` of each `line`."""
        self.fragments, self.checked = fragments, rows.check(raw, own_origins=False)
        lost = keys.filter(pl.col("line").is_in(self.checked.rejects["line"].implode())).select(_FRAGMENT).unique()
        for frame in self.checked.frames if len(lost) else []:
            lost = lost.join(frame.select(_FRAGMENT), on=_FRAGMENT, how="anti")
        self.lost: list[str] = lost["entity_id"].to_list()
        """The entity id of each fragment of which nothing but rejects is left."""


class OldDataset(Protocol):
    name: str
    """Names the source in the lake's records, so it holds no path and no password."""

    def census(self) -> Census: ...

    def pieces(self, origin: str, stock: Stock) -> list[ranges.Range]: ...

    def read(self, origin: str, within: ranges.Range) -> Iterator[pl.DataFrame]: ...

    def block(self, origin: str, rows: pl.DataFrame) -> Portion: ...


@dataclass
class _Checkpoint:
    """How far one origin has come. It holds only while the source's stamp is the same."""

    stamp: str
    pieces: list[ranges.Range]
    committed: int = 0
    fragments: int = 0
    rejected: int = 0
    lost: list[str] = field(default_factory=list)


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


def run(dataset: DatasetFolder, source: OldDataset, migrated: Migrated, *, allow_shrink: bool) -> None:
    """Make the dataset say what the claimed source says. What an interrupted run committed is skipped."""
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
        migrated.written += _commit(dataset, name, Spool(), _earlier(dataset, name), allow_shrink)
        _superseding(dataset, name).report(replace=False)
    lost = {}
    for origin, name in stored.items():
        stock, saved = census.origins[origin], state["done"].get(name, {})
        earlier = _earlier(dataset, name)
        if saved.get("stamp") == stock.stamp:
            point = _Checkpoint(**saved)
        else:
            # Only one commit can tell what an origin no longer says. A first run has nothing to retract.
            point = _Checkpoint(stock.stamp, [ranges.Range()] if earlier else source.pieces(origin, stock))
        with progress.bar(f"Reading {name}", stock.fragments, " fragments") as bar:
            bar.update(point.fragments)
            while point.committed < len(point.pieces):
                spool, rejects = _read(dataset, source, origin, point, bar.update)
                rejects.store()
                migrated.written += _commit(dataset, name, spool, None if point.committed else earlier, allow_shrink)
                rejects.report(replace=False)
                point.committed += 1
                state["done"][name] = asdict(point)
                dataset.tags.set(_TAG, state)
        migrated.written.rejected += point.rejected
        lost[name] = point.lost
    migrated.origins = list(stored.values())
    migrated.counts += _compare(dataset, census, stored, lost)
    # The next run reads everything again, which also mends whatever made the counts differ.
    dataset.tags.set(_TAG, state | {"origins": migrated.origins, "done": {}})


def _superseding(dataset: DatasetFolder, origin: str) -> Rejects:
    """Rejects that, once reported, take the place of those of earlier runs."""
    rejects = Rejects(dataset, origin)
    rejects.examples |= {entry["file"]: [] for entry in current(dataset, origin) if entry["file"].startswith(_LABEL)}
    return rejects


def _read(
    dataset: DatasetFolder, source: OldDataset, origin: str, point: _Checkpoint, advance: Callable[[int], object]
) -> tuple[Spool, Rejects]:
    """Read the next piece, and add it to the checkpoint's counts."""
    name, spool, erased = origins.stored_as(origin), Spool(), Erased(dataset.storage)
    rejects = Rejects(dataset, name) if point.committed else _superseding(dataset, name)
    label = _LABEL + source.name + (f", part {point.committed + 1}" if len(point.pieces) > 1 else "")
    frames = streams.numbered(source.read(origin, ranges.Range(*point.pieces[point.committed])))
    for block in threaded(partial(source.block, origin), frames):
        rejects.add(label, block.checked.rejects)
        point.lost += block.lost
        for frame in block.checked.frames:
            spool.add(frame)
            point.lost += _purged(frame, erased)
        point.fragments += block.fragments
        advance(block.fragments)
    point.rejected += len(rejects)
    return spool, rejects


def _purged(frame: pl.DataFrame, erased: Erased) -> list[str]:
    """The writer turns away what was purged here, which is no fault of the migration."""
    allowed = erased.drop_from(frame)
    if len(allowed) == len(frame):
        return []
    return frame.select(_FRAGMENT).unique().join(allowed, on=_FRAGMENT, how="anti")["entity_id"].to_list()


def _earlier(dataset: DatasetFolder, origin: str) -> _Scope:
    """What earlier runs wrote to this origin, as opposed to what was imported there."""
    present = pl.DataFrame({"source": list(Snapshot([Translog(dataset)]).sources(origin))}, {"source": pl.String})
    earlier = present.filter(origins.is_migrated)["source"].to_list()
    return "origin" if earlier and len(earlier) == len(present) else earlier or None


def _commit(dataset: DatasetFolder, origin: str, spool: Spool, replace: _Scope, allow_shrink: bool) -> Written:
    return writer.commit(dataset, Batch(origin, "migrate", spool, replace, keep_half=not allow_shrink))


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
