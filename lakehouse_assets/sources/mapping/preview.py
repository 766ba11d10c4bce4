"""A few mapped entities, to look at before anything is stored."""

from typing import Any

import polars as pl

from lakehouse_assets.statements import schema


def entities(frames: list[pl.DataFrame], count: int) -> list[dict[str, Any]]:
    """Taken from each entity rule in turn, so that every kind shows."""
    firsts = [frame.filter(pl.col("entity_id").rle_id() < count) for frame in frames]
    rows = pl.concat(
        [schema.empty(), *(rows.with_columns(turn=pl.col("entity_id").rle_id()) for rows in firsts)], how="diagonal"
    )
    found: dict[str, dict[str, Any]] = {}
    for row in rows.sort("turn", maintain_order=True).iter_rows(named=True) if len(rows) else []:
        entity = found.setdefault(row["entity_id"], {"id": row["entity_id"], "schema": row["schema"], "properties": {}})
        if row["prop"] != "id" and row["value"] not in entity["properties"].setdefault(row["prop"], []):
            entity["properties"][row["prop"]].append(row["value"])
    return list(found.values())[: max(count, len(frames))]
