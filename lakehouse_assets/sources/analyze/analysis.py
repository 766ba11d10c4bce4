"""One run of the analyzer: findings for new texts, then statements for the documents that they change."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from io import BytesIO

import polars as pl

from lakehouse_assets import clock, progress
from lakehouse_assets.entities.view import View, view_of
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.queue import Queue
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import batched
from lakehouse_assets.resolver.canonical import judged
from lakehouse_assets.sources.analyze import findings, model_selection, results, tasks, texts
from lakehouse_assets.sources.analyze.findings import Findings
from lakehouse_assets.sources.analyze.known import Known
from lakehouse_assets.sources.analyze.model_selection import ModelSelection
from lakehouse_assets.sources.analyze.stage import TAG, Progress, known_from
from lakehouse_assets.sources.run import Run
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog

LINKED = f"{layout.FINDINGS}/linked.parquet"
"""A hash for each document of all that its statements were made from."""
LINK_BYTES = 2 << 20
COMMIT_BYTES = 60 << 20
_IDS_PER_TASK = 10_000


class Analysis:
    def __init__(self, run: Run) -> None:
        self.run, self.dataset, self.translog = run, run.dataset, run.translog(with_own=True)
        self.settings = self.dataset.config().analyze
        self.selection = ModelSelection(self.settings.models)
        self.files, self.findings = Files(self.dataset.storage), Findings(self.dataset)
        last = self.dataset.tags.load(TAG, Progress)
        self.textless, self.since = texts.textless_parts(self.translog, set(last.textless)), last.unannounced_since
        self.catalogue = texts.catalogue(self.translog, self.textless)

    def _batch(self, statements: Spool, sources: list[str]) -> Batch:
        """Note first that something may be written, so that the index queue hears of it even after a crash."""
        if self.since is None:
            self.since = clock.now().isoformat()
            self.dataset.tags.set(TAG, asdict(Progress(self.textless, self.since)))
        return Batch(names.ANALYZE, "analyze", statements, replace=sources, touch=False)

    def batches(self) -> Iterator[Batch]:
        """Each batch must be committed before the next is asked for."""
        if gone := Snapshot([self.translog]).sources(names.ANALYZE) - set(self.catalogue["entity_id"]):
            yield self._batch(Spool(), sorted(gone))
        done = Progress(self.textless, None, self.catalogue["entity_id"].n_unique(), self.selection.identity)
        if self.catalogue.is_empty() or not self.settings.enabled or self.selection.obstacle:
            if self.settings.enabled and done.documents:
                waiting = progress.counted(done.documents, "document")
                done.warnings = [f"The analysis of {waiting} is pending, as {self.selection.obstacle}."]
            if next(self.dataset.storage.keys(layout.FINDINGS), None):
                self.findings.retain(self.catalogue.select("text").unique())
                self.dataset.storage.delete([LINKED])
        else:
            rows, (others, passed_over) = self._analyzed(), known_from(self.dataset)
            views = (view_of(self.dataset.lake.dataset(name), source) for name, source in others.items())
            yield from self._linked(rows, Known([View([self.translog], judged(self.dataset)), *views]))
            self.findings.retain(rows.select(findings.KEY).unique())
            done.warnings = self._fallbacks(rows) + passed_over
        self._announce()
        self.dataset.tags.set(TAG, asdict(done))

    def _analyzed(self) -> pl.DataFrame:
        rows = tasks.matched(self.dataset, self.catalogue, self.selection)
        if len(waiting := tasks.pending(rows)):
            tasks.analyze(self.dataset, self.files, waiting, self.selection)
            rows = tasks.matched(self.dataset, self.catalogue, self.selection)
        return rows

    def _linked(self, rows: pl.DataFrame, known: Known) -> Iterator[Batch]:
        run, storage = self.run, self.dataset.storage
        is_trusted = run.is_intact and not (run.options.force or run.is_outdated)
        parts = pl.concat_str("entity_id", "schema", "text", "model", "has_language", separator=" ", ignore_nulls=True)
        made_from = rows.group_by("entity_id").agg(parts=parts.str.join(" "))
        context = fingerprint(known.fingerprint, self.dataset.name)
        hashes = [hashlib.sha1(f"{context} {own}".encode()).digest() for own in made_from["parts"]]
        made_from = made_from.select("entity_id", hash=pl.Series(hashes, dtype=pl.Binary))
        # Damage can only make a hash differ, and so costs no more than linking again.
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            if is_trusted and (stored := storage.read(LINKED)):
                settled = made_from.join(pl.read_parquet(stored), on="hash", how="semi")
                rows = rows.join(settled, on="entity_id", how="anti", maintain_order="left")
        spool, sources = Spool(), list[str]()
        with progress.bar("Linking", len(rows), " texts") as bar:
            for portion in tasks.portions(rows, LINK_BYTES, "entity_id"):
                found = self.findings.attach(portion)
                content = texts.load(self.files, found)
                spool.add(results.statements(found, content, known.find(content)))
                sources.extend(portion["entity_id"].unique())
                bar.update(len(portion))
                if spool.size >= COMMIT_BYTES:
                    yield self._batch(spool, sources)
                    spool, sources = Spool(), []
        if sources:
            yield self._batch(spool, sources)
        if self.since:
            made_from.select("hash").write_parquet(ledger := BytesIO())
            storage.write(LINKED, ledger.getvalue())

    def _fallbacks(self, rows: pl.DataFrame) -> list[str]:
        longest = rows.unique("entity_id", keep="last").select(spoken=pl.coalesce("given", "language"))
        by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for language, count in longest["spoken"].value_counts().iter_rows():
            if reason := self.selection.fallback(language):
                code = language and model_selection.language_code(language)
                by_reason[reason][code or "an unknown language"] += count
        return [
            f"{progress.counted(counts.total(), 'document')} in {', '.join(sorted(counts))} "
            f"fell back to the multilingual model, {reason}."
            for reason, counts in sorted(by_reason.items())
        ]

    def _announce(self) -> None:
        """Queue the ids of the entities that gained or lost a statement."""
        if self.since is None:
            return
        since, translog = datetime.fromisoformat(self.since), Translog(self.dataset)
        is_new = pl.max_horizontal("first_seen", "deleted_at").dt.replace_time_zone(None) >= since
        own = (part for part in translog.parts if part.origin == names.ANALYZE)
        found = (self.files.log([part], ["entity_id"], where=is_new)["entity_id"] for part in own)
        for ids in batched((id_ for column in found for id_ in column.unique(maintain_order=True)), _IDS_PER_TASK):
            Queue(self.dataset.storage).put(ids=sorted(set(ids)), translog=translog.version)
