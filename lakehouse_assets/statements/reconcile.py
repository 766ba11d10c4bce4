"""Compare what a source says about one range of entities with what the translog holds."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from lakehouse_assets.statements import ontology, ranges, schema
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.text import packed, patched
from lakehouse_assets.statements.translog import LIFTED, ORPHANED, SUPPRESSION, WITHHELD

_KEY = ["id", "source", "entity_id"]
_MERGED = ["first_seen", "last_seen", "canonical_id", "source"]
COMPARED = ["schema", "original_value"]
"""What can change about a statement while its id stays the same."""

is_asserted = pl.col("deleted_at").is_null() | pl.col("state").is_in([WITHHELD, SUPPRESSION, ORPHANED]).fill_null(False)


@dataclass
class Change:
    """What a batch does to one range."""

    fresh: pl.DataFrame
    """New translog rows. Those without a `file` need their statement written, too."""
    stored: pl.DataFrame
    """The rows that were there, with `amended` set on those that changed."""
    counts: Written = field(default_factory=Written)
    restored: pl.DataFrame | None = None
    """New translog rows, of any origin, for statements that an edit no longer keeps out."""
    losses: Counter[str] = field(default_factory=Counter)
    sizes: Counter[str] = field(default_factory=Counter)
    """By property: the statements that rejects take away, and those that there were."""


def distinct(rows: pl.DataFrame) -> pl.DataFrame:
    """Give statements their ids, in order and once each, under the most specific schema."""
    order, major = ranges.ordering(rows, "entity_id")
    keys = pl.DataFrame({"major": major, "value": rows["value"]})[order]
    is_first = keys.select(ranges.starts("major") | ranges.starts("value")).to_series()
    places = (~(is_first & is_first.shift(-1, fill_value=True))).arg_true()
    if len(places):
        # Only the few rows that share a value with a neighbour need the costly comparison.
        twins = rows[order.gather(places)].with_columns(
            index=order.gather(places), slot=is_first.cum_sum().gather(places)
        )
        kept = _settle(twins.with_columns(schema.statement_ids(twins))).sort("slot", "id", "source")
        merged = [name for name in _MERGED if not kept[name].equals(rows[name].gather(kept["index"]))]
        rows = rows.with_columns(patched(rows[name], kept["index"], kept[name]) for name in merged)
        # Those that are kept take the first places of their slot, and the other places go.
        taken = (
            is_first.arg_true().gather(kept["slot"] - 1) + kept.select(pl.int_range(pl.len()).over("slot")).to_series()
        )
        order = order.scatter(places, None).scatter(taken, kept["index"]).drop_nulls()
    rows = rows[order]
    rows = rows.with_columns(packed(rows["entity_id", "value"]))
    return rows.with_columns(schema.statement_ids(rows))


def _settle(rows: pl.DataFrame) -> pl.DataFrame:
    """Merge rows of one statement. Where their schemata can't merge, each keeps a source of its own."""
    rows = rows.with_row_index("group").with_columns(pl.col("group").first().over(_KEY))
    merges = {"first_seen": pl.min, "last_seen": pl.max, "canonical_id": pl.max}
    rows = rows.with_columns(merge(name).over("group") for name, merge in merges.items() if rows[name].count())
    rows = ontology.most_specific(rows, ["group"]).sort("group", "schema", "original_value", nulls_last=True)
    rows = rows.filter(ranges.starts("group") | ranges.starts("schema"))
    other = pl.concat_str("source", pl.col("schema").cast(pl.String), separator=schema.OTHER_SCHEMA)
    return rows.with_columns(source=pl.when(ranges.starts("group")).then("source").otherwise(other)).drop("group")


def _keep_known(incoming: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """Adding never loses what is known: a more specific schema, a conflicting one, a canonical id."""
    known = current.select("id", "entity_id", schema.plain_source, known="schema", known_canonical="canonical_id")
    pairs = incoming.with_columns(schema.plain_source).join(known, on=_KEY)
    loses = (pl.col("known") != pl.col("schema")) | (
        pl.col("known_canonical").is_not_null() & pl.col("canonical_id").is_null()
    )
    ids = pairs.filter(loses)["id"].unique()
    if ids.is_empty():
        return incoming
    is_losing = pl.col("id").is_in(ids.implode())
    canonical_id = pl.coalesce("canonical_id", "known_canonical")
    carried = pairs.filter(is_losing).with_columns(canonical_id, schema="known")
    both = pl.concat([incoming.filter(is_losing).with_columns(schema.plain_source), carried[incoming.columns]])
    return ranges.in_order(pl.concat([incoming.filter(~is_losing), _settle(both)]), "entity_id", "id", "source")


def _dated(incoming: pl.DataFrame, current: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """What is new about a known entity is as old as its last change, and not as the entity."""
    if not incoming["last_change"].count():
        return incoming
    known = current.group_by("entity_id").agg(since=pl.min("first_seen"), latest=pl.max("first_seen"))
    rows = incoming.join(known, on="entity_id", how="left", maintain_order="left")
    changed = pl.when(pl.col("last_change") > pl.col("latest")).then("last_change").otherwise(pl.lit(now))
    earliest = pl.when(pl.col("last_change").is_not_null()).then("first_seen").min().over("entity_id")
    is_known = (pl.col("since") <= earliest) & pl.col("last_change").is_not_null()
    return rows.with_columns(first_seen=pl.when(is_known).then(changed).otherwise("first_seen")).drop("since", "latest")


def reconcile(incoming: pl.DataFrame, stored: pl.DataFrame, batch: Batch, now: datetime) -> Change:
    """`stored` holds the origin's own rows in the batch's scope, retracted ones too."""
    seen = pl.coalesce("last_seen", pl.lit(now))
    if stored.is_empty():
        fresh = incoming.with_columns(first_seen=pl.coalesce("first_seen", seen), last_seen=seen)
        return Change(fresh.with_columns(file=pl.lit(None, pl.String), row=pl.lit(None, pl.Int32)), stored)

    stored = stored.with_row_index("index")
    current = stored.filter(is_asserted)
    if batch.replace is None:
        incoming = _keep_known(incoming, current)
    incoming = _dated(incoming, current, now).with_row_index("number")
    compared = [*COMPARED, "entity_id", "canonical_id"]
    same = (
        incoming.select("number", "id", "source", *compared, "first_seen", "last_seen")
        .join(current.select("index", "id", "source", *compared), on=["id", "source"])
        .filter(pl.col(name).eq_missing(pl.col(f"{name}_right")) for name in compared)
    )
    incoming_first, incoming_last = (
        pl.repeat(None, len(stored), dtype=schema.TIME, eager=True).scatter(same["index"], times)
        for times in same.select("first_seen", seen)
    )
    is_new = pl.repeat(True, len(incoming), eager=True).scatter(same["number"], False)
    new = incoming.filter(is_new).drop("number")
    earlier = stored.filter(pl.col("id").is_in(new["id"].implode())).with_columns(schema.plain_source)

    ends = is_asserted & pl.lit(incoming_last).is_null()
    if batch.replace is None:
        changed = earlier.join(new.with_columns(schema.plain_source), on=_KEY, how="semi")
        ends &= pl.col("index").is_in(changed["index"].implode())
    first_seen = pl.min_horizontal("first_seen", incoming_first)
    last_seen = pl.max_horizontal("last_seen", incoming_last) if batch.touch else pl.col("last_seen")
    stored = stored.with_columns(ends=ends).with_columns(
        amended=pl.col("amended")
        | pl.col("ends")
        | (first_seen != pl.col("first_seen"))
        | (last_seen != pl.col("last_seen")),
        first_seen=first_seen,
        last_seen=last_seen,
    )
    retracted = stored.select((pl.col("ends") & pl.col("deleted_at").is_null()).sum()).item()
    counts = Written(unchanged=len(same), retracted=retracted)
    return Change(_inherit(new, earlier, now), end(stored, pl.col("ends"), now).drop("index", "ends"), counts)


def _inherit(new: pl.DataFrame, earlier: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """A changed statement keeps its age; a re-added one starts anew, but in the file it had."""
    ages = earlier.group_by(_KEY).agg(since=pl.col("first_seen").filter(is_asserted).min(), was_there=pl.lit(True))
    places = earlier.unique(["id", "entity_id", *COMPARED]).select("id", "entity_id", *COMPARED, "file", "row")
    new = new.with_columns(plain=schema.plain_source)
    new = new.join(ages, left_on=["id", "plain", "entity_id"], right_on=_KEY, how="left", maintain_order="left")
    new = new.join(places, on=["id", "entity_id", *COMPARED], how="left", nulls_equal=True, maintain_order="left")
    is_readded = pl.col("was_there").is_not_null() & pl.col("since").is_null()
    own_first, own_last = (pl.when(~is_readded).then(name) for name in ("first_seen", "last_seen"))
    return new.with_columns(
        first_seen=pl.coalesce(pl.min_horizontal("since", own_first), own_last, pl.lit(now)),
        last_seen=pl.max_horizontal(pl.coalesce(own_last, pl.lit(now)), own_first),
    ).drop("plain", "since", "was_there")


def end(stored: pl.DataFrame, ends: pl.Expr, now: datetime) -> pl.DataFrame:
    """Close rows for good, whatever their state."""
    lifted = pl.when(pl.col("state") == SUPPRESSION).then(pl.lit(LIFTED))
    # An orphaned correction may still show, through an entity that it is merged with.
    earlier = pl.when(pl.col("state").ne_missing(ORPHANED)).then("deleted_at")
    return stored.with_columns(
        deleted_at=pl.when(ends).then(pl.coalesce(earlier, pl.lit(now))).otherwise("deleted_at"),
        state=pl.when(ends).then(lifted).otherwise("state"),
        amended=pl.col("amended") | ends,
    )


def count_losses(change: Change, incoming: pl.DataFrame, before: pl.DataFrame, rejected: pl.DataFrame | None) -> None:
    """By property: the statements that end while their entity has a reject in their place, and all that stood."""
    stood = before.select("entity_id", "prop", stood=is_asserted, ends=change.stored.select(~is_asserted).to_series())
    stood = stood.filter("stood", ~schema.is_id)
    lost = stood.clear()
    if rejected is not None:
        ended, key = stood.filter("ends"), ["entity_id", "prop"]
        # A property that was rejected by its name may be any that the entity now lacks.
        renamed = ended.join(rejected.filter(pl.col("prop").is_null()), on="entity_id", how="semi")
        renamed = renamed.join(incoming, on=key, how="anti").join(rejected, on=key, how="anti")
        lost = pl.concat([ended.join(rejected, on=key, how="semi"), renamed])
    change.losses, change.sizes = (Counter(dict(rows["prop"].value_counts().iter_rows())) for rows in (lost, stood))
