"""Edits and deletes that outlive their sources.

A suppression withholds every matching statement, of any origin, for as long as it lasts. Withheld
rows count as deleted for all readers, while the writer goes on tracking what their source says.
So when a suppression ends, exactly what the sources say at that moment comes back.
"""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from lakehouse_assets.lake.names import EDIT_PREFIX
from lakehouse_assets.statements import reconcile, schema
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.translog import SUPPRESSION, WITHHELD

_is_suppression = pl.col("state").eq_missing(SUPPRESSION)
_is_withheld = pl.col("state").eq_missing(WITHHELD)
_is_whole = schema.is_id & (pl.col("value") == pl.col("entity_id"))
_MATCHED = ["entity_id", "prop", "value", "origin", "first_seen"]


@dataclass
class Enforced:
    fresh: pl.DataFrame
    stored: pl.DataFrame
    restored: pl.DataFrame
    withheld: int


def revive(stored: pl.DataFrame, ids: pl.Series, files: Files, now: datetime) -> pl.DataFrame:
    """End the deletion of these entities. What other sources said returns with their next run."""
    rules = files.content(stored.filter(_is_suppression & pl.col("entity_id").is_in(ids.implode())), ["prop", "value"])
    deletions = rules.filter(_is_whole)
    if deletions.is_empty():
        return stored
    place = pl.concat_str("part", "position", separator=":")
    is_deletion = place.is_in(deletions.select(place).to_series().implode())
    was_deleted = pl.col("entity_id").is_in(deletions["entity_id"].implode())
    return reconcile.end(stored, is_deletion | (was_deleted & _is_withheld), now)


def _covered(rows: pl.DataFrame, rules: pl.DataFrame) -> pl.Series:
    rows = rows.select(_MATCHED).with_row_index("number")
    rules = rules.select("entity_id", "prop", "value", since="first_seen")
    hits = pl.concat(
        [
            rows.join(rules.filter(_is_whole).select("entity_id", "since"), on="entity_id"),
            rows.join(rules.filter(~_is_whole), on=["entity_id", "prop", "value"]),
        ]
    )
    is_later_edit = pl.col("origin").str.starts_with(EDIT_PREFIX) & (pl.col("first_seen") >= pl.col("since"))
    return rows["number"].is_in(hits.filter(~is_later_edit)["number"].implode())


def enforce(fresh: pl.DataFrame, stored: pl.DataFrame, files: Files, now: datetime) -> Enforced:
    """Withhold what is suppressed, and restore what no longer is."""
    stored = stored.with_row_index("index")
    edited = pl.concat([rows.filter(_is_suppression | _is_withheld)["entity_id"] for rows in (fresh, stored)])
    rows = stored.filter(pl.col("entity_id").is_in(edited.implode()) & reconcile.is_asserted)
    rows = files.content(rows, ["prop", "value"])
    rules = pl.concat([frame.filter(_is_suppression).select(_MATCHED) for frame in (fresh, rows)])

    rows = rows.filter(~_is_suppression)
    rows = rows.with_columns(is_covered=_covered(rows, rules))
    hidden = rows.filter(pl.col("is_covered") & ~_is_withheld)
    restored = rows.filter(~pl.col("is_covered") & _is_withheld)
    hides = pl.col("index").is_in(hidden["index"].implode())
    stored = reconcile.end(stored, hides | pl.col("index").is_in(restored["index"].implode()), now)
    stored = stored.with_columns(state=pl.when(hides).then(pl.lit(WITHHELD)).otherwise("state"))

    born_hidden = _covered(fresh, rules) & fresh["state"].is_null()
    fresh = fresh.with_columns(state=pl.when(born_hidden).then(pl.lit(WITHHELD)).otherwise("state"))
    fresh = fresh.with_columns(deleted_at=pl.when(pl.col("state").is_not_null()).then(pl.lit(now)))
    restored = restored.with_columns(
        # An editor's row keeps its time, which ranks it among the other edits.
        first_seen=pl.when(pl.col("origin").str.starts_with(EDIT_PREFIX)).then("first_seen").otherwise(pl.lit(now)),
        last_seen=pl.lit(now),
        deleted_at=pl.lit(None, schema.TIME),
        state=pl.lit(None, pl.String),
    )
    return Enforced(fresh, stored.drop("index"), restored, len(hidden) + int(born_hidden.sum()))
