"""Ids that two children of a collection use for unlike entities, which the collection then shows as one."""

import polars as pl

from lakehouse_assets.lake import names
from lakehouse_assets.statements import schema
from lakehouse_assets.statements.links import weight

_PAIR = ["canonical_id", "entity_id", "member", "member_right"]


def _pairs(rows: pl.DataFrame, *on: str) -> pl.DataFrame:
    return rows.join(rows, on=["canonical_id", "entity_id", *on]).filter(pl.col("member") < pl.col("member_right"))


def unlike(rows: pl.DataFrame, conflicts: pl.DataFrame) -> pl.DataFrame:
    """Unlike entities have no name in common or, where one has no name, no value of a property that both have."""
    # Wikidata's and nomenklatura's ids are meant to be shared, and so are those that the analyzer links to.
    rows = rows.filter(weight(pl.col("entity_id")) == 1, pl.col("stored_origin") != names.ANALYZE)
    holders = rows.select("canonical_id", "entity_id", "member").unique()
    holders = holders.filter(pl.col("entity_id").is_duplicated())
    words = pl.col("value").str.to_lowercase().str.extract_all(r"\w+").list.sort().list.join(" ")
    kind = pl.when(pl.col("prop_type") == "name").then(pl.lit("name")).otherwise(pl.col("prop").cast(pl.String))
    values = rows.join(holders, on=["entity_id", "member"], how="semi").filter(~schema.is_id)
    values = values.with_columns(words=words).group_by("canonical_id", "entity_id", "member", kind=kind).agg("words")
    agrees = pl.col("words").list.set_intersection("words_right").list.len() > 0
    is_name = pl.col("kind") == "name"
    compared = _pairs(values, "kind").with_columns(agrees=agrees).group_by(_PAIR)
    apart = compared.agg(is_alike=pl.col("agrees").filter(is_name | ~is_name.any()).any()).filter(~pl.col("is_alike"))
    torn = _pairs(holders).filter(pl.col("canonical_id").is_in(conflicts["canonical_id"].unique().implode()))
    found = (
        pl.concat([apart.select(_PAIR), torn.select(_PAIR)])
        .sort(_PAIR)
        .unique("entity_id", keep="first", maintain_order=True)
    )
    return found.select(
        id="canonical_id",
        stored_as=pl.when(pl.col("entity_id") != pl.col("canonical_id")).then("entity_id"),
        datasets=pl.concat_str("member", "member_right", separator=" and "),
    )
