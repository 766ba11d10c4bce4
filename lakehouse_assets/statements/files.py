"""Reading and writing the parquet files of the store: statements, and parts of the translog."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from lakehouse_assets.errors import Damaged, disk_errors
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.drops import own_name
from lakehouse_assets.lake.manifest import CHANGED, MISSING, Manifest, Recorded, checksum_of
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.statements import deletion_vectors, ranges, schema, text
from lakehouse_assets.statements.deletion_vectors import Vector
from lakehouse_assets.statements.parts import COLUMNS, COUNTED, Part
from lakehouse_assets.statements.ranges import Mark, Range, Spans

_TYPES: dict[str, Any] = {"string": pl.String, "integer": pl.Int32, "timestamp": schema.TIME}
LOG = {name: _TYPES[kind] for name, kind in COLUMNS.items()}
CONTENT = {name: (schema.REQUIRED | schema.OPTIONAL).get(name, pl.String) for name in schema.STORED}
_TIMES = [name for name, dtype in LOG.items() if dtype == schema.TIME]
# Ids packed end to end are compressed in half the time, and row numbers take no space as differences.
_ENCODINGS = {"id": "DELTA_LENGTH_BYTE_ARRAY", "value": "DELTA_LENGTH_BYTE_ARRAY", "row": "DELTA_BINARY_PACKED"}
_SMALL_FILE, _GROUP_ROWS = 256 << 10, 32_768
_SPARSE, _SPARSE_ROWS = 2, 50_000


class Files:
    """The store's files for one piece of work. Each is checked when it is first read, and its copy is kept."""

    def __init__(self, storage: Storage, manifest: Manifest | None = None) -> None:
        self.storage, self.manifest = storage, manifest or Manifest(storage, "statements")
        self.written: dict[str, Recorded] = {}
        self._paths: dict[str, Path] = {}
        self._small: dict[str, pl.DataFrame] = {}
        self._small_size = 0
        self._locks: dict[str, threading.Lock] = {}
        self._downloads = Scratch() if storage.is_remote else None

    @cached_property
    def _staging(self) -> Scratch:
        return self.storage.staging()

    def _fetch(self, key: str) -> Path:
        path = self.storage.fetch(key, lambda: (self._downloads or self._staging).file())
        recorded = self.manifest.files
        if expected := recorded.get(key) or recorded.get(layout.STATEMENTS + key.removeprefix(layout.HISTORY)):
            with path.open("rb") as stream:
                if fault := expected.fault(stream, path.stat().st_size):
                    raise Damaged(self.storage.uri, {key: fault})
        return path

    @contextmanager
    def _reading(self, key: str) -> Iterator[Path]:
        try:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._paths:
                    self._paths[key] = self._fetch(key)
            yield self._paths[key]
        except (FileNotFoundError, pl.exceptions.PolarsError) as error:
            cause = MISSING if isinstance(error, FileNotFoundError) else f"can't be read ({error})".splitlines()[0]
            raise Damaged(self.storage.uri, {key: cause}) from None

    @staticmethod
    def scan(path: Path) -> pl.LazyFrame:
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)

    def log(
        self,
        parts: Sequence[Part],
        columns: Sequence[str],
        within: Range = Range(),
        where: pl.Expr | Spans | None = None,
    ) -> pl.DataFrame:
        """Translog rows, each with its `origin`, the `part` that holds it and its `position` there."""
        place = {"origin": pl.String, "part": pl.String, "position": pl.UInt32}
        wanted = {name: (LOG | place)[name] for name in columns}
        frames = []
        for part in (part for part in parts if within.overlaps(part.first, part.last)):
            if isinstance(where, Spans) and not where.overlaps(part.first, part.last):
                continue
            with self._reading(part.key) as path:
                rows = self.scan(path)
                if "position" in wanted or part.vector:
                    rows = rows.with_row_index("position")
                if not within.covers(part.first, part.last):
                    rows = rows.filter(within.holds("entity_id"))
                if where is not None:
                    rows = rows.filter(
                        where.holds("entity_id", part.first, part.last) if isinstance(where, Spans) else where
                    )
                if part.vector:
                    rows = rows.filter(~pl.col("position").is_in(self.taken_out(part).implode()))
                rows = rows.with_columns(origin=pl.lit(part.origin), part=pl.lit(part.path))
                frames.append(rows.select(pl.col(name).cast(dtype) for name, dtype in wanted.items()).collect())
        return pl.concat(frames, rechunk=True) if frames else pl.DataFrame(schema=wanted)

    def taken_out(self, part: Part) -> pl.Series:
        """The positions that the part's deletion vector names."""
        if not part.vector:
            return pl.Series("position", dtype=pl.UInt32)
        with self._reading(part.vector.key) as path:
            try:
                return pl.Series("position", np.asarray(part.vector.positions(path.read_bytes()), np.uint32))
            except ValueError:
                raise Damaged(self.storage.uri, {part.vector.key: CHANGED}) from None

    def column(self, key: str, name: str) -> pl.Series:
        with self._reading(key) as path:
            return self.scan(path).select(name).collect().to_series()

    def marks(self, part: Part, where: pl.Expr | Spans | None = None) -> list[Mark]:
        rows = self.log([part], ["entity_id", "size"], where=where)
        return ranges.marks(rows["entity_id"], rows["size"])

    def _stretch(self, file: str, start: int, length: int, columns: Sequence[str]) -> pl.DataFrame:
        try:
            return self._rows(f"{layout.STATEMENTS}/{file}", start, length, columns)
        except Damaged:
            # Compaction moves files to history/, even while they are being read.
            if self.storage.stat(f"{layout.HISTORY}/{file}") is None:
                raise
            return self._rows(f"{layout.HISTORY}/{file}", start, length, columns)

    def _rows(self, key: str, start: int, length: int, columns: Sequence[str]) -> pl.DataFrame:
        with self._reading(key) as path:
            if (
                key not in self._small
                and path.stat().st_size <= _SMALL_FILE
                and self._small_size < ranges.RANGE_BYTES * 4
            ):
                self._small[key] = self.scan(path).collect()
                self._small_size += int(self._small[key].estimated_size())
            if key in self._small:
                rows = self._small[key].slice(start, length)[list(columns)]
            else:
                rows = self.scan(path).slice(start, length).select(columns).collect()
            if len(rows) < length:
                raise pl.exceptions.OutOfBoundsError("it has too few rows")
            return rows

    def _picked(self, files: pl.Series, places: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """Rows that lie far apart. What is between them is let go of at once, or never read."""
        places = places.with_row_index("place").with_columns(stretch=pl.col("row") // _GROUP_ROWS)
        wanted = places.partition_by("number", "stretch")
        found = []
        for rows in wanted:
            start, end = rows.select(pl.min("row"), end=pl.max("row") + 1).row(0)
            stretch = self._stretch(files[rows["number"][0]], start, end - start, columns)
            found.append(text.packed(stretch[rows["row"] - start]))
        return pl.concat(found, rechunk=True)[pl.concat(rows["place"] for rows in wanted).arg_sort()]

    def content(self, log: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """Add columns from the statement files to translog rows. Rows are found by number, with no join."""
        if log.is_empty() or not columns:
            return log.with_columns(pl.lit(None, CONTENT[name]).alias(name) for name in columns)
        runs = log.select(run=pl.col("file").rle_id(), file="file", row="row")
        files = runs.filter(ranges.starts("run"))["file"]
        names = files.unique(maintain_order=True)
        runs = runs.with_columns(number=files.cast(pl.Enum(names)).to_physical().gather(runs["run"]))
        spans = runs.group_by("number").agg(start=pl.col("row").min(), end=pl.col("row").max() + 1).sort("number")
        if (spans["end"] - spans["start"]).sum() > max(_SPARSE * len(log), _SPARSE_ROWS):
            found = self._picked(names, runs, columns)
        else:
            stretches = (self._stretch(names[at], start, end - start, columns) for at, start, end in spans.iter_rows())
            found = pl.concat(stretches, rechunk=True)
            shift = (spans["end"] - spans["start"]).cum_sum() - spans["end"]
            index = runs["row"] + shift.gather(runs["number"])
            if len(found) != len(log) or not index.equals(pl.int_range(len(log), eager=True)):
                found = found[index]
        return log.hstack(found.cast({name: CONTENT[name] for name in columns}))

    def _write(self, rows: pl.DataFrame, key: str) -> Recorded:
        path = self._staging.file()
        plain = [name for name in rows.columns if name not in _ENCODINGS]
        with disk_errors(self.storage.locate(key)):
            pq.write_table(
                rows.to_arrow(compat_level=pl.CompatLevel.oldest()),
                str(path),
                row_group_size=min(max(len(rows) // 8, 2048), _GROUP_ROWS),
                compression="zstd",
                compression_level=1,
                use_dictionary=plain,
                write_statistics=["entity_id"],
                column_encoding={name: _ENCODINGS[name] for name in rows.columns if name in _ENCODINGS},
                store_schema=False,
            )
        with path.open("rb") as stream:
            checksum = checksum_of(stream)
        self.storage.put(path, key)
        self.written[key] = Recorded.of(self.storage, key, checksum)
        return self.written[key]

    def write_statements(
        self, origin: str, rows: pl.DataFrame, folder: str = layout.STATEMENTS, *, with_times: bool = False
    ) -> pl.DataFrame:
        """Store sorted statements in a new file, and give them back with their `file` and `row`."""
        file = f"{layout.partition(origin)}/{own_name(self.manifest.notes['prefixes'][-1])}"
        stored = rows.select(*schema.STORED, *(["canonical_id", "first_seen", "last_seen"] if with_times else []))
        self._write(stored.with_columns(pl.col("prop", "schema").cast(pl.String)), f"{folder}/{file}")
        return rows.with_columns(file=pl.lit(file), row=pl.int_range(pl.len(), dtype=pl.Int32))

    def write_part(self, origin: str, rows: pl.DataFrame) -> Part:
        path = f"{layout.partition(origin)}/part-{uuid4().hex}.parquet"
        stored = rows.select(list(LOG)).with_columns(pl.col(_TIMES).cast(pl.Datetime("us", "UTC")))
        size = self._write(stored, f"{layout.TRANSLOG}/{path}").size
        deleted, edited, merged = (rows[name].count() for name in COUNTED)
        return Part(path, origin, size, len(rows), rows["entity_id"][0], rows["entity_id"][-1], deleted, edited, merged)

    def write_vectors(self, positions: Sequence[pl.Series]) -> list[Vector]:
        content, vectors = deletion_vectors.pack(positions)
        self.storage.write(key := vectors[0].key, content)
        self.written[key] = Recorded.of(self.storage, key, checksum_of(content))
        return vectors
