"""One run of the analyzer: findings for new texts, then statements for the documents that they change."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from io import BytesIO

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.entities.view import View, view_of
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver.canonical import judged
from lakehouse_assets.sources.analyze import findings, results, tasks
from lakehouse_assets.sources.analyze.findings import Findings
from lakehouse_assets.sources.analyze.known import Known
from lakehouse_assets.sources.analyze.model_selection import ModelSelection
from lakehouse_assets.sources.analyze.stage import TAG, Progress, known_from
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.texts import catalogue
from lakehouse_assets.sources.texts.codes import language_code
from lakehouse_assets.sources.texts.commits import Commits
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.snapshot import Snapshot

LINKED = f"{layout.FINDINGS}/linked.parquet"
"""A hash for each document of all that its statements were made from."""
LINK_BYTES = 2 << 20


class Analysis:
    def __init__(self, run: Run) -> None:
        self.run, self.dataset, self.translog = run, run.dataset, run.translog(with_own=True)
        self.settings = self.dataset.config().analyze
        self.selection = ModelSelection(self.settings.models, self.dataset.label)
        self.files, self.findings = Files(self.dataset.storage), Findings(self.dataset)
        self.textless = catalogue.textless_parts(self.translog, self.dataset.tags.load(TAG, Progress).textless)
        self.catalogue = catalogue.analysed(self.translog, self.textless)
        self.commits = Commits(self.dataset, names.ANALYZE, "analyze", TAG)

    def batches(self) -> Iterator[Batch]:
        """Each batch must be committed before the next is asked for."""
        gone = Snapshot([self.translog]).sources(names.ANALYZE) - set(self.catalogue["entity_id"])
        yield from self.commits.batches([], gone)
        done = Progress(self.textless, self.catalogue["entity_id"].n_unique(), self.selection.identity)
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
        self.commits.announce()
        self.dataset.tags.set(TAG, asdict(done))

    def _analyzed(self) -> pl.DataFrame:
        rows = tasks.matched(self.findings, self.catalogue, self.selection)
        if len(waiting := tasks.pending(rows)):
            tasks.analyze(self.dataset, self.files, waiting, self.selection)
            rows = tasks.matched(self.findings, self.catalogue, self.selection)
        return rows

    def _statements(self, rows: pl.DataFrame, known: Known) -> Iterator[tuple[pl.DataFrame, list[str]]]:
        with progress.bar("Linking", len(rows), " texts") as bar:
            for portion in catalogue.portions(rows, LINK_BYTES, "entity_id"):
                found = self.findings.attach(portion)
                content = catalogue.load(self.files, found)
                yield results.statements(found, content, known.find(content)), portion["entity_id"].unique().to_list()
                bar.update(len(portion))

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
        yield from self.commits.batches(self._statements(rows, known))
        if self.commits.since:
            made_from.select("hash").write_parquet(ledger := BytesIO())
            storage.write(LINKED, ledger.getvalue())

    def _fallbacks(self, rows: pl.DataFrame) -> list[str]:
        longest = rows.unique("entity_id", keep="last").select(spoken=pl.coalesce("given", "language"))
        by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for language, count in longest["spoken"].value_counts().iter_rows():
            if reason := self.selection.fallback(language):
                code = language and language_code(language)
                by_reason[reason][code or "an unknown language"] += count
        return [
            f"{progress.counted(counts.total(), 'document')} in {', '.join(sorted(counts))} "
            f"fell back to the multilingual model, {reason}."
            for reason, counts in sorted(by_reason.items())
        ]
