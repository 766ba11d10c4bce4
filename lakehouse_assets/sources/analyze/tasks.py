"""The costly step in portions: which texts lack findings, and getting them on one core, many, or a cluster."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from lakehouse_assets import progress, sources
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.processes import Pool
from lakehouse_assets.sources.analyze import findings, model_selection, texts
from lakehouse_assets.sources.analyze.findings import Findings
from lakehouse_assets.sources.analyze.model_selection import ModelSelection
from lakehouse_assets.sources.analyze.stage import TAG, Progress
from lakehouse_assets.statements import ranges
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.translog import Translog

TASK_BYTES = 512 << 10
"""A few seconds of work: what a killed run loses."""
IN_PROCESS_BYTES = 256 << 10
"""Less is done sooner than workers have started."""
_LEAST_BYTES = 200
_ITEM: dict[str, Any] = {"text": pl.String, "file": pl.String, "row": pl.Int32, "prop": pl.String, "given": pl.String}


def matched(dataset: DatasetFolder, catalogue: pl.DataFrame, models: ModelSelection) -> pl.DataFrame:
    """The catalogue with each text's `language`, the `model` due for it, and the `home` of its findings, if any."""
    model_selection.check(models.configured, dataset.label)
    index = Findings(dataset).index().filter(pl.col("model").str.ends_with(models.method))
    languages = index.select("text", "language").unique("text")
    rows = catalogue.join(languages, on="text", how="left", maintain_order="left")
    spoken = rows.select(pl.coalesce("given", "language").fill_null("")).to_series()
    recipes = {language: models.recipe(models.model(language)) for language in spoken.unique()}
    rows = rows.with_columns(model=spoken.replace_strict(recipes, return_dtype=pl.String))
    return rows.join(index.drop("language").unique(findings.KEY), on=findings.KEY, how="left", maintain_order="left")


def portions(rows: pl.DataFrame, size: int, whole: str = "text") -> Iterator[pl.DataFrame]:
    """Runs of about `size` bytes of text. Rows with the same `whole` stay together."""
    weight = pl.col("size").cast(pl.Int64).clip(_LEAST_BYTES)
    number = pl.when(ranges.starts(whole)).then((weight.cum_sum() - weight) // size).forward_fill()
    return (portion for _, portion in rows.group_by(number.alias("portion"), maintain_order=True))


def pending(rows: pl.DataFrame) -> pl.DataFrame:
    """Of matched rows, those without findings, each text once for each model that it may need."""
    rows = rows.filter(pl.col("home").is_null())
    is_open = pl.col("given").is_null() & pl.col("language").is_null()
    return rows.filter(pl.struct("text", "model", is_open).is_first_distinct())


def _store(dataset: DatasetFolder, files: Files, models: dict[str, str], pool: Pool | None, rows: pl.DataFrame) -> int:
    """Without a pool this process reads the texts, and loads spaCy only now."""
    read = partial(pool.call, "read") if pool else sources.analyze.reader.read
    found = read(models, texts.load(files, rows), rows["given"].to_list())
    Findings(dataset).add(pl.DataFrame(found, schema=findings.COLUMNS).with_columns(rows["text"]))
    return len(rows)


def analyze(dataset: DatasetFolder, files: Files, rows: pl.DataFrame, models: ModelSelection) -> None:
    """Store the findings of pending rows, on all cores if there is enough to do."""
    size = int(rows["size"].cast(pl.Int64).sum())
    count = 1 if size <= IN_PROCESS_BYTES else min(cores(), size // IN_PROCESS_BYTES + 1)
    with Pool(f"{__package__}.reader", count) as pool, progress.bar("Analysing", len(rows), " texts") as bar:
        do = partial(_store, dataset, files, models.configured, pool if count > 1 else None)
        # Equal portions, or a core would idle while another works off a last large one.
        parts = portions(rows, min(TASK_BYTES, size // (8 * count) + 1) if count > 1 else TASK_BYTES)
        # Twice the threads, so that a worker's next texts are ready when it is.
        for done in map(do, parts) if count == 1 else threaded(do, parts, 2 * count):
            bar.update(done)


def plan(translog: Translog) -> list[dict[str, Any]]:
    dataset, settings = translog.dataset, translog.dataset.config().analyze
    if not settings.enabled or (models := ModelSelection(settings.models)).obstacle:
        return []
    catalogue = texts.catalogue(translog, texts.textless_parts(translog, dataset.tags.load(TAG, Progress).textless))
    if catalogue.is_empty():
        return []
    rows = pending(matched(dataset, catalogue, models))
    return [
        {"models": settings.models, "texts": portion.select(*_ITEM).to_dict(as_series=False)}
        for portion in portions(rows, TASK_BYTES)
    ]


def work(dataset: DatasetFolder, task: dict[str, Any]) -> None:
    _store(dataset, Files(dataset.storage), task["models"], None, pl.DataFrame(task["texts"], schema=_ITEM))


def forget(dataset: DatasetFolder) -> None:
    if next(dataset.storage.keys(findings.FOLDER), None):
        Findings(dataset).retain(texts.catalogue(Translog(dataset)).select("text").unique())
