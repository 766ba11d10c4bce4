"""Columns as text: JSON strings, timestamps and lines."""

import io
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from lakehouse_assets.statements.ranges import starts


def escaped(column: pl.Expr) -> pl.Expr:
    """The text as it stands between the quotes of a JSON string."""
    return pl.struct(v=column).struct.json_encode().str.strip_prefix('{"v":"').str.strip_suffix('"}')


def timestamps(times: pl.Series) -> pl.Series:
    """ISO times to the second. They come in long runs, and each run is formatted once."""
    runs = times.rle_id()
    firsts = times.filter(runs.to_frame("run").select(starts("run")).to_series())
    return firsts.dt.strftime("%Y-%m-%dT%H:%M:%S").gather(runs)


def patched(column: pl.Series, places: pl.Series, values: pl.Series) -> pl.Series:
    """A copy of the column with other values in some places."""
    index = pl.int_range(len(column), dtype=pl.UInt32, eager=True)
    index.scatter(places, pl.int_range(len(places), dtype=pl.UInt32, eager=True) + len(column))
    return pl.concat([column, values.rename(column.name)], rechunk=True).gather(index)


def packed(rows: pl.DataFrame) -> pl.DataFrame:
    """With each column's texts end to end. Gathered ones lie scattered, and keep all around them in memory."""
    return pl.DataFrame(rows.to_arrow(compat_level=pl.CompatLevel.oldest()))


def join_runs(numbers: pl.Series, pieces: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Join the pieces of each run of equal numbers. They lie end to end, so only the offsets change."""
    firsts = numbers.to_frame("n").select(starts("n")).to_series().arg_true()
    if pieces.is_empty():
        return numbers, pieces
    array = pieces.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, data = array.buffers()
    ends = pa.Array.from_buffers(pa.int64(), len(array) + 1, [None, offsets], offset=array.offset)
    bounds = pl.Series(ends).gather(firsts.extend_constant(len(array), 1)).to_arrow()
    joined = pa.Array.from_buffers(pa.large_string(), len(firsts), [None, bounds.buffers()[1], data])
    return numbers.gather(firsts), pl.Series(joined)


def as_lines(column: pl.Series) -> bytes:
    out = io.BytesIO()
    column.to_frame().write_csv(out, include_header=False, quote_style="never")
    return out.getvalue()


def as_csv(rows: pl.DataFrame) -> tuple[bytes, Any]:
    """Without a header, and with the offset at which each row ends."""
    rows.write_csv(out := io.BytesIO(), include_header=False, batch_size=8192)
    data = np.frombuffer(content := out.getvalue(), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    if len(ends) > len(rows):
        ends = ends[np.searchsorted(np.flatnonzero(data == ord('"')), ends) % 2 == 0]
    return content, ends + 1
