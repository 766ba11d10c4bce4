"""exports/statements.csv, in followthemoney's statement format."""

import io

import polars as pl
from followthemoney.statement.serialize import CSV_COLUMNS

from lakehouse_assets.statements import schema, text
from lakehouse_assets.statements.entities import Entities, listed

HEADER = (",".join(CSV_COLUMNS) + "\n").encode()


def _dated(rows: pl.DataFrame, entities: Entities) -> pl.DataFrame:
    """followthemoney takes an entity's `last_change` from the `first_seen` of its `id` statements."""
    changed = entities.times["last_change"]
    if changed.is_empty() or changed.max() == rows["first_seen"].min():
        return rows
    numbers = rows["n"]
    if entities.statements is not entities.rows:
        numbers = rows["canonical_id"].replace_strict(entities.heads["id"], entities.heads["n"], default=None)
    is_dated = schema.is_id & ~pl.col("external")
    rows = rows.with_columns(first_seen=pl.when(is_dated).then(changed.gather(numbers)).otherwise("first_seen"))
    return rows.with_columns(
        last_seen=pl.when(is_dated).then(pl.max_horizontal("first_seen", "last_seen")).otherwise("last_seen")
    )


def render(entities: Entities) -> bytes:
    rows = _dated(listed(entities.statements), entities)
    rows = rows.with_columns(
        text.timestamps(rows["first_seen"]),
        text.timestamps(rows["last_seen"]),
        external=pl.when("external").then(pl.lit("t")).otherwise(pl.lit("f")),
    )
    out = io.BytesIO()
    rows.select(CSV_COLUMNS).write_csv(out, include_header=False, batch_size=8192)
    return out.getvalue()
