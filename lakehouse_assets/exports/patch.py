"""After a small change: the same bytes as a sweep gives, from the last exports and the entities that changed."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.exports import affected, artifacts, references, shards, splice, sweep
from lakehouse_assets.exports.affected import Affected
from lakehouse_assets.exports.artifacts import Staged
from lakehouse_assets.exports.shards import Order, Shard
from lakehouse_assets.exports.sweep import Swept
from lakehouse_assets.exports.tally import Tally
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import threaded
from lakehouse_assets.resolver.view import View
from lakehouse_assets.statements.files import Files

_FORMS = {artifacts.STATEMENTS.name: splice.CSV, artifacts.ENTITIES.name: splice.JSON_LINES}


@dataclass
class Earlier:
    """The last build."""

    view: View
    concealed: list[str]
    """The private ids, which are the same now as they were then."""
    tally: Tally
    tables: dict[str, Path]
    exports: dict[str, tuple[Path, str]]
    """Each large export that is due, with its digest."""


def _copy(earlier: Earlier, change: Affected, name: str, into: Staged) -> None:
    path, digest = earlier.exports[name]
    pieces = splice.spliced(path, digest, _FORMS[name], change.ids, change.old.texts[name], change.new.texts[name])
    with progress.bar(f"Patching {path.name}", path.stat().st_size, "B") as bar:
        # Hashing and writing one block overlaps with reading the next.
        for _ in threaded(into.write, pieces, 1):
            bar.update(into.size - bar.n)


def _merge(path: Path, ids: pl.Series, rows: pl.DataFrame, into: Path) -> None:
    kept = Files.scan(path).filter(~pl.col("id").is_in(ids.implode()))
    kept.merge_sorted(sweep.storable(rows).lazy(), "id").sink_parquet(into, compression="uncompressed")


def _checked(shard: Shard, hashes: Path, staging: Scratch, engine: duckdb.DuckDBPyConnection) -> Tally:
    sweep.storable(shard.tables["references"]).write_parquet(path := staging.file())
    references.check(engine, path, hashes, shard.tally)
    return shard.tally


def patch(
    earlier: Earlier, view: View, order: Order, staging: Scratch, engine: duckdb.DuckDBPyConnection
) -> Swept | None:
    """None if it takes a sweep."""
    had_dangling = earlier.tally["findings"]["dangling_references"] > 0
    change = affected.between(earlier.view, view, earlier.concealed, order, had_dangling=had_dangling)
    if change is None:
        return None
    tables = {name: staging.file(".parquet") for name in earlier.tables}
    tally = earlier.tally

    def recount() -> None:
        for name, path in earlier.tables.items():
            _merge(path, change.ids, change.new.tables[name], tables[name])
        old = _checked(change.old, earlier.tables["hashes"], staging, engine)
        if not tally.exchange(old, _checked(change.new, tables["hashes"], staging, engine), set(change.ids)):
            raise splice.Mismatch
        tally.counts["changes"] = change.new.tally["changes"]
        sweep.summarise(files, tables["documents"], tally, engine)

    with closing(sweep.StagedFiles(staging, order)) as files:
        files[shards.DELTA].write(change.new.texts[shards.DELTA])
        steps: list[Callable[[], None]] = [
            partial(_copy, earlier, change, name, files[name]) for name in earlier.exports
        ]
        try:
            list(threaded(lambda step: step(), [recount, *steps], 3))
        except (splice.Mismatch, pl.exceptions.PolarsError):
            files.discard()
            return None
    return Swept(files, tables, tally, is_patch=True)
