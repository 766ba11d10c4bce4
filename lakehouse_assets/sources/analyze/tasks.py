"""The costly step in portions: which texts lack findings, and getting them on one core, many, or a cluster."""

from functools import partial
from typing import Any

import polars as pl

from lakehouse_assets import progress, sources
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.processes import Pool
from lakehouse_assets.sources.analyze import findings
from lakehouse_assets.sources.analyze.findings import Findings
from lakehouse_assets.sources.analyze.model_selection import ModelSelection
from lakehouse_assets.sources.analyze.stage import TAG, Progress
from lakehouse_assets.sources.texts import catalogue
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.translog import Translog

TASK_BYTES = 512 << 10
"""A few seconds of work: what a killed run loses."""
IN_PROCESS_BYTES = 256 << 10
"""Less is done sooner than workers have started."""
_NEURAL_COST = 16
"""A transformer takes at least this many times as long."""
_ITEM: dict[str, Any] = {"text": pl.String, "file": pl.String, "row": pl.Int32, "prop": pl.String, "given": pl.String}


def matched(store: Findings, texts: pl.DataFrame, models: ModelSelection) -> pl.DataFrame:
    """The catalogue with each text's `language`, the `model` due for it, and the `home` of its findings, if any."""
    index = store.index().filter(pl.col("model").str.ends_with(models.method))
    languages = index.select("text", "language").unique("text")
    rows = texts.join(languages, on="text", how="left", maintain_order="left")
    spoken = rows.select(pl.coalesce("given", "language").fill_null("")).to_series()
    recipes = {language: models.recipe(models.model(language)) for language in spoken.unique()}
    rows = rows.with_columns(model=spoken.replace_strict(recipes, return_dtype=pl.String))
    return rows.join(index.drop("language").unique(findings.KEY), on=findings.KEY, how="left", maintain_order="left")


def pending(rows: pl.DataFrame) -> pl.DataFrame:
    """Of matched rows, those without findings, each text once for each model that it may need."""
    rows = rows.filter(pl.col("home").is_null())
    is_open = pl.col("given").is_null() & pl.col("language").is_null()
    return rows.filter(pl.struct("text", "model", is_open).is_first_distinct())


def _store(dataset: DatasetFolder, files: Files, models: dict[str, str], pool: Pool | None, rows: pl.DataFrame) -> int:
    """Without a pool this process reads the texts, and loads spaCy only now."""
    read = partial(pool.call, "read") if pool else sources.analyze.reader.read
    found = read(models, catalogue.load(files, rows), rows["given"].to_list())
    Findings(dataset).add(pl.DataFrame(found, schema=findings.COLUMNS).with_columns(rows["text"]))
    return len(rows)


def analyze(dataset: DatasetFolder, files: Files, rows: pl.DataFrame, models: ModelSelection) -> None:
    """Store the findings of pending rows, on all cores if there is enough to do."""
    cost = _NEURAL_COST if models.has_neural else 1
    size = catalogue.size_of(rows)
    count = min(cores(), (size * cost - 1) // IN_PROCESS_BYTES + 1)
    with (
        Pool(f"{__package__}.reader", count, LAKEHOUSE_WORKERS="1") as pool,
        progress.bar("Analysing", len(rows), " texts") as bar,
    ):
        do = partial(_store, dataset, files, models.configured, pool if count > 1 else None)
        # Equal portions, or a core would idle while another works off a last large one.
        parts = catalogue.portions(rows, min(TASK_BYTES // cost, size // (8 * count) + 1) if count > 1 else TASK_BYTES)
        # Twice the threads, so that a worker's next texts are ready when it is.
        for done in map(do, parts) if count == 1 else threaded(do, parts, 2 * count):
            bar.update(done)


def plan(translog: Translog) -> list[dict[str, Any]]:
    dataset, settings = translog.dataset, translog.dataset.config().analyze
    if not settings.enabled or (models := ModelSelection(settings.models, dataset.label)).obstacle:
        return []
    texts = catalogue.analysed(translog, catalogue.textless_parts(translog, dataset.tags.load(TAG, Progress).textless))
    if texts.is_empty():
        return []
    rows = pending(matched(Findings(dataset), texts, models))
    return [
        {"models": settings.models, "texts": portion.select(*_ITEM).to_dict(as_series=False)}
        for portion in catalogue.portions(rows, TASK_BYTES)
    ]


def work(dataset: DatasetFolder, task: dict[str, Any]) -> None:
    _store(dataset, Files(dataset.storage), task["models"], None, pl.DataFrame(task["texts"], schema=_ITEM))


def forget(dataset: DatasetFolder) -> None:
    if next(dataset.storage.keys(findings.FOLDER), None):
        Findings(dataset).retain(catalogue.analysed(Translog(dataset)).select("text").unique())
