"""exports/statements.csv, in followthemoney's statement format."""

import io

import polars as pl
from followthemoney.statement.serialize import CSV_COLUMNS

from lakehouse_assets.statements import text
from lakehouse_assets.statements.entities import Entities, listed

HEADER = (",".join(CSV_COLUMNS) + "\n").encode()


def render(entities: Entities) -> bytes:
    rows = listed(entities.statements)
    rows = rows.with_columns(
        text.timestamps(rows["first_seen"]),
        text.timestamps(rows["last_seen"]),
        external=pl.when("external").then(pl.lit("t")).otherwise(pl.lit("f")),
    )
    out = io.BytesIO()
    rows.select(CSV_COLUMNS).write_csv(out, include_header=False, batch_size=8192)
    return out.getvalue()
