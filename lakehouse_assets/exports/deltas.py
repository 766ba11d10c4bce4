"""What changed since the last version, found by comparing a hash of each entity."""

from collections import Counter

import polars as pl

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.statements import hashing, text


def hashes(entities: Entities) -> pl.DataFrame:
    return entities.heads.select("id", "schema", hash=hashing.short(entities.content))


def render(entities: Entities, new: pl.DataFrame, previous: pl.DataFrame | None) -> tuple[bytes, Counter[str]]:
    rows = new.select("id", "hash", line=entities.lines, op=pl.lit("ADD"))
    if previous is not None:
        old = previous.select("id", was="hash")
        rows = rows.join(old, on="id", how="full", coalesce=True).filter(pl.col("hash").ne_missing(pl.col("was")))
        op = pl.when(pl.col("hash").is_null()).then(pl.lit("DEL")).when(pl.col("was").is_null()).then(pl.lit("ADD"))
        gone = '{"id":"' + text.escaped(pl.col("id")) + '"}'
        rows = rows.sort("id").with_columns(op=op.otherwise(pl.lit("MOD")), line=pl.coalesce("line", gone))
    lines = rows.select(pl.concat_str(pl.lit('{"op":"'), "op", pl.lit('","entity":'), "line", pl.lit("}")))
    return text.as_lines(lines.to_series()), Counter(dict(rows["op"].value_counts().iter_rows()))
