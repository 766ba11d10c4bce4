"""The entities that differ between two states of a dataset, rendered as they were and as they are."""

from dataclasses import dataclass

import polars as pl

from lakehouse_assets.entities.view import View
from lakehouse_assets.exports import blocks
from lakehouse_assets.exports.blocks import Block, ExportRequest
from lakehouse_assets.statements import differences, ranges
from lakehouse_assets.statements.snapshot import Snapshot

# Past these, a sweep is as quick.
MOST_ENTITIES = 30_000
ROWS_PER_ENTITY = 100


@dataclass
class Affected:
    ids: pl.Series
    """Sorted. The records of these canonical ids are all that changes."""
    old: Block
    new: Block

    def reshaped(self, with_new: bool) -> pl.Series:
        """The ids to which a reference may have become right or wrong."""
        old, new = (block.tables["hashes"].select("id", "schema") for block in (self.old, self.new))
        both = old.join(new, on="id", how="full" if with_new else "left", coalesce=True)
        return both.filter(pl.col("schema").ne_missing(pl.col("schema_right")))["id"]


def _render(before: Snapshot, after: Snapshot, touched: pl.Series, request: ExportRequest) -> Affected | None:
    ids = pl.concat([snapshot.links.canonical(touched) for snapshot in (before, after)]).unique().sort()
    if max(before.weight(ids), after.weight(ids)) > 4 * ranges.RANGE_BYTES:
        return None
    old = blocks.render(before.lookup(ids), request, None)
    return Affected(ids, old, blocks.render(after.lookup(ids), request, old.tables["hashes"]))


def between(
    earlier: View, view: View, concealed: list[str], request: ExportRequest, *, had_dangling: bool
) -> Affected | None:
    """None if too much has changed."""
    at_most = min(MOST_ENTITIES, sum(translog.live for translog in view.translogs) // ROWS_PER_ENTITY)
    found = []
    for pair in zip(earlier.translogs, view.translogs, strict=True):
        if (ids := differences.touched(*pair, at_most)) is None:
            return None
        found.append(ids)
    before, after = earlier.snapshot(concealed), view.snapshot(concealed)
    links = pl.concat([before.links.table, after.links.table])
    relinked = links.filter(links.is_unique())["id"]
    touched = pl.concat([*found, relinked]).unique()
    rendered = _render(before, after, touched, request) if len(touched) <= at_most else None
    if rendered is None:
        return None
    # A reference changes with the canonical id of its target, and is right or wrong by the target's schema.
    reshaped = rendered.reshaped(with_new=had_dangling)
    targets = pl.concat([relinked, before.clusters(reshaped), after.clusters(reshaped)])
    widened = touched
    for rows in after.scan(["entity_id"], pl.col("value").is_in(targets.implode())) if len(targets) else []:
        widened = pl.concat([widened, rows["entity_id"]]).unique()
        if len(widened) > at_most:
            return None
    return rendered if len(widened) == len(touched) else _render(before, after, widened, request)
