"""Edits whose source has changed since they were made, so that someone should look at them again."""

from typing import TYPE_CHECKING, Any

from lakehouse_assets.lake import names
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver import view
from lakehouse_assets.statements.translog import SUPPRESSION, WITHHELD, Translog

if TYPE_CHECKING:
    import polars as pl

_TAG = "edits/outdated"
_IDS_PER_LOOKUP = 20_000
_EXAMPLES = 20


def _among(rows: "pl.DataFrame") -> "pl.DataFrame":
    """From the whole history of some entities. On each property, only the last edit counts."""
    import polars as pl

    from lakehouse_assets.statements import reconcile, schema
    from lakehouse_assets.statements.snapshot import is_live
    from lakehouse_assets.statements.suppressions import edit_id, is_edit

    place, value = ["canonical_id", "prop"], ["canonical_id", "prop", "value"]
    rows = rows.with_columns(origin="stored_origin").filter(is_live.any().over("canonical_id"), ~schema.is_id)
    edits = rows.filter(is_edit, reconcile.is_asserted)
    last = edits.filter(pl.col("first_seen") == pl.col("first_seen").max().over(place))
    dropped = last.filter(state=SUPPRESSION).join(rows.filter(state=WITHHELD), on=value, how="anti")
    said = (
        rows.filter(~is_edit).group_by(value).agg(since=pl.col("first_seen").min(), stands=reconcile.is_asserted.any())
    )
    new = last.join(said.filter("stands").join(edits, on=value, how="anti"), on=place)
    # An id that has joined the entity since may bring a removed value along.
    back = last.filter(state=SUPPRESSION).join(rows.filter(is_live, ~is_edit), on=value, how="semi")
    found = (dropped, back, new.filter(pl.col("since") > pl.col("first_seen")))
    return pl.concat(
        part.select(edit=edit_id, id="canonical_id", prop=pl.col("prop").cast(pl.String)) for part in found
    )


def outdated(translog: Translog) -> tuple[int, list[dict[str, Any]]]:
    """How many edited properties their sources now give otherwise, and the `edit`, `id` and `prop` of some."""
    dataset, parts = translog.dataset, [part for part in translog.parts if part.origin.startswith(names.EDIT_PREFIX)]
    if not parts:
        return 0, []
    judged = view.judged(dataset)
    state, inputs = dataset.tags.get(_TAG), fingerprint(translog.checksum, judged.fingerprint)
    if state.get("inputs") != inputs:
        import polars as pl

        from lakehouse_assets.parallel import batched
        from lakehouse_assets.statements import reconcile
        from lakehouse_assets.statements.files import Files

        snapshot = view.View([translog], judged).snapshot()
        ids = Files(translog.storage, translog.manifest).log(parts, ["entity_id"], where=reconcile.is_asserted)
        groups = list(batched(snapshot.links.canonical(ids["entity_id"]).unique().sort(), _IDS_PER_LOOKUP)) or [[]]
        found = pl.concat(_among(snapshot.history(group)) for group in groups).unique().sort(pl.all())
        state = {"inputs": inputs, "count": len(found), "examples": found.head(_EXAMPLES).to_dicts()}
        dataset.tags.set(_TAG, state)
    return state["count"], state["examples"]
