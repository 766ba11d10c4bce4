"""One run of the analyzer: findings for new texts, then statements for the documents that they change."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from io import BytesIO
from typing import Any

import polars as pl

from lakehouse_assets import clock, progress
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.queue import Queue
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import batched
from lakehouse_assets.sources.analyze import choice, findings, results, tasks, texts
from lakehouse_assets.sources.analyze.findings import Findings
from lakehouse_assets.sources.analyze.known import Known
from lakehouse_assets.sources.analyze.state import TAG, State, output_fingerprint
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


class _Run:
    def __init__(self, state: State) -> None:
        self.state, self.dataset = state, state.dataset
        self.files, self.findings = Files(self.dataset.storage), Findings(self.dataset)
        self.textless = texts.textless_parts(state.translog, set(state.record.get("textless", [])))
        self.catalogue = texts.catalogue(state.translog, self.textless)
        self.since: str | None = state.record.get("unannounced_since")

    def _batch(self, statements: Spool, sources: list[str]) -> Batch:
        """Note first that something may be written, so that the indexer hears of it even after a crash."""
        if self.since is None:
            self.since = clock.now().isoformat()
            self.dataset.tags.set(TAG, {"unannounced_since": self.since, "textless": self.textless})
        return Batch(names.ANALYZE, "analyze", statements, replace=sources, touch=False)

    def _orphans(self) -> Iterator[Batch]:
        if gone := Snapshot([self.state.translog]).sources(names.ANALYZE) - set(self.catalogue["entity_id"]):
            yield self._batch(Spool(), sorted(gone))

    def batches(self, force: bool) -> Iterator[Batch]:
        state = self.state
        yield from self._orphans()
        report: dict[str, Any] = {"documents": self.catalogue["entity_id"].n_unique(), "warnings": []}
        if self.catalogue.is_empty() or not state.settings.enabled or state.choice.obstacle:
            if state.settings.enabled and report["documents"]:
                waiting = progress.counted(report["documents"], "document")
                report["warnings"] = [f"The analysis of {waiting} is pending, as {state.choice.obstacle}."]
            if next(self.dataset.storage.keys(layout.FINDINGS), None):
                self.findings.retain(self.catalogue.select("text").unique())
                self.dataset.storage.delete([LINKED])
        else:
            rows = self._analyzed()
            yield from self._linked(rows, is_trusted=state.is_intact and not force)
            self.findings.retain(rows.select(findings.KEY).unique())
            report["warnings"] = self._fallbacks(rows) + state.passed_over
        translog = Translog(self.dataset) if self.since else state.translog
        self._announce(translog)
        done = {"inputs": state.inputs, "output": output_fingerprint(translog), "textless": self.textless}
        self.dataset.tags.set(TAG, done | report)

    def _analyzed(self) -> pl.DataFrame:
        models = self.state.choice
        choice.check(models.configured, self.dataset.label)
        rows = tasks.matched(self.catalogue, self.findings, models)
        if len(waiting := tasks.pending(rows)):
            tasks.analyze(self.dataset, self.files, waiting, models)
            rows = tasks.matched(self.catalogue, self.findings, models)
        return rows

    def _linked(self, rows: pl.DataFrame, is_trusted: bool) -> Iterator[Batch]:
        storage, known = self.dataset.storage, Known(self.state.views)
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
        by_reason: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        for language, count in longest["spoken"].value_counts().iter_rows():
            if reason := self.state.choice.fallback(language):
                by_reason[reason][(language and choice.language_code(language)) or "an unknown language"] += count
        return [
            f"{progress.counted(sum(counts.values()), 'document')} in {', '.join(sorted(counts))} "
            f"fell back to the multilingual model, {reason}."
            for reason, counts in sorted(by_reason.items())
        ]

    def _announce(self, translog: Translog) -> None:
        """Queue the ids of the entities that gained or lost a statement."""
        if self.since is None:
            return
        since, queue = datetime.fromisoformat(self.since), Queue(self.dataset.storage, "index")
        is_new = pl.max_horizontal("first_seen", "deleted_at").dt.replace_time_zone(None) >= since
        own = (part for part in translog.parts if part.origin == names.ANALYZE)
        found = (self.files.log([part], ["entity_id"], where=is_new)["entity_id"] for part in own)
        for ids in batched((id_ for column in found for id_ in column.unique(maintain_order=True)), _IDS_PER_TASK):
            queue.put({"ids": sorted(set(ids))})


def batches(dataset: DatasetFolder, force: bool = False) -> Iterator[Batch]:
    """Each batch must be committed before the next is asked for. `force` links all documents again."""
    with dataset.lock("analyze"):
        state = State(dataset)
        if force or not state.is_fresh:
            yield from _Run(state).batches(force)
