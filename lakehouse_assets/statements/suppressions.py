"""Edits and deletes that outlive their sources.

A suppression withholds every matching statement, of any origin, for as long as it lasts. Withheld
rows count as deleted for all readers, while the writer goes on tracking what their source says.
So when a suppression ends, exactly what the sources say at that moment comes back.

An editor's other rows are corrections, which stand on a source. While no source has their entity, they are orphaned.
"""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from lakehouse_assets.lake.names import ANALYZE, EDIT_PREFIX
from lakehouse_assets.statements import reconcile, schema
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.parts import Part
from lakehouse_assets.statements.text import patched
from lakehouse_assets.statements.translog import ORPHANED, SUPPRESSION, WITHHELD

REMOVES, REPLACES, RETYPES = " removes", " replaces", " retypes"
"""What follows an edit's id in the `source` of its suppressions, of those that make way for another schema, and
of the `id` statement that gives that schema. Under the bare id, an `id` statement creates an entity."""

is_edit = pl.col("origin").str.starts_with(EDIT_PREFIX)
edit_id = pl.col("source").str.extract(r"^([^ \x1f]*)")
_is_suppression = pl.col("state").eq_missing(SUPPRESSION)
_is_whole = schema.is_id & (pl.col("value") == pl.col("entity_id"))
_MATCHED = ["entity_id", "prop", "value", "origin", "source", "first_seen"]


def deleted_together(edits: Sequence[Part], files: Files, links: Links) -> pl.DataFrame:
    """Each deleted `entity_id` that is merged with another deleted one, with their `canonical_id`."""
    where = _is_suppression & ~pl.col("source").str.ends_with(REPLACES)
    rows = files.log(edits, ["entity_id", "file", "row"], where=where)
    rows = files.content(rows, ["prop", "value"]).filter(_is_whole)
    rows = rows.select("entity_id", canonical_id=links.canonical(rows["entity_id"]))
    return rows.filter(pl.len().over("canonical_id") > 1)


def revive(stored: pl.DataFrame, ids: pl.Series, files: Files, now: datetime) -> pl.DataFrame:
    """End the deletion of these entities, so that all that is said about them comes back."""
    is_named = pl.col("entity_id").is_in(ids.implode()) & ~pl.col("source").str.ends_with(REPLACES)
    deletions = files.content(stored.filter(_is_suppression & is_named), ["prop", "value"]).filter(_is_whole)
    place = pl.concat_str("part", "position", separator=":")
    return reconcile.end(stored, place.is_in(deletions.select(place).to_series().implode()), now)


def _covered(rows: pl.DataFrame, rules: pl.DataFrame, on: list[str]) -> pl.Series:
    hits = rows.with_row_index("number").join(rules.select(*on, since="first_seen"), on=on)
    is_later_edit = is_edit & (pl.col("first_seen") >= pl.col("since"))
    return pl.int_range(len(rows), dtype=pl.UInt32, eager=True).is_in(hits.filter(~is_later_edit)["number"].implode())


def _due_states(rows: pl.DataFrame) -> pl.Series:
    """For all rows that stand about some entities, the state that each must have."""
    rules = rows.filter(_is_suppression)
    is_deleted = pl.lit(_covered(rows, rules.filter(_is_whole), ["entity_id"]))
    is_removed = pl.lit(_covered(rows, rules.filter(~_is_whole), ["entity_id", "prop", "value"]))
    retypes = pl.col("source").str.ends_with(RETYPES)
    # The analyzer links a document to an entity because it is there, so the link can't be why it is there.
    is_link = (pl.col("origin") == ANALYZE) & (pl.col("prop") == "proof")
    is_ground = ~_is_suppression & pl.when(is_edit).then(schema.is_id & ~retypes).otherwise(~is_link)
    rows = rows.with_columns(is_deleted=is_deleted, is_removed=is_removed, is_ground=is_ground)
    shows = ~pl.col("is_deleted")
    is_retyped = (retypes & shows).any().over("entity_id")
    stands = (pl.col("is_ground") & (shows | is_retyped)).any().over("entity_id")
    state = (
        pl.when(_is_suppression).then("state").when(pl.col("is_deleted") | pl.col("is_removed")).then(pl.lit(WITHHELD))
    )
    return rows.select(due=state.when(is_edit & ~stands).then(pl.lit(ORPHANED))).to_series()


def enforce(change: reconcile.Change, edited: pl.Series, files: Files, now: datetime) -> None:
    """Withhold what is suppressed, and restore what no longer is. `stored` has every row about the `edited` ids."""
    is_edited = pl.col("entity_id").is_in(edited.implode())
    stored, fresh = change.stored.with_row_index("index"), change.fresh.with_row_index("index")
    rows = files.content(stored.filter(is_edited & reconcile.is_asserted), ["prop", "value"])
    new = fresh.filter(is_edited)
    due = _due_states(pl.concat([frame.select(*_MATCHED, "state") for frame in (rows, new)]))

    changed = rows.with_columns(due=due[: len(rows)]).filter(pl.col("due").ne_missing(pl.col("state")))
    stored = reconcile.end(stored, pl.col("index").is_in(changed["index"].implode()), now)
    change.stored = stored.with_columns(patched(stored["state"], changed["index"], changed["due"])).drop("index")
    fresh = fresh.with_columns(patched(fresh["state"], new["index"], due[len(rows) :]))
    change.fresh = fresh.with_columns(deleted_at=pl.when(pl.col("state").is_not_null()).then(pl.lit(now))).drop("index")
    change.restored = changed.filter(pl.col("due").is_null()).with_columns(
        # An editor's row keeps its time, which ranks it among the other edits.
        first_seen=pl.when(is_edit).then("first_seen").otherwise(pl.lit(now)),
        last_seen=pl.lit(now),
        deleted_at=pl.lit(None, schema.TIME),
        state=pl.lit(None, pl.String),
    )
    change.counts.withheld += int((pl.concat([changed["due"], fresh["state"]]) == WITHHELD).sum())
    change.counts.restored = len(change.restored)
