"""One pass over one snapshot, which stages every export that is due."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq

from lakehouse_assets import progress
from lakehouse_assets.exports import artifacts, documents, graph, references, shards, statements_csv, statistics
from lakehouse_assets.exports.artifacts import Staged
from lakehouse_assets.exports.shards import Order, Shard
from lakehouse_assets.exports.tally import Tally
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage, to_json
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.snapshot import Snapshot

_HEADERS = {artifacts.STATEMENTS.name: statements_csv.HEADER, artifacts.GRAPH.name: graph.HEADER}
# These tables are mostly ids, which hardly shrink.
_TABLE_OPTIONS = {"compression": "none", "use_dictionary": ["schema", "prop", "expected"], "write_statistics": ["id"]}


@dataclass
class Swept:
    files: dict[str, Staged]
    tables: dict[str, Path]
    tally: Tally
    is_patch: bool = False


class StagedFiles(dict[str, Staged]):
    """An open file for each export of an order, and for what goes with them."""

    def __init__(self, folder: Scratch, order: Order) -> None:
        names = {*order.names, shards.DELTA, shards.EDGES}
        super().__init__({name: Staged(folder.file(), hashed=name in order.names) for name in names})

    def close(self) -> None:
        for file in self.values():
            file.close()

    def discard(self) -> None:
        for file in self.values():
            file.path.unlink()


def storable(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.selectors.enum().cast(pl.String))


def shard_name(within: Range) -> str:
    return fingerprint(*within)


def _shards(snapshot: Snapshot, order: Order, prepared: Storage | None) -> Iterator[Shard]:
    """Each range in order: as a cluster's worker left it, or else rendered here."""
    ready = set(prepared.keys("") if prepared else [])

    def get(within: Range) -> Shard:
        data = prepared.read(shard_name(within)) if prepared and shard_name(within) in ready else None
        return Shard.from_bytes(data) if data else shards.render(snapshot.section(within), order, order.was(within))

    with progress.bar("Exporting", len(snapshot.ranges)) as bar:
        for shard in threaded(get, snapshot.ranges):
            yield shard
            bar.update()


def sweep(
    snapshot: Snapshot, order: Order, staging: Scratch, engine: duckdb.DuckDBPyConnection, prepared: Storage | None
) -> Swept:
    tally = Tally()
    tables = {name: staging.file(".parquet") for name in ("hashes", "references", "documents")}
    with closing(StagedFiles(staging, order)) as files:
        for name in _HEADERS.keys() & order.names:
            files[name].write(artifacts.compress(_HEADERS[name], order.compression))
        with ExitStack() as open_tables:
            writers: dict[str, pq.ParquetWriter] = {}
            for shard in _shards(snapshot, order, prepared):
                tally.add(shard.tally)
                for name in shard.texts.keys() & files.keys():
                    files[name].write(shard.texts[name])
                for name, rows in shard.tables.items():
                    table = storable(rows).to_arrow()
                    if name not in writers:
                        writer = pq.ParquetWriter(tables[name], table.schema, **_TABLE_OPTIONS)
                        writers[name] = open_tables.enter_context(writer)
                    writers[name].write_table(table)

        references.check(engine, tables["references"], tables["hashes"], tally)
        if file := files.get(artifacts.GRAPH.name):
            with files[shards.EDGES].path.open("rb") as edges:
                while block := edges.read(8 << 20):
                    file.write(block)
        summarise(files, tables["documents"], tally, engine)
    return Swept(files, tables, tally)


def summarise(files: StagedFiles, collected: Path, tally: Tally, engine: duckdb.DuckDBPyConnection) -> None:
    """Write the exports that are made of all ranges at once."""
    if file := files.get(artifacts.DOCUMENTS.name):
        documents.write(engine, collected, file.write)
    if file := files.get(artifacts.STATISTICS.name):
        file.write(to_json(statistics.report(tally)))
