"""One pass over one snapshot, which stages every export that is due."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lakehouse_assets import progress
from lakehouse_assets.exports import blocks, references
from lakehouse_assets.exports.blocks import Block, ExportRequest
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import Exporter, Summary
from lakehouse_assets.exports.staging import Staged
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.snapshot import Snapshot

_PREVIEW_BYTES = 120_000
# These tables are mostly ids, which hardly shrink.
_TABLE_OPTIONS = {"compression": "none", "use_dictionary": ["schema", "prop", "expected"], "write_statistics": ["id"]}


@dataclass
class Swept:
    files: dict[str, Staged]
    tables: dict[str, Path]
    counts: Counts
    is_patch: bool = False

    def preview(self, exporter: Exporter, compression: str | None) -> list[dict[str, Any]]:
        with (
            pa.input_stream(self.files[exporter.name].path, compression) as stream,
            suppress(ValueError),
            exporter.blamed(),
        ):
            head = stream.read(_PREVIEW_BYTES) if self.files[exporter.name].size else b""
            rows = exporter.preview(head[: head.rfind(b"\n") + 1].splitlines(keepends=True))
            return list(json.loads(json.dumps(rows or [], default=str)))
        return []


class StagedFiles(dict[str, Staged]):
    """An open file for each export of a request, and for what goes with them."""

    def __init__(self, folder: Scratch, request: ExportRequest) -> None:
        super().__init__({exporter.name: Staged(folder.file()) for exporter in request.exporters})
        self._folder, self._request = folder, request

    def __missing__(self, name: str) -> Staged:
        return self.setdefault(name, Staged(self._folder.file(), hashed=False))

    def finish(self, summary: Summary) -> None:
        """Append to each export its later parts, and what is made of all blocks at once."""
        for exporter in self._request.exporters:
            file = self[exporter.name]
            for name in sorted(name for name in self if name.startswith(f"{exporter.name}+")):
                with self[name].path.open("rb") as part:
                    while piece := part.read(8 << 20):
                        file.write(piece)
            file.write(exporter.header if exporter.is_summary else b"")
            with exporter.blamed():
                for piece in exporter.finish(summary):
                    file.write(piece if exporter.is_summary else self._request.compress(piece))

    def close(self) -> None:
        for file in self.values():
            file.close()

    def discard(self) -> None:
        for file in self.values():
            file.path.unlink()


def storable(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.selectors.enum().cast(pl.String))


def block_name(within: Range) -> str:
    return fingerprint(*within)


def _blocks(snapshot: Snapshot, request: ExportRequest, prepared: Storage | None) -> Iterator[Block]:
    """Each range in order: as a cluster's worker left it, or else rendered here."""
    ready = set(prepared.keys("") if prepared else [])

    def get(within: Range) -> Block:
        data = prepared.read(block_name(within)) if prepared and block_name(within) in ready else None
        return Block.from_bytes(data) if data else blocks.render(snapshot.section(within), request, request.was(within))

    with progress.bar("Exporting", len(snapshot.ranges)) as bar:
        for block in threaded(get, snapshot.ranges):
            yield block
            bar.update()


def sweep(
    snapshot: Snapshot,
    request: ExportRequest,
    staging: Scratch,
    engine: duckdb.DuckDBPyConnection,
    prepared: Storage | None,
) -> Swept:
    counts = Counts()
    tables = {name: staging.file(".parquet") for name in ("hashes", "references", "documents")}
    with closing(StagedFiles(staging, request)) as files:
        for exporter in (each for each in request.exporters if each.header and not each.is_summary):
            files[exporter.name].write(request.compress(exporter.header))
        with ExitStack() as open_tables:
            writers: dict[str, pq.ParquetWriter] = {}
            for block in _blocks(snapshot, request, prepared):
                counts.add(block.counts)
                for name, text in block.texts.items():
                    files[name].write(text)
                for name, rows in block.tables.items():
                    table = storable(rows).to_arrow()
                    if name not in writers:
                        writer = pq.ParquetWriter(tables[name], table.schema, **_TABLE_OPTIONS)
                        writers[name] = open_tables.enter_context(writer)
                    writers[name].write_table(table)

        references.check(engine, tables["references"], tables["hashes"], counts)
        files.finish(Summary(counts, tables["documents"], engine))
    return Swept(files, tables, counts)
