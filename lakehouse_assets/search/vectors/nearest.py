"""The passages whose vectors are nearest to that of a query. All are compared, one file at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from lakehouse_assets.entities.view import View, released_view
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.progress import log
from lakehouse_assets.search import vectors
from lakehouse_assets.search.results import Passage
from lakehouse_assets.search.vectors import embedding
from lakehouse_assets.search.vectors.stage import TAG, Embedded, model_of
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.texts import catalogue

if TYPE_CHECKING:
    from lakehouse_assets.sources.models.encoder import Matrix

_LONGEST_QUERY = 100_000


def _scored(dataset: DatasetFolder, model: installed.Model, query: "Matrix") -> Iterator[pl.DataFrame]:
    store = embedding.store(dataset)
    for rows in map(store.read, store.sizes()):
        if len(rows := rows.filter(pl.col("end") > pl.col("start"), model=embedding.recipe(model))):
            matrix = rows["vector"].cast(pl.Array(pl.Float32, len(query))).to_numpy()
            yield rows.drop("vector").with_columns(score=matrix @ query, dataset=pl.lit(dataset.name))


def _best(members: list[DatasetFolder], model: installed.Model, query: "Matrix", count: int) -> pl.DataFrame:
    best: list[pl.DataFrame] = []
    for rows in (rows for member in members for rows in _scored(member, model, query)):
        # A killed run may have left a row twice.
        rows = pl.concat([*best, rows]).unique(["dataset", "entity_id", "text", "start"])
        best = [rows.sort(-pl.col("score"), "dataset", "entity_id", "start").head(count)]
    return best[0] if best else pl.DataFrame()


def _released(view: View, best: pl.DataFrame) -> Iterator[Passage]:
    """With their text, and without those whose text is not in the release."""
    snapshot = view.snapshot()
    rows = snapshot.lookup(best["entity_id"].unique()).rows.filter(pl.col("prop").is_in(catalogue.BODIES))
    texts = {
        (id_, catalogue.hash_of(prop, value)): catalogue.readable(prop, value)
        for id_, prop, value in rows.select("entity_id", "prop", "value").iter_rows()
    }
    for row in best.with_columns(document=snapshot.links.canonical(best["document"])).iter_rows(named=True):
        if text := texts.get((row["entity_id"], row["text"])):
            start, end = row["start"], row["end"]
            yield Passage(
                row["dataset"], row["document"], row["page"] or None, start, end, text[start:end], row["score"]
            )


def _members(dataset: DatasetFolder, view: View, name: str) -> Iterator[DatasetFolder]:
    """Those with vectors that compare: the dataset, and those below it if it is a collection."""
    for member in (translog.dataset for translog in view.translogs):
        if (settings := member.config().embed).enabled and settings.model == name:
            yield member
        elif settings.enabled:
            log.warning("%s is left out, since its embed.model is not that of %s.", member.name, dataset.name)


def _lacks_vectors(member: DatasetFolder, model: installed.Model) -> bool:
    last = member.tags.load(TAG, Embedded)
    return (
        bool(last.pending)
        or model.identity not in last.models.values()
        or last.files != len(embedding.store(member).sizes())
    )


def nearest(dataset: DatasetFolder, query: str, limit: int) -> list[Passage]:
    if not query.strip() or len(query) > _LONGEST_QUERY or limit < 1:
        raise InvalidInput(f"Give a text of up to {_LONGEST_QUERY:,} characters, and a limit of at least 1.")
    name, view = dataset.config().embed.model, released_view(dataset)
    make = f"run `lakehouse make {dataset.name}`"
    if view is None or not (members := list(_members(dataset, view, name))):
        raise NotFound(f"{dataset.name} has no vectors: set `embed: {{enabled: true}}` in its config.yml, and {make}.")
    if (model := model_of(dataset)) is None:
        raise NotFound(f"Passages can't be compared, as {installed.obstacle([name])}.")
    vector, count, found = (
        vectors.embedder.of(model).query(query.encode(errors="replace").decode()),
        limit,
        list[Passage](),
    )
    while len(best := _best(members, model, vector, count)):
        found = list(_released(view, best))
        if len(found) >= limit or len(best) < count:
            break
        count *= 8
    for member in (member.name for member in members if _lacks_vectors(member, model)):
        message = f"{member} lacks vectors from {name} as it is installed here: run `lakehouse make {member}`."
        if not found:
            raise NotFound(message)
        log.warning("%s", message)
    return found[:limit]
