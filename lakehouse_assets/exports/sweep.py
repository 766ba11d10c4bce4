"""One pass over one snapshot, which stages every export that is due."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from lakehouse_assets import progress
from lakehouse_assets.exports import counting, references, rendering
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import Exporter, Summary
from lakehouse_assets.exports.rendering import ExportRequest, Rendered
from lakehouse_assets.exports.reuse import LastBuild
from lakehouse_assets.exports.staging import Staged
from lakehouse_assets.exports.tables import TableWriter
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.snapshot import Snapshot

_PREVIEW_BYTES = 120_000


@dataclass
class Swept:
    files: dict[str, Staged]
    tables: dict[str, Path]
    counts: Counts
    rendered: int
    """How many entities were rendered. The others were copied from the last build."""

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


class _StagedFiles(dict[str, Staged]):
    """An open file for each export of a request, and for what goes with them."""

    def __init__(self, folder: Scratch, request: ExportRequest) -> None:
        super().__init__({exporter.name: Staged(folder.file()) for exporter in request.exporters})
        self._folder, self._request = folder, request

    def __missing__(self, name: str) -> Staged:
        return self.setdefault(name, Staged(self._folder.file(), hashed=False))

    def join(self, exporter: Exporter, last: LastBuild | None, pieces: Path) -> None:
        """Append its later parts to an export, and put the last build's blocks between the rendered ones."""
        for name in sorted(name for name in list(self) if name.startswith(f"{exporter.name}+")):
            with self[name].path.open("rb") as part:
                while piece := part.read(8 << 20):
                    self[exporter.name].write(piece)
        if last and not exporter.is_summary:
            with closing(self[exporter.name]) as rendered:
                self[exporter.name] = Staged(self._folder.file())
                last.complete_export(exporter.name, rendered.path, pieces, self[exporter.name])

    def finish(self, summary: Summary) -> None:
        """Append to each export what is made of all blocks at once."""
        for exporter in self._request.exporters:
            self[exporter.name].write(exporter.header if exporter.is_summary else b"")
            with exporter.blamed():
                for piece in exporter.finish(summary):
                    self[exporter.name].write(piece if exporter.is_summary else self._request.compress(piece))
            if not (exporter.is_summary or self[exporter.name].size):
                self[exporter.name].write(self._request.empty)

    def close(self) -> None:
        for file in self.values():
            file.close()


def range_name(within: Range) -> str:
    return fingerprint(*within)


def _ranges(snapshot: Snapshot, request: ExportRequest, prepared: Storage | None) -> Iterator[Rendered]:
    """The headers, and then each range in order: as a cluster's worker left it, or else rendered here."""
    ready = set(prepared.keys("") if prepared else [])

    def get(within: Range) -> Rendered:
        data = prepared.read(range_name(within)) if prepared and range_name(within) in ready else None
        return Rendered.from_bytes(data) if data else rendering.render(snapshot, within, request)

    yield rendering.headers(request)
    with progress.bar("Exporting", len(snapshot.ranges)) as bar:
        for rendered in threaded(get, snapshot.ranges):
            yield rendered
            bar.update()


def _store(ranges: Iterator[Rendered], files: _StagedFiles, staging: Scratch) -> tuple[dict[str, Path], Counter[str]]:
    writers: dict[str, TableWriter] = {}
    changes = Counter[str]()
    with ExitStack() as open_tables:
        for rendered in ranges:
            changes += rendered.changes
            for name, text in rendered.texts.items():
                files[name].write(text)
            for name, rows in rendered.tables.items():
                if name not in writers:
                    writers[name] = open_tables.enter_context(closing(TableWriter(staging.file(".parquet"))))
                writers[name].write(rows)
    return {name: writer.path for name, writer in writers.items()}, changes


def sweep(
    snapshot: Snapshot,
    request: ExportRequest,
    staging: Scratch,
    engine: duckdb.DuckDBPyConnection,
    prepared: Storage | None = None,
    last: LastBuild | None = None,
) -> Swept:
    """Render the snapshot. If it is narrowed to what changed since the `last` build, the rest comes from there."""
    with closing(_StagedFiles(staging, request)) as files:
        rendered, changes = _store(_ranges(snapshot, request, prepared), files, staging)
        tables = {name: staging.file(".parquet") if last else path for name, path in rendered.items()}
        counts = Counts({"changes": changes})

        def add_up() -> None:
            if last:
                for name, path in tables.items():
                    last.complete_table(name, rendered[name], path)
            counting.add_up(tables["counts"], counts)
            references.check(engine, tables["references"], tables["hashes"], counts)

        joins = (partial(files.join, exporter, last, rendered["pieces"]) for exporter in request.exporters)
        steps: list[Callable[[], None]] = [add_up, *joins]
        list(threaded(lambda step: step(), steps, cores() + 1))
        files.finish(Summary(counts, tables["documents"], engine))
    return Swept(files, tables, counts, pq.read_metadata(rendered["hashes"]).num_rows)
