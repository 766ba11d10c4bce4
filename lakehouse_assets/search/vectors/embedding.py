"""One run of the vectors stage: which texts lack vectors, and getting them."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.search import vectors
from lakehouse_assets.search.vectors.stage import TAG, VERSION, Embedded, model_of, stamps
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.models.installed import Model
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.texts import catalogue
from lakehouse_assets.sources.texts.store import Store
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.translog import Translog

PART_BYTES = 100_000
"""A longer text is worked on in parts, so that it too resumes and spreads over a cluster."""
TASK_BYTES = 200_000
_OWNER: dict[str, Any] = {"document": pl.String, "page": pl.Int32, "entity_id": pl.String}
_PART: dict[str, Any] = {"text": pl.String, "part": pl.Int32, "model": pl.String}
_TASK: dict[str, Any] = _OWNER | _PART | dict.fromkeys(["file", "prop", "home"], pl.String)
_TASK |= {"row": pl.Int32, "parts": pl.Int32}
_FOUND: dict[str, Any] = {"start": pl.Int32, "end": pl.Int32, "vector": pl.List(pl.Float16)}
_EDGES = [re.compile(pattern) for pattern in (r"\n\s*\n|[.!?]\s|[。！？]", r"\s")]
_EDGE_REACH = 2000


def store(dataset: DatasetFolder) -> Store:
    return Store(dataset, layout.VECTORS, [*_OWNER, *_PART, "start"], pl.Schema(_OWNER | _PART))


def recipe(model: Model) -> str:
    """Vectors are kept under this: all that decides them, beside the text."""
    return f"{model.identity} passages-{VERSION}"


def _texts(translog: Translog, textless: list[str]) -> pl.DataFrame:
    """A document is read by its pages, so that a passage can name one. If they lack much, its body is read too."""
    rows, is_page = catalogue.bodies(translog, textless), pl.col("schema") == "Page"
    in_pages, own = (pl.col("size").cast(pl.Int64).filter(it).sum().over("document") for it in (is_page, ~is_page))
    rows = rows.filter(is_page | (in_pages < own * 0.9))
    # A join would take two nulls for different.
    return rows.with_columns(pl.col("page").fill_null(0))


def forget(dataset: DatasetFolder) -> None:
    store(dataset).retain(_texts(Translog(dataset), []).select(*_OWNER, "text"))


def _edge(text: str, part: int, parts: int) -> int:
    """Where a part starts: after the end of a sentence, if one is near."""
    place = len(text) * part // parts
    found = (pattern.search(text, place, place + _EDGE_REACH) for pattern in _EDGES if part)
    return next((match.end() for match in found if match), place)


class Embedding:
    def __init__(self, run: Run) -> None:
        self.run, self.dataset, self.settings = run, run.dataset, run.dataset.config().embed
        self.files, self.store = Files(run.dataset.storage), store(run.dataset)
        self.model = model_of(run.dataset) if self.settings.enabled else None

    @cached_property
    def textless(self) -> list[str]:
        return catalogue.textless_parts(self.run.translog(), self.dataset.tags.load(TAG, Embedded).textless)

    @cached_property
    def texts(self) -> pl.DataFrame:
        return _texts(self.run.translog(), self.textless)

    def _pending(self, model: Model) -> pl.DataFrame:
        """The parts without vectors. One that another document has too names the `home` to copy them from."""
        rows = self.texts.with_columns(parts=((pl.col("size") - 1) // PART_BYTES + 1).cast(pl.Int32))
        rows = rows.with_columns(part=pl.int_ranges("parts", dtype=pl.Int32), size=pl.col("size") // pl.col("parts"))
        rows = rows.explode("part", empty_as_null=False).with_columns(model=pl.lit(recipe(model)))
        index = self.store.index()
        rows = rows.join(index, on=[*_OWNER, *_PART], how="anti", maintain_order="left")
        rows = rows.join(index.unique([*_PART]).drop(*_OWNER), on=[*_PART], how="left", maintain_order="left")
        # Copies come together, and are worked on once.
        return rows.with_row_index("order").with_columns(pl.col("order").min().over(*_PART)).sort("order")

    def _computed(self, model: Model, parts: pl.DataFrame) -> pl.DataFrame:
        embedder, rows, passages = vectors.embedder.of(model), [], []
        numbers = parts.select(*_PART, "parts").iter_rows()
        for text, (hash_, part, identity, count) in zip(catalogue.load(self.files, parts), numbers, strict=True):
            first, last = _edge(text, part, count), _edge(text, part + 1, count)
            # Even a blank part gets a row, or it would stay pending.
            for start, end in list(embedder.passages(text[first:last])) or [(0, 0)]:
                rows.append((hash_, part, identity, first + start, first + end))
                passages.append(text[first + start : first + end])
        found = pl.DataFrame(rows, _PART | {"start": pl.Int32, "end": pl.Int32}, orient="row")
        return found.with_columns(vector=pl.Series(embedder.vectors(passages)).cast(_FOUND["vector"]))

    def _embed(self, rows: pl.DataFrame) -> None:
        if self.model is None or recipe(self.model) != rows["model"][0]:
            raise NotFound(f"This machine lacks {self.settings.model} as it was planned with: install it.")
        parts, found = rows.unique([*_PART], maintain_order=True), []
        if len(new := parts.filter(pl.col("home").is_null())):
            found.append(self._computed(self.model, new))
        if len(copies := parts.drop_nulls("home")):
            found.append(self.store.fetch(copies, [*_PART]).unique([*_PART, "start"]).select(*_PART, *_FOUND))
        joined = rows.select(*_OWNER, *_PART).join(pl.concat(found), on=[*_PART])
        self.store.add(
            joined.select("document", "page", *_FOUND, "entity_id", *_PART).sort("document", "page", "start")
        )

    def plan(self) -> Iterator[dict[str, list[Any]]]:
        for portion in catalogue.portions(self._pending(self.model), TASK_BYTES, "order") if self.model else []:
            yield portion.select(*_TASK).to_dict(as_series=False)

    def work(self, task: dict[str, list[Any]]) -> None:
        self._embed(pl.DataFrame(task, _TASK))

    def build(self) -> None:
        wanted, done = self.texts.select(*_OWNER, "text"), Embedded(self.textless)
        if self.model:
            pending = self._pending(self.model)
            with progress.bar("Vectors", catalogue.size_of(pending), "B") as bar:
                for portion in catalogue.portions(pending, TASK_BYTES, "order"):
                    self._embed(portion)
                    bar.update(catalogue.size_of(portion))
            wanted = wanted.with_columns(model=pl.lit(recipe(self.model)))
        self.store.retain(wanted)
        done.documents = (index := self.store.index())["document"].n_unique()
        if self.settings.enabled:
            done.note_models([self.settings.model])
            done.pending = wanted.join(index, on=wanted.columns, how="anti")["document"].n_unique()
        if done.pending and not self.model:
            documents, obstacle = progress.counted(done.pending, "document"), installed.obstacle([self.settings.model])
            done.warnings.append(f"The vectors of {documents} are pending, as {obstacle}.")
        done.files, done.stamps = len(self.store.sizes()), stamps(self.dataset)
        self.dataset.tags.set(TAG, asdict(done))
