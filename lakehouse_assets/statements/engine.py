"""DuckDB, set up so that it never downloads anything."""

import glob
import threading
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_local = threading.local()


def connect(database: str = ":memory:", *, read_only: bool = False, **settings: Any) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(database, read_only, _OFFLINE | settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


@cache
def _shared() -> duckdb.DuckDBPyConnection:
    # Callers bring their own threads, one for each range.
    return connect(threads=1)


def compute(expression: str, frame: pl.DataFrame) -> Any:
    """Evaluate a SQL expression that polars has no equal for, row by row. Gives an Arrow column."""
    if not hasattr(_local, "cursor"):
        _local.cursor = _shared().cursor()
    return _local.cursor.from_arrow(frame.to_arrow()).project(expression).to_arrow_table().column(0)


def literal_path(path: Path) -> str:
    """DuckDB reads every path as a pattern."""
    return glob.escape(str(path))
