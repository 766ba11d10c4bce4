"""One version of a dataset with merges applied, read range by range or entity by entity."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeVar

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements import ontology, ranges, reconcile, schema
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.parts import Part
from lakehouse_assets.statements.ranges import Range, Spans
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.text import patched
from lakehouse_assets.statements.translog import LIFTED, ORPHANED, SUPPRESSION, Translog

T = TypeVar("T")

_FROM_LOG = ["entity_id", "origin", "source", "file", "row", "first_seen", "last_seen", "deleted_at", "state"]
_FROM_FILES = [name for name in schema.STORED if name != "entity_id"]
_TIES = ["entity_id", "id", "origin", "source"]
_FEW_IDS = 16

is_live = pl.col("deleted_at").is_null()
is_orphaned = pl.col("state").eq_missing(ORPHANED)


@dataclass
class Section:
    """All that is known about some entities."""

    rows: pl.DataFrame
    """Their live statements in export order, with `canonical_id`, and with references rewritten."""
    retracted: pl.DataFrame
    """When each `canonical_id` last lost a statement."""
    links: Links


def selecting(ids: pl.Series) -> tuple[pl.Expr, Callable[[Part], bool]]:
    """Which rows of the translog are about these ids, and which parts may have any."""
    ids = ids.sort()
    # Row groups are skipped by equality, but not by membership.
    few = pl.any_horizontal(pl.lit(False), *(pl.col("entity_id") == id_ for id_ in ids[:_FEW_IDS]))
    where = few if len(ids) <= _FEW_IDS else pl.col("entity_id").is_in(ids.implode())
    return where, lambda part: ids.search_sorted(part.first, "left") < ids.search_sorted(part.last, "right")


class Snapshot:
    def __init__(
        self, translogs: Sequence[Translog], judged: Links | None = None, concealed: Sequence[str] = ()
    ) -> None:
        """More than one translog make a collection. No entity goes by, or lists, a `concealed` id."""
        self._stores = [(Files(translog.storage, translog.manifest), translog.parts) for translog in translogs]
        self._names, self._concealed = [translog.dataset.name for translog in translogs], concealed
        self._parts = [(files, part) for files, parts in self._stores for part in parts]
        self._starts = [part.first for _, part in self._parts]
        self._judged = judged or Links()
        self.spans: Spans | None = None

    def narrowed(self, spans: Spans) -> "Snapshot":
        """Its `ranges` and their sections have only the entities whose canonical ids lie in these spans."""
        narrowed = copy(self)
        narrowed.spans = spans
        for name in ("_arriving", "_marks", "_moved", "ranges"):
            vars(narrowed).pop(name, None)
        return narrowed

    @cached_property
    def links(self) -> Links:
        where = is_live & pl.col("canonical_id").is_not_null()
        own = [
            files.log([part], ["entity_id", "canonical_id"], where=where).unique().rename({"entity_id": "id"})
            for files, part in self._parts
            if part.merged
        ]
        links = self._judged.including(pl.concat(own)) if own else self._judged
        return links.concealing(self._concealed) if self._concealed else links

    def _read(
        self,
        within: Range,
        where: pl.Expr | Spans | None = None,
        is_needed: Callable[[Part], bool] = bool,
        history: bool = False,
        without: pl.Series | None = None,
    ) -> pl.DataFrame:
        """Translog rows with their statements. Of retracted ones only the time is read, unless asked for."""
        found = []
        for name, (files, parts) in zip(self._names, self._stores, strict=True):
            log = files.log(list(filter(is_needed, parts)), _FROM_LOG, within, where)
            log = log if without is None else log.filter(~pl.col("entity_id").is_in(without.implode()))
            log = log.with_columns(member=pl.lit(name)) if self._names[1:] else log
            ids = log["entity_id"]
            log = log.with_columns(canonical_id=ranges.by_run(ids, self.links.canonical) if len(self.links) else ids)
            if not history and log["deleted_at"].null_count() < len(log):
                ended = log.filter(~is_live & ~is_orphaned & (pl.col("deleted_at") != pl.col("first_seen")))
                found.append(ended.group_by("canonical_id").agg(pl.col("deleted_at").max(), value=pl.lit("")))
                log = log.filter(is_live | is_orphaned)
            found.insert(0, files.content(log, _FROM_FILES))
        return pl.concat(found, how="diagonal")

    @cached_property
    def _arriving(self) -> pl.DataFrame:
        """The merged ids whose canonical id lies in the spans."""
        return self.links.table.filter(self.spans.holds("canonical_id")) if self.spans else self.links.table

    @cached_property
    def _marks(self) -> list[ranges.Mark]:
        asked: list[tuple[Files, Part, pl.Expr | Spans | None]] = [(*pair, self.spans) for pair in self._parts]
        if self.spans:
            arrives, is_needed = selecting(self._arriving["id"])
            asked += [(files, part, arrives) for files, part in self._parts if is_needed(part)]
        return [mark for found in threaded(lambda each: each[0].marks(*each[1:]), asked) for mark in found]

    @cached_property
    def _moved(self) -> Spool:
        """The rows of merged entities, put where their canonical id sorts."""

        def leaving(within: Range) -> pl.DataFrame:
            merged = within.of(self._arriving, "id")["id"]
            return self._read(within, *selecting(merged)) if len(merged) else schema.empty()

        steps = ranges.cut(self._marks, self._starts) if len(self._arriving) else []
        return Spool(threaded(leaving, steps), key="canonical_id")

    @cached_property
    def ranges(self) -> list[Range]:
        return ranges.cut(self._marks + self._moved.marks(), self._starts)

    def section(self, within: Range) -> Section:
        """The entities of one range."""
        merged = within.of(self.links.table, "id")["id"]
        rows = self._read(within, self.spans, without=merged if len(merged) else None)
        if len(self.links) and "ranges" in vars(self):
            arrived = self._moved.read(within)
        else:
            # A worker that is given one range fetches its members, rather than moving all merged rows.
            members = self.links.arriving(within)
            arrived = self._read(Range(), *selecting(members)) if len(members) else None
        return self._section(rows if arrived is None else pl.concat([rows, arrived], how="diagonal"))

    def _section(self, rows: pl.DataFrame) -> Section:
        if rows["state"].null_count() < len(rows):
            # A correction is filed under one of the ids that were merged, and stands as long as any of them does.
            stands = is_orphaned & pl.col("canonical_id").is_in(rows.filter(is_live)["canonical_id"].unique().implode())
            rows = rows.with_columns(deleted_at=pl.when(~stands).then("deleted_at"))
        retracted = rows.select("canonical_id", "deleted_at").drop_nulls().group_by("canonical_id").max()
        return Section(self._arrange(rows.filter(is_live) if len(retracted) else rows), retracted, self.links)

    def _arrange(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(prop_type=ontology.prop_type("schema"), stored_value="value")
        is_in_order = len(rows) > 0 and rows["row"].is_sorted() and (rows["file"] == rows["file"][0]).all()
        if len(self.links):
            places = (rows["prop_type"] == "entity").arg_true()
            references = rows["entity_id", "prop", "value"][places]
            references = references.with_columns(self.links.canonical(references["value"]))
            rows = rows.with_columns(patched(rows["value"], places, references["value"]))
            ascends = ranges.starts("entity_id") | ranges.starts("prop") | (pl.col("value") > pl.col("value").shift())
            is_in_order = is_in_order and references.select(ascends.all()).item()
            is_in_order = is_in_order and (rows["canonical_id"] == rows["entity_id"]).all()
        if not is_in_order:
            rows = ranges.in_order(rows, "canonical_id", *_TIES)
        rows = rows.with_columns(stored_origin="origin")
        has_own = pl.col("source").str.starts_with(schema.OWN_ORIGIN)
        if rows.select(has_own.any()).item():
            own = schema.plain_source.str.strip_prefix(schema.OWN_ORIGIN).str.split(schema.SUB_SOURCE).list.first()
            rows = rows.with_columns(origin=pl.when(has_own).then(own).otherwise("origin"))
        return rows.drop("file", "row")

    def sweep(self, work: Callable[[Section], T], label: str = "Reading") -> Iterator[T]:
        """Apply `work` to every range, on all cores, and give the results in id order."""
        with progress.bar(label, len(self.ranges)) as bar:
            for result in threaded(lambda within: work(self.section(within)), self.ranges):
                bar.update()
                yield result

    def clusters(self, ids: Iterable[str]) -> pl.Series:
        """These ids, and all that are merged with them."""
        canonical = self.links.canonical(pl.Series(list(ids), dtype=pl.String)).unique()
        return pl.concat([canonical, self.links.members(canonical)["id"]])

    def lookup(self, ids: Iterable[str]) -> Section:
        """The entities that have any of these ids, or were merged from them."""
        return self._section(self._read(Range(), *selecting(self.clusters(ids))))

    def history(self, ids: Iterable[str]) -> pl.DataFrame:
        """Every row about these entities: retracted ones and suppressions, too."""
        return self._arrange(self._read(Range(), *selecting(self.clusters(ids)), history=True))

    def known(self, ids: pl.Series, *, live: bool = False) -> pl.Series:
        """Those of the ids that a statement is or was about, merges aside."""
        where, is_needed = selecting(ids)
        where &= is_live if live else ~pl.col("state").is_in([SUPPRESSION, LIFTED]).fill_null(False)
        parts = (pair for pair in self._parts if is_needed(pair[1]))
        found = threaded(lambda pair: pair[0].log([pair[1]], ["entity_id"], where=where)["entity_id"].unique(), parts)
        return pl.concat([ids.clear(), *found]).unique()

    def scan(
        self, columns: Sequence[str], where: pl.Expr, without: str | None = None, since: datetime | None = None
    ) -> Iterator[pl.DataFrame]:
        """Live statements that match, file by file and without merges: cheaper than a sweep.

        `since` adds those that were retracted from then on.
        """
        counts = is_live if since is None else is_live | (pl.col("deleted_at").dt.replace_time_zone(None) >= since)
        counts |= is_orphaned if len(self._judged) or any(part.merged for _, part in self._parts) else False

        def matches(pair: tuple[Files, Part]) -> pl.DataFrame:
            files, part = pair
            log = files.log([part], ["file", "row", "origin", "source"], where=counts if part.deleted else None)
            tested = [name for name in where.meta.root_names() if name not in log]
            log = files.content(log, list(dict.fromkeys(tested))).filter(where)
            return files.content(log, [name for name in columns if name not in log]).select(columns)

        return threaded(matches, (pair for pair in self._parts if pair[1].origin != without))

    def formerly(self, referent: str) -> list[str]:
        """The entities that were imported with this id among their referents."""
        found = self.scan(["entity_id", "value"], pl.col("original_value") == schema.REFERENT)
        return sorted({id_ for rows in found for id_ in rows.filter(pl.col("value") == referent)["entity_id"]})

    def sources(self, origin: str) -> set[str]:
        """The sources for which this origin says anything, even if an edit withholds it."""
        where = reconcile.is_asserted
        found = (
            files.log([part], ["source"], where=where).unique() for files, part in self._parts if part.origin == origin
        )
        return {source for rows in found for source in rows.select(schema.plain_source).to_series()}
