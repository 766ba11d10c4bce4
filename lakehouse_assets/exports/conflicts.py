"""The files that give one entity schemata which can't merge."""

import polars as pl

from lakehouse_assets.entities.view import open_view
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources import input_files

_SHOWN = 3


def files(dataset: DatasetFolder, id_: str) -> str:
    rows = open_view(dataset).snapshot().lookup([id_]).rows
    rows = rows if "member" in rows else rows.with_columns(member=pl.lit(dataset.name))
    sources = rows.group_by("schema", "member", "stored_origin").agg(pl.min("first_seen")).sort(pl.all())
    found = (
        (schema, input_files.of(dataset.lake.dataset(member), origin, schema, time)[:_SHOWN])
        for schema, member, origin, time in sources.iter_rows()
    )
    return "; ".join(f"{schema} in {' or '.join(names)}" for schema, names in found if names)
