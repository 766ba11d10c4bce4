"""The one writer: files first, then a single translog commit that makes them visible."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from lakehouse_assets import clock, progress
from lakehouse_assets.errors import Conflict, InvalidInput
from lakehouse_assets.lake import jobs, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements import opening, ranges, reconcile, schema, suppressions
from lakehouse_assets.statements.amendments import AMENDABLE, Amended, Edition, amend
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.statements.files import LOG, Files
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.parts import Part
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.reconcile import Change
from lakehouse_assets.statements.snapshot import selecting
from lakehouse_assets.statements.translog import ORPHANED, WITHHELD, Translog

_ATTEMPTS = 5
_MOST_LOST_TO_REJECTS = 0.2


def commit(dataset: DatasetFolder, given: Batch | Callable[[Translog], Batch]) -> Written:
    """A function is called under the lock, for a batch that depends on what is there."""
    dataset.create()
    for attempt in range(1, _ATTEMPTS + 1):
        with dataset.lock() as lease:
            translog = opening.for_writing(dataset, lease)
            batch = given if isinstance(given, Batch) else given(translog)
            write = _Write(translog, batch)
            edition = write.run()
            if batch.before_commit:
                batch.before_commit(write.now)
            if not edition.added:
                return write.counts
            try:
                lease.confirm()
                version = translog.commit(edition.added, edition.removed, batch.job, write.files.written)
                break
            except Conflict:
                # Only a writer that lost its lease gets here: it reconciles again, on top of its successor.
                if attempt == _ATTEMPTS:
                    raise
    jobs.record(dataset.storage, batch.job, origin=batch.origin, translog_version=version, **asdict(write.counts))
    return write.counts


def commit_all(dataset: DatasetFolder, batches: Iterable[Batch]) -> Written:
    """Commit each batch before the next is asked for, so a source can clean up after its `yield`."""
    return sum((commit(dataset, batch) for batch in batches), Written())


class _Write:
    """One attempt at a batch, against one version of the translog."""

    def __init__(self, translog: Translog, batch: Batch) -> None:
        names.check_origin(batch.origin)
        self.translog, self.batch = translog, batch
        self.files = Files(translog.storage, translog.manifest)
        self.erased = Erased(translog.storage, translog.manifest)
        self.counts, self.losses, self.sizes = Written(), Counter[str](), Counter[str]()
        self.own = [part for part in translog.parts if part.origin == batch.origin]
        self.others = [part for part in translog.parts if part.origin != batch.origin]
        self.edits = [part for part in translog.parts if part.origin.startswith(names.EDIT_PREFIX)]
        self.is_edit = batch.origin.startswith(names.EDIT_PREFIX)
        self.now = self._time_of_edit() if self.is_edit else clock.now()
        self.revived = pl.Series(dtype=pl.String)

    def _time_of_edit(self) -> datetime:
        """Edits rank by their times, so each must be after the one committed before it, whatever the clocks said."""
        times = (self.files.log([part], ["first_seen"]).select(pl.max("first_seen")).item() for part in self.edits)
        return max([clock.now(), *(time + timedelta(microseconds=1) for time in times)])

    def run(self) -> Edition:
        marks = self.batch.statements.marks() + (self.batch.rejected.marks() if self.batch.rejected else [])
        if self.batch.replace:
            marks += [mark for found in threaded(self.files.marks, self.own) for mark in found]
        steps = ranges.cut(marks, [part.first for part in self.own] if self.batch.replace else [])
        if self.batch.revive and self.edits:
            self.revived = self._merged_with_named(self.batch.revive(self.translog), steps)
        edition = Edition(self.files, self.translog.parts)
        with progress.bar(f"Writing {self.batch.origin}", len(steps)) as bar:
            for result in threaded(lambda write: write(), self._writes(steps, bar.update)):
                edition.take(result)
        self._check_losses()
        self._check_shrinkage()
        edition.finish()
        return edition

    def _merged_with_named(self, links: Links, steps: list[Range]) -> pl.Series:
        """The deleted ids that return with one that the batch names, in whichever range they lie."""
        if not len(links) or (deleted := suppressions.deleted_together(self.edits, self.files, links)).is_empty():
            return self.revived
        near = (within for within in steps if deleted.select(within.holds("entity_id").any()).item())
        given = (rows for rows in map(self.batch.statements.read, near) if rows is not None)
        named = {id_ for rows in given for id_ in deleted.join(rows, on="entity_id", how="semi")["canonical_id"]}
        return deleted.filter(pl.col("canonical_id").is_in(list(named)))["entity_id"].unique().sort()

    def _check_shrinkage(self) -> None:
        counts = self.counts
        before, after = counts.unchanged + counts.retracted, counts.unchanged + counts.added + counts.withheld
        if self.batch.keep_half and after * 2 < before:
            raise InvalidInput(
                f'This replace would leave {after:,} of the {before:,} statements of origin "{self.batch.origin}", '
                "so nothing was changed: check the input, or pass --allow-shrink."
            )

    def _check_losses(self) -> None:
        for prop, lost in self.losses.most_common():
            if lost > _MOST_LOST_TO_REJECTS * self.sizes[prop]:
                raise InvalidInput(
                    f"This replace would retract {lost:,} of the {self.sizes[prop]:,} values of {prop} in origin "
                    f'"{self.batch.origin}", since their successors are rejected, so nothing was changed: mend the '
                    "input, or pass --allow-shrink."
                )

    def _edited(self, within: Range, ids: pl.Series) -> pl.Series:
        """The ids that an edit stands on, as far as this batch can bear on them."""
        found = self.files.log(self.edits, ["entity_id"], within, reconcile.is_asserted)["entity_id"]
        if self.batch.enforce_all:
            withheld = self.files.log(self.translog.parts, ["entity_id"], within, pl.col("state") == WITHHELD)
            found = pl.concat([found, withheld["entity_id"]])
        elif self.batch.replace is None:
            found = found.filter(found.is_in(ids.implode()))
        return pl.concat([found, ids]).unique() if self.is_edit else found.unique()

    def _reconcile(self, within: Range) -> Change:
        """Of the stored rows, it gives only the amendments."""
        batch, files = self.batch, self.files
        given = batch.statements.read(within)
        given = schema.complete(schema.empty() if given is None else given, self.translog.dataset.name)
        allowed = self.erased.drop_from(given)
        incoming = reconcile.distinct(allowed)
        ids = incoming.filter(ranges.starts("entity_id"))["entity_id"]
        in_scope = pl.col("entity_id").is_in(ids.implode()) if batch.replace is None else pl.lit(True)
        if batch.replace not in (None, "origin"):
            in_scope = schema.plain_source.is_in(list(batch.replace))
        if len(self.revived):
            ids = pl.concat([ids, within.of(self.revived.to_frame(), "entity_id")["entity_id"]])
        edited = self._edited(within, ids)
        is_edited, may_hold_edited = selecting(edited)

        columns = [*LOG, "origin", "part", "position"]
        own = files.log(self.own, columns, within, None if batch.replace == "origin" else in_scope | is_edited)
        others = files.log(list(filter(may_hold_edited, self.others)), columns, within, is_edited)
        stored = pl.concat([own, others]).with_columns(amended=False)
        if len(edited) and batch.revive:
            stored = suppressions.revive(stored, ids, files, self.now)

        is_own = stored.select((pl.col("origin") == batch.origin) & in_scope).to_series()
        compared = ["id", *reconcile.COMPARED, *(["prop"] if batch.rejected else [])]
        current = files.content(stored.filter(is_own), compared)
        change = reconcile.reconcile(incoming, current, batch, self.now)
        if batch.rejected:
            reconcile.count_losses(change, incoming, current, batch.rejected.read(within))
        change.stored = pl.concat([change.stored.drop(compared), stored.filter(~is_own)])
        change.fresh = change.fresh.with_columns(
            ranges.row_size(), origin=pl.lit(batch.origin), deleted_at=pl.lit(None, schema.TIME)
        )
        change.counts.withheld = len(given) - len(allowed)
        if len(edited):
            suppressions.enforce(change, edited, files, self.now)
        change.counts.added = change.fresh["deleted_at"].null_count() + int((change.fresh["state"] == ORPHANED).sum())
        change.stored = change.stored.filter("amended").select("part", "position", *AMENDABLE)
        return change

    def _writes(self, steps: list[Range], advance: Callable[[], object]) -> Iterator[Callable[[], Part | Amended]]:
        """Gather changes into files of a useful size, holding each only until the sweep has passed it."""
        parts = {part.path: part for part in self.translog.parts}
        amendments: defaultdict[Part, list[pl.DataFrame]] = defaultdict(list)
        fresh: list[pl.DataFrame] = []
        size = 0
        for (_, high), change in zip(steps, threaded(self._reconcile, steps), strict=True):
            advance()
            self.counts += change.counts
            self.losses += change.losses
            self.sizes += change.sizes
            if len(change.fresh):
                fresh.append(change.fresh)
                size += int(change.fresh["size"].cast(pl.Int64).sum())
            if fresh and (high is None or size >= ranges.RANGE_BYTES // 2):
                yield partial(self._append, pl.concat(fresh))
                fresh, size = [], 0
            for (path,), rows in change.stored.partition_by("part", as_dict=True).items():
                amendments[parts[path]].append(rows)
            for part in [part for part in amendments if high is None or part.last < high]:
                yield partial(amend, self.files, part, pl.concat(amendments.pop(part)))
            if change.restored is not None:
                for (origin,), rows in change.restored.sort("entity_id").partition_by("origin", as_dict=True).items():
                    yield partial(self.files.write_part, origin, rows)

    def _append(self, rows: pl.DataFrame) -> Part:
        origin = self.batch.origin
        is_unwritten = rows["file"].is_null()
        if is_unwritten.all():
            rows = self.files.write_statements(origin, rows)
        elif is_unwritten.any():
            written = self.files.write_statements(origin, rows.filter(is_unwritten))
            rows = pl.concat([written, rows.filter(~is_unwritten)]).sort("entity_id", maintain_order=True)
        return self.files.write_part(origin, rows)
