"""The pairs that xref proposed. Only ids and scores are saved, so a deleted value does not live on here."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import orjson
import polars as pl

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.errors import Damaged, NotFound
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver.scope import Scope

COLUMNS = {"left": pl.String, "right": pl.String, "score": pl.Float64}
_PAIRS_PER_LOOKUP = 20_000


@dataclass(frozen=True)
class Candidate:
    score: float
    left: dict[str, Any]
    """The id, caption, schema and properties of an entity as it is now."""
    right: dict[str, Any]


@dataclass(frozen=True)
class Saved:
    pairs: pl.DataFrame
    others: list[str]


def save(scope: Scope, pairs: pl.DataFrame, algorithm: str) -> None:
    storage = scope.dataset.storage
    with storage.staging() as staging:
        about = {"others": json.dumps(scope.others), "algorithm": algorithm}
        pairs.select(*COLUMNS).write_parquet(path := staging.file(), metadata=about)
        storage.put(path, layout.CANDIDATES)


def saved(dataset: DatasetFolder) -> Saved | None:
    if (content := dataset.require().storage.read(layout.CANDIDATES)) is None:
        return None
    return Saved(pl.read_parquet(content), json.loads(pl.read_parquet_metadata(io.BytesIO(content))["others"]))


def undecided(scope: Scope, pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs under today's canonical ids, without those that a judgement has settled, even indirectly."""
    pairs = pairs.with_columns(scope.links.canonical(pairs[end]) for end in ("left", "right"))
    ends = pl.col("left", "right")
    either_way = pl.struct(low=pl.min_horizontal(ends), high=pl.max_horizontal(ends))
    # nomenklatura holds two Wikidata items to be two entities.
    is_open = (pl.col("left") != pl.col("right")) & ~pl.all_horizontal(ends.str.contains(r"^Q\d+$"))
    pairs = pairs.filter(is_open & either_way.is_first_distinct())
    return pairs.join(scope.separated(), on=["left", "right"], how="anti", maintain_order="left")


def _described(scope: Scope, pairs: pl.DataFrame) -> Iterator[Candidate]:
    for part in pairs.iter_slices(_PAIRS_PER_LOOKUP):
        found = Entities(scope.snapshot.lookup([*part["left"], *part["right"]]))
        entities = {
            id_: {"id": id_, "caption": caption, "schema": schema, "properties": orjson.loads(properties)}
            for (_, id_, schema), caption, properties in zip(
                found.heads.iter_rows(), found.captions, found.properties, strict=True
            )
        }
        for left, right, score in part.iter_rows():
            if left in entities and right in entities:
                yield Candidate(score, entities[left], entities[right])


def candidates(dataset: DatasetFolder, limit: int | None = None, threshold: float = 0.0) -> Iterator[Candidate]:
    """The pairs of the last xref that are still undecided, best first."""
    if (last := saved(dataset)) is None:
        raise NotFound(f"{dataset.name} has no saved candidates: `lakehouse xref {dataset.name}` finds them.")
    scope = Scope(dataset, last.others)
    return islice(_described(scope, undecided(scope, last.pairs.filter(pl.col("score") >= threshold))), limit)


def remove_against(dataset: DatasetFolder) -> None:
    """Those of other datasets that were compared with this one."""
    for other in map(dataset.lake.dataset, dataset.lake.names()):
        with suppress(Damaged, pl.exceptions.PolarsError):
            if (found := saved(other)) and dataset.name in found.others:
                other.storage.delete([layout.CANDIDATES])
