"""Which blocks of the last build a change has touched."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lakehouse_assets.entities.view import View
from lakehouse_assets.statements import differences
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.ranges import Spans
from lakehouse_assets.statements.snapshot import Snapshot

MOST_CHANGED = 0.5
"""Past this share of the blocks, rendering all is as quick as copying the rest."""


def _ids(earlier: View, view: View, before: Links, after: Snapshot) -> Iterator[pl.Series | None]:
    for pair in zip(earlier.translogs, view.translogs, strict=True):
        yield from differences.touched(*pair)
    links = pl.concat([before.table, after.links.table])
    if len(relinked := links.filter(links.is_unique())["id"]):
        yield relinked
        # A reference changes with the canonical id of its target.
        yield from (rows["entity_id"] for rows in after.scan(["entity_id"], pl.col("value").is_in(relinked.implode())))


def spans(blocks: pl.Series, earlier: View, view: View, before: Links, after: Snapshot) -> Spans | None:
    """`blocks` has the id at which each starts. None if too many have changed."""
    is_changed = np.zeros(len(blocks), bool)
    for ids in _ids(earlier, view, before, after):
        if ids is None:
            return None
        for links in (before, after.links):
            is_changed[blocks.search_sorted(links.canonical(ids), "right").to_numpy() - 1] = True
        if is_changed.mean() > MOST_CHANGED:
            return None
    return Spans(blocks.filter(np.diff(is_changed, prepend=False)))
