"""Writing whole origins anew, in one commit: for compacting, erasing and renaming."""

from collections.abc import Callable, Collection

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.lake import drops, layout
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements import inventory, ranges, reconcile, schema
from lakehouse_assets.statements.files import LOG, Files
from lakehouse_assets.statements.parts import Part
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.snapshot import is_live
from lakehouse_assets.statements.translog import Translog

Keep = Callable[[pl.DataFrame], pl.DataFrame]
"""From the rows of a range of one origin, with their statements, to those that are written."""


def _rewrite_origin(files: Files, origin: str, parts: list[Part], keep: Keep) -> list[Part]:
    def rewrite_range(within: Range) -> list[Part]:
        rows = keep(
            files.content(files.log(parts, list(LOG), within), [name for name in schema.STORED if name not in LOG])
        )
        rows = ranges.in_order(rows, "entity_id", "id", "source")
        live, past = rows.filter(is_live), rows.filter(~is_live)
        written = [files.write_statements(origin, live, with_times=True)] if len(live) else []
        written += [files.write_statements(origin, past, layout.HISTORY)] if len(past) else []
        return [files.write_part(origin, pl.concat(written).sort("entity_id", maintain_order=True))] if written else []

    steps = ranges.cut(mark for marks in threaded(files.marks, parts) for mark in marks)
    return [part for written in threaded(rewrite_range, steps) for part in written]


def rewrite(translog: Translog, lease: Lease, origins: Collection[str], keep: Keep, job: str) -> list[Part]:
    """Gives the parts that there are now. The files that only history needs are moved out of statements/."""
    storage, manifest = translog.storage, translog.manifest
    files, added = Files(storage, manifest), []
    removed = [part for part in translog.parts if part.origin in origins]
    with progress.bar("Rewriting", len(origins)) as bar:
        for origin in origins:
            added += _rewrite_origin(files, origin, [part for part in removed if part.origin == origin], keep)
            bar.update()
    lease.confirm()
    if removed:
        translog.commit(added, removed, job, files.written)
    current = [part for part in translog.parts if part.origin not in origins] + added
    needed, own = inventory.statement_files(manifest, [part.key for part in current]), drops.OwnNames(manifest)
    for key in [key for key in storage.keys(layout.STATEMENTS) if key in own and key not in needed]:
        storage.move(key, layout.in_history(key))
        if key in manifest.files:
            manifest.record(layout.in_history(key), manifest.files.pop(key).checksum)
    manifest.save()
    return current


def rename(translog: Translog, lease: Lease, former: str) -> None:
    """Give the statements that name the dataset as `former` the name that its folder has now."""

    def renamed(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(pl.col("dataset").replace(former, translog.dataset.name))
        rows = rows.with_columns(schema.statement_ids(rows))
        # A statement may have been imported under both names.
        is_first = pl.struct("id", "source", stands=reconcile.is_asserted).is_first_distinct()
        return rows.filter(is_first | ~reconcile.is_asserted)

    rewrite(translog, lease, translog.origins, renamed, "rename")
