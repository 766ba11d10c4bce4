"""Single entities as they were published, for an indexer outside the lake."""

from typing import Any

import polars as pl

from lakehouse_assets.entities.view import released_view
from lakehouse_assets.errors import NotFound
from lakehouse_assets.exports.plan import concealed_in
from lakehouse_assets.exports.rendering import public_entities
from lakehouse_assets.lake.folder import DatasetFolder


def published(dataset: DatasetFolder, ids: list[str]) -> dict[str, dict[str, Any] | None]:
    if (view := released_view(dataset)) is None:
        raise NotFound(f"{dataset.name} has no published version: run `lakehouse make {dataset.name}`.")
    snapshot = view.snapshot(concealed_in(view))
    found = {entity["id"]: entity for entity in public_entities(snapshot.lookup(ids))}
    return dict(zip(ids, map(found.get, snapshot.links.canonical(pl.Series(ids, dtype=pl.String))), strict=True))
