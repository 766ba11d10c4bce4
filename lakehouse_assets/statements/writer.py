"""The one writer: files first, then a single translog commit that makes them visible."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial

import polars as pl

from lakehouse_assets import clock, progress
from lakehouse_assets.errors import Conflict, InvalidInput
from lakehouse_assets.lake import jobs, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements import ranges, reconcile, schema, suppressions
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.statements.files import LOG, Files
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.text import patched
from lakehouse_assets.statements.translog import Part, Translog

_ATTEMPTS = 5
_AMENDABLE = ["first_seen", "last_seen", "deleted_at", "state"]
_SMALL_PART_ROWS = 50_000
_SMALL_PARTS_KEPT = 6


def commit(dataset: DatasetFolder, given: Batch | Callable[[Translog], Batch]) -> Written:
    """A function is called under the lock, for a batch that depends on what is there."""
    dataset.create()
    attempts = 0
    while True:
        with dataset.lock() as lease:
            translog = Translog(dataset)
            batch = given if isinstance(given, Batch) else given(translog)
            write = _Write(translog, batch)
            added = write.run()
            if not added:
                return write.counts
            try:
                lease.confirm()
                version = translog.commit(added, write.removed, batch.job)
                break
            except Conflict:
                # Only a writer that lost its lease gets here: it reconciles again, on top of its successor.
                attempts += 1
                if attempts == _ATTEMPTS:
                    raise
    jobs.record(dataset.storage, batch.job, origin=batch.origin, translog_version=version, **asdict(write.counts))
    return write.counts


def commit_all(dataset: DatasetFolder, batches: Iterable[Batch]) -> Written:
    """Commit each batch before the next is asked for, so a source can clean up after its `yield`."""
    return sum((commit(dataset, batch) for batch in batches), Written())


@dataclass
class _Change:
    within: Range
    fresh: pl.DataFrame
    amended: pl.DataFrame
    restored: pl.DataFrame | None
    counts: Written


class _Write:
    """One attempt at a batch, against one version of the translog."""

    def __init__(self, translog: Translog, batch: Batch) -> None:
        names.check_origin(batch.origin)
        self.translog, self.batch = translog, batch
        self.files = Files(translog.storage)
        self.erased = Erased(translog.storage)
        self.now = clock.now()
        self.counts = Written()
        self.removed: list[Part] = []
        self.own = [part for part in translog.parts if part.origin == batch.origin]
        self.suppresses = "state" in batch.statements.columns
        self.others = [
            part for part in translog.parts if part.origin != batch.origin and (self.suppresses or part.edited)
        ]

    def run(self) -> list[Part]:
        marks = self.batch.statements.marks()
        if self.batch.replace:
            marks += [mark for found in threaded(self.files.marks, self.own) for mark in found]
        steps = ranges.cut(marks, [part.first for part in self.own] if self.batch.replace else [])
        with progress.bar(f"Writing {self.batch.origin}", len(steps)) as bar:
            changes = threaded(self._reconcile, steps)
            added = list(threaded(lambda write: write(), self._writes(changes, bar.update)))
        self._check_shrinkage()
        return added + self._fold_small_parts() if added else []

    def _check_shrinkage(self) -> None:
        counts = self.counts
        before, after = counts.unchanged + counts.retracted, counts.unchanged + counts.added + counts.withheld
        if self.batch.keep_half and after * 2 < before:
            raise InvalidInput(
                f'This replace would leave {after:,} of the {before:,} statements of origin "{self.batch.origin}", '
                "so nothing was changed: check the input, or pass --allow-shrink."
            )

    def _reconcile(self, within: Range) -> _Change:
        batch, files = self.batch, self.files
        given = batch.statements.read(within)
        given = schema.complete(schema.empty() if given is None else given, self.translog.dataset.name)
        allowed = self.erased.drop_from(given)
        said = reconcile.distinct(allowed)
        ids = said.filter(ranges.starts("entity_id"))["entity_id"]
        is_named = pl.col("entity_id").is_in(ids.implode())
        in_scope = is_named if batch.replace is None else pl.lit(True)
        if batch.replace not in (None, "origin"):
            in_scope = schema.plain_source.is_in(list(batch.replace))
        is_edited = pl.col("state").is_not_null() & (is_named if batch.replace is None else pl.lit(True))

        columns = [*LOG, "origin", "part", "position"]
        related = (is_edited | is_named) if self.suppresses else is_edited
        own = files.log(self.own, columns, within, None if batch.replace == "origin" else in_scope | related)
        stored = pl.concat([own, files.log(self.others, columns, within, related)]).with_columns(amended=False)
        has_edits = self.suppresses or stored["state"].null_count() < len(stored)
        if has_edits and batch.revive:
            stored = suppressions.revive(stored, ids, files, self.now)

        is_own = stored.select((pl.col("origin") == batch.origin) & in_scope).to_series()
        outcome = reconcile.reconcile(said, files.content(stored.filter(is_own), reconcile.COMPARED), batch, self.now)
        stored = pl.concat([outcome.stored.drop(reconcile.COMPARED), stored.filter(~is_own)])
        fresh = outcome.fresh.with_columns(
            ranges.row_size(), origin=pl.lit(batch.origin), deleted_at=pl.lit(None, schema.TIME)
        )
        counts = Written(unchanged=outcome.unchanged, retracted=outcome.retracted, withheld=len(given) - len(allowed))
        restored = None
        if has_edits:
            enforced = suppressions.enforce(fresh, stored, files, self.now)
            fresh, stored, restored = enforced.fresh, enforced.stored, enforced.restored
            counts += Written(withheld=enforced.withheld, restored=len(restored))
        counts.added = fresh["deleted_at"].null_count()
        return _Change(
            within, fresh, stored.filter("amended").select("part", "position", *_AMENDABLE), restored, counts
        )

    def _writes(self, changes: Iterable[_Change], advance: Callable[[], object]) -> Iterator[Callable[[], Part]]:
        """Gather changes into files of a useful size, holding each only until the sweep has passed it."""
        parts = {part.path: part for part in self.translog.parts}
        amendments: defaultdict[Part, list[pl.DataFrame]] = defaultdict(list)
        fresh: list[pl.DataFrame] = []
        size = 0
        for change in changes:
            advance()
            self.counts += change.counts
            high = change.within.high
            if len(change.fresh):
                fresh.append(change.fresh)
                size += int(change.fresh["size"].cast(pl.Int64).sum())
            if fresh and (high is None or size >= ranges.RANGE_BYTES // 2):
                yield partial(self._append, pl.concat(fresh))
                fresh, size = [], 0
            for (path,), rows in change.amended.partition_by("part", as_dict=True).items():
                amendments[parts[path]].append(rows)
            for part in [part for part in amendments if high is None or part.last < high]:
                self.removed.append(part)
                yield partial(self._amend, part, pl.concat(amendments.pop(part)))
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

    def _amend(self, part: Part, changes: pl.DataFrame) -> Part:
        rows = self.files.log([part], list(LOG))
        amended = (patched(rows[name], changes["position"], changes[name]) for name in _AMENDABLE)
        return self.files.write_part(part.origin, rows.with_columns(amended))

    def _fold_small_parts(self) -> list[Part]:
        """Keep a thousand small writes from making each later one read a thousand files."""
        # Only parts of a like size are folded, so that each row is rewritten just a few times.
        by_size: defaultdict[int, list[Part]] = defaultdict(list)
        for part in self.own:
            if part.rows < _SMALL_PART_ROWS and part not in self.removed:
                by_size[max(part.rows, 512).bit_length() // 3].append(part)
        small = max(by_size.values(), key=len, default=[])[:_SMALL_PARTS_KEPT]
        if len(small) < _SMALL_PARTS_KEPT:
            return []
        self.removed += small
        rows = self.files.log(small, list(LOG)).sort("entity_id", maintain_order=True)
        return [self.files.write_part(self.batch.origin, rows)]
