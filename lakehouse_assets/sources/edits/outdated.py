"""Edits whose source has changed since they were made, so that someone should look at them again."""

import polars as pl

from lakehouse_assets.entities.view import View
from lakehouse_assets.parallel import batched
from lakehouse_assets.resolver.canonical import Judged
from lakehouse_assets.sources.edits.log import edit_rows
from lakehouse_assets.statements import reconcile, schema
from lakehouse_assets.statements.snapshot import is_live
from lakehouse_assets.statements.suppressions import edit_id, is_edit
from lakehouse_assets.statements.translog import SUPPRESSION, WITHHELD, Translog

_IDS_PER_LOOKUP = 20_000


def _among(rows: pl.DataFrame) -> pl.DataFrame:
    """From the whole history of some entities. On each property, only the last edit counts."""
    place, value = ["canonical_id", "prop"], ["canonical_id", "prop", "value"]
    rows = rows.with_columns(origin="stored_origin").filter(is_live.any().over("canonical_id"), ~schema.is_id)
    edits = rows.filter(is_edit, reconcile.is_asserted)
    last = edits.filter(pl.col("first_seen") == pl.col("first_seen").max().over(place))
    dropped = last.filter(state=SUPPRESSION).join(rows.filter(state=WITHHELD), on=value, how="anti")
    incoming = (
        rows.filter(~is_edit).group_by(value).agg(since=pl.col("first_seen").min(), stands=reconcile.is_asserted.any())
    )
    new = last.join(incoming.filter("stands").join(edits, on=value, how="anti"), on=place)
    # An id that has joined the entity since may bring a removed value along.
    back = last.filter(state=SUPPRESSION).join(rows.filter(is_live, ~is_edit), on=value, how="semi")
    found = (dropped, back, new.filter(pl.col("since") > pl.col("first_seen")))
    return pl.concat(
        part.select(edit=edit_id, id="canonical_id", prop=pl.col("prop").cast(pl.String)) for part in found
    )


def outdated(translog: Translog, judged: Judged) -> pl.DataFrame:
    """The `edit`, `id` and `prop` of each edited property that its source now gives otherwise."""
    snapshot = View([translog], judged).snapshot()
    ids = edit_rows(translog, ["entity_id"])
    groups = list(batched(snapshot.links.canonical(ids["entity_id"]).unique().sort(), _IDS_PER_LOOKUP)) or [[]]
    return pl.concat(_among(snapshot.history(group)) for group in groups).unique().sort(pl.all())
