"""After a small change: the same bytes as a sweep gives, from the last exports and the entities that changed."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.entities.view import View
from lakehouse_assets.exports import affected, blocks, references, splice, sweep
from lakehouse_assets.exports.affected import Affected
from lakehouse_assets.exports.blocks import Block, ExportRequest
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import Exporter, Summary
from lakehouse_assets.exports.staging import Staged
from lakehouse_assets.exports.sweep import Swept
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements.files import Files


@dataclass
class Earlier:
    """The last build."""

    view: View
    concealed: list[str]
    """The private ids, which are the same now as they were then."""
    counts: Counts
    tables: dict[str, Path]
    exports: dict[str, tuple[Path, str]]
    """Each large export that is due, with its digest."""


def _copy(earlier: Earlier, change: Affected, exporter: Exporter, into: Staged) -> None:
    name, form = exporter.name, splice.form_of(exporter)
    path, digest = earlier.exports[name]
    pieces = splice.spliced(path, digest, form, change.ids, change.old.texts[name], change.new.texts[name])
    with progress.bar(f"Patching {path.name}", path.stat().st_size, "B") as bar:
        # Hashing and writing one block overlaps with reading the next.
        for _ in threaded(into.write, pieces, 1):
            bar.update(into.size - bar.n)


def _merge(path: Path, ids: pl.Series, rows: pl.DataFrame, into: Path) -> None:
    kept = Files.scan(path).filter(~pl.col("id").is_in(ids.implode()))
    kept.merge_sorted(sweep.storable(rows).lazy(), "id").sink_parquet(into, compression="uncompressed")


def _checked(block: Block, hashes: Path, staging: Scratch, engine: duckdb.DuckDBPyConnection) -> Counts:
    sweep.storable(block.tables["references"]).write_parquet(path := staging.file())
    references.check(engine, path, hashes, block.counts)
    return block.counts


def patch(
    earlier: Earlier, view: View, request: ExportRequest, staging: Scratch, engine: duckdb.DuckDBPyConnection
) -> Swept | None:
    """None if it takes a sweep."""
    had_dangling = earlier.counts["findings"]["dangling_references"] > 0
    change = affected.between(earlier.view, view, earlier.concealed, request, had_dangling=had_dangling)
    if change is None:
        return None
    tables = {name: staging.file(".parquet") for name in earlier.tables}
    counts = earlier.counts

    def recount() -> None:
        for name, path in earlier.tables.items():
            _merge(path, change.ids, change.new.tables[name], tables[name])
        old = _checked(change.old, earlier.tables["hashes"], staging, engine)
        if not counts.exchange(old, _checked(change.new, tables["hashes"], staging, engine), set(change.ids)):
            raise splice.Mismatch
        counts.facets["changes"] = change.new.counts["changes"]

    with closing(sweep.StagedFiles(staging, request)) as files:
        files[blocks.DELTA].write(change.new.texts[blocks.DELTA])
        steps: list[Callable[[], None]] = [
            partial(_copy, earlier, change, each, files[each.name]) for each in request.exporters if each.records
        ]
        try:
            list(threaded(lambda step: step(), [recount, *steps], 3))
        except (splice.Mismatch, pl.exceptions.PolarsError):
            files.discard()
            return None
        files.finish(Summary(counts, tables["documents"], engine))
    return Swept(files, tables, counts, is_patch=True)
