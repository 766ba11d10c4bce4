"""One run of translation: which texts are due, and their statements.

A statement's source says what it was made from, so the translog itself tells what is done.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import polars as pl
from more_itertools import consume

from lakehouse_assets import progress
from lakehouse_assets.lake import names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.ingest.entities import pieces
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.models.installed import DETECTOR
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.texts import catalogue, commits
from lakehouse_assets.sources.translation import languages, memory
from lakehouse_assets.sources.translation.pairs import Pairs
from lakehouse_assets.sources.translation.stage import TAG, Met
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog

TASK_SENTENCES = 1024
_is_translated = ~pl.col("source").str.ends_with(" ")


def forget(dataset: DatasetFolder) -> None:
    texts = catalogue.bodies(Translog(dataset)).select("text").unique()
    for store in (memory.store(dataset), languages.store(dataset)):
        store.retain(texts)


class Translation:
    def __init__(self, run: Run) -> None:
        self.run, self.dataset, self.pairs = run, run.dataset, Pairs(run.dataset)
        self.files, self.languages = Files(run.dataset.storage), languages.store(run.dataset)
        self.memory = memory.Memory(run.dataset, self.files, self.pairs)
        self.obstacle = installed.obstacle([DETECTOR])

    @cached_property
    def textless(self) -> list[str]:
        return catalogue.textless_parts(self.run.translog(), self.dataset.tags.load(TAG, Met).textless)

    def _recipe(self, found: Sequence[str]) -> str | None:
        """All that decides a translation, beside the text. Empty if none is needed, and None if none can be made."""
        pairs = {language: self.pairs.of(language) for language in found if language not in self.pairs.kept}
        if not all(pairs.values()):
            return None
        identities = {language: pair.identity for language, pair in pairs.items() if pair}
        return fingerprint(self.run.stage.version, self.pairs.to, found, identities)[:12] if pairs else ""

    @cached_property
    def texts(self) -> pl.DataFrame:
        """The catalogue, with the `source` that each text's statements are to have. Null leaves them as they are."""
        rows = catalogue.bodies(self.run.translog(), self.textless)
        rows = rows.with_columns(subject=pl.concat_str("entity_id", "schema", "text", separator=" "))
        if self.obstacle or not self.pairs.to or rows.is_empty():
            return rows.with_columns(languages=pl.lit([], pl.List(pl.String)), source=pl.lit(None, pl.String))
        rows = languages.added(self.languages, self.files, rows, self.pairs.detector)
        found = rows["languages"].list.join(" ")
        recipes = {own: self._recipe(own.split()) for own in found.unique()}
        return rows.with_columns(source=pl.col("subject") + " " + found.replace_strict(recipes, return_dtype=pl.String))

    @cached_property
    def written(self) -> pl.DataFrame:
        sources = Snapshot([Translog(self.dataset)]).sources(names.TRANSLATION)
        return pl.DataFrame({"source": sorted(sources)}, {"source": pl.String})

    @cached_property
    def due(self) -> pl.DataFrame:
        rows, is_trusted = self.texts.filter(_is_translated), self.run.is_intact and not self.run.options.force
        return rows.join(self.written, on="source", how="anti", maintain_order="left") if is_trusted else rows

    def plan(self) -> Iterator[dict[str, list[Any]]]:
        for rows, _ in self.memory.lacking(self.due):
            yield from (task.to_dict(as_series=False) for task in rows.iter_slices(TASK_SENTENCES))

    def work(self, task: dict[str, list[Any]]) -> None:
        consume(self.memory.learn(pl.DataFrame(task, memory.SENTENCE)))

    def _statements(self) -> Iterator[tuple[pl.DataFrame, list[str]]]:
        for texts, translations in self.memory.translated(self.due):
            rows, owners = [], texts.select("entity_id", "schema", "source").rows()
            for number, text in translations.items():
                id_, kind, source = owners[number]
                language = "translatedTextLanguage" if kind == "Page" else "translatedLanguage"
                rows += [(id_, kind, "translatedText", piece, source) for piece in pieces(text)]
                rows.append((id_, kind, language, self.pairs.to or "", source))
            yield commits.statements(rows), texts["source"].to_list()

    def _outdated(self) -> list[str]:
        """The sources whose text is gone, or is to have another translation or none."""
        left = self.texts.filter(pl.col("source").is_null())["subject"]
        is_left = pl.col("source").str.replace(r" \w+$", "").is_in(left.implode())
        return self.written.join(self.texts, on="source", how="anti").filter(~is_left)["source"].to_list()

    def _outcome(self) -> Met:
        done = Met(self.textless, self.texts.filter(_is_translated)["document"].n_unique())
        if not self.pairs.to or self.texts.is_empty():
            return done
        found = self.texts.select("document", "languages").explode("languages", empty_as_null=False).unique()
        done.languages = sorted(found["languages"].unique())
        counts = Counter(language for language in found["languages"] if language not in self.pairs.kept)
        done.note_models([DETECTOR, *sorted(map(self.pairs.name, counts))])
        done.pending = self.texts.filter(pl.col("source").is_null())["document"].n_unique()
        waiting = [(done.pending, "", self.obstacle)] if self.obstacle else []
        waiting += [
            (counts[it], f" in {it}", self.pairs.obstacle(it)) for it in sorted(counts) if not self.pairs.of(it)
        ]
        done.warnings = [
            f"The translation of {progress.counted(count, 'document')}{language} is pending, as {obstacle}."
            for count, language, obstacle in waiting
        ]
        return done

    def build(self) -> None:
        with progress.bar("Translating", catalogue.size_of(self.due), "B") as bar:
            for rows, size in self.memory.lacking(self.due):
                for count in self.memory.learn(rows):
                    bar.update(size * count // len(rows))
                bar.update(0 if len(rows) else size)
        writer = commits.Commits(self.dataset, names.TRANSLATION, "translate", TAG)
        self.run.commit(writer.batches(self._statements(), self._outdated()))
        for store in (self.memory.store, self.languages):
            store.retain(self.texts.select("text").unique())
        writer.announce()
        self.dataset.tags.set(TAG, asdict(self._outcome()))
