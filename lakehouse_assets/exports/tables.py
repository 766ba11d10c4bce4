"""The tables that a sweep keeps beside the exports, sorted by id. They are read and written piece by piece."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from lakehouse_assets.statements.ranges import Range, Spans

# They are mostly ids, which hardly shrink.
_OPTIONS = {
    "compression": "none",
    "use_dictionary": ["schema", "prop", "expected", "facet", "key", "text"],
    "write_statistics": ["id"],
}


class TableWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer: pq.ParquetWriter | None = None

    def write(self, rows: pl.DataFrame) -> None:
        table = rows.with_columns(pl.selectors.enum().cast(pl.String)).to_arrow()
        self._writer = self._writer or pq.ParquetWriter(self.path, table.schema, **_OPTIONS)
        if len(rows):
            self._writer.write_table(table)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def pieces(path: Path, within: Range = Range()) -> Iterator[pl.DataFrame]:
    """At least one."""
    with pq.ParquetFile(path) as file:
        yield pl.DataFrame(file.schema_arrow.empty_table())
        for number in range(file.num_row_groups):
            ids = file.metadata.row_group(number).column(0).statistics
            if not (ids and ids.has_min_max) or within.overlaps(ids.min, ids.max):
                yield pl.DataFrame(file.read_row_group(number))


def held(rows: pl.DataFrame, spans: Spans) -> pl.Expr:
    return spans.holds("id", rows["id"][0], rows["id"][-1]) if len(rows) else pl.lit(False)


def read(path: Path, within: Range, spans: Spans | None) -> pl.DataFrame:
    found = (within.of(rows.rechunk(), "id") for rows in pieces(path, within))
    return pl.concat(rows.filter(held(rows, spans)) if spans else rows for rows in found)
