"""The columns of a statement, and how its id is made."""

from typing import Any

import polars as pl

from lakehouse_assets.statements import hashing
from lakehouse_assets.statements.ontology import ID, PROP, SCHEMA

TIME = pl.Datetime("us")

REQUIRED: dict[str, Any] = {"entity_id": pl.String, "prop": PROP, "schema": SCHEMA, "value": pl.String}
OPTIONAL: dict[str, Any] = {
    "dataset": pl.String,
    "lang": pl.String,
    "original_value": pl.String,
    "external": pl.Boolean,
    "canonical_id": pl.String,
    "first_seen": TIME,
    "last_seen": TIME,
    "last_change": TIME,
    "source": pl.String,
    "state": pl.String,
}
"""A source leaves out the columns about which it has nothing to say. With `last_change`, the times are the entity's."""

STORED = ["id", "entity_id", "prop", "schema", "value", "dataset", "lang", "original_value", "external"]

REFERENT = "referent"
"""The `original_value` of an `id` statement whose value is a former id of the entity."""
OWN_ORIGIN = "origin:"
"""Starts the `source` of an imported statement that named its own origin."""
SUB_SOURCE = "\x1e"
"""Ends such an origin, where a finer source follows."""
OTHER_SCHEMA = "\x1f"
"""Ends a `source` with a schema, when the source gives one statement under two that can't merge."""

is_id = pl.col("prop") == ID
is_referent = is_id & pl.col("original_value").eq_missing(REFERENT)
plain_source = pl.col("source").str.split_exact(OTHER_SCHEMA, 0).struct.field("field_0").alias("source")


def empty() -> pl.DataFrame:
    return pl.DataFrame(schema=REQUIRED)


def complete(rows: pl.DataFrame, dataset: str) -> pl.DataFrame:
    """Add the columns that the source left out, and fill those that have a default."""
    defaults = {"dataset": dataset, "external": False, "source": ""}
    absent = [pl.lit(defaults.get(name), dtype).alias(name) for name, dtype in OPTIONAL.items() if name not in rows]
    gaps = [pl.col(name).fill_null(value) for name, value in defaults.items() if name in rows]
    return rows.with_columns(*absent, *gaps).select(*REQUIRED, *OPTIONAL)


def statement_ids(rows: pl.DataFrame) -> pl.Series:
    """followthemoney's `Statement.make_key`, for a whole column."""
    key = pl.concat_str("dataset", "entity_id", pl.col("prop").cast(pl.String), "value", separator=".")
    if rows["lang"].null_count() < len(rows):
        key = pl.concat_str(key, "lang", separator="@", ignore_nulls=True)
    if rows["external"].any():
        key = pl.when("external").then(key + ".ext").otherwise(key)
    return hashing.sha1(rows.select(id=key).to_series())
