"""The statement store: immutable parquet files, the translog, one writer and snapshots."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import engine, erased, files, links, ranges, rewrite, schema, snapshot, spool, text, writer

lazy.submodules(__name__)
