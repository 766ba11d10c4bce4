"""Read-only SQL on the views `statements` and `entities`."""

import json
from collections.abc import Iterator
from pathlib import Path

import duckdb
import polars as pl

from lakehouse_assets.entities import queries
from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.statements import engine
from lakehouse_assets.statements.snapshot import Snapshot

_ENTITY = {
    **dict.fromkeys(["id", "caption", "schema"], "VARCHAR"),
    "properties": "MAP(VARCHAR, VARCHAR[])",
    **dict.fromkeys(["referents", "datasets", "origin"], "VARCHAR[]"),
    **dict.fromkeys(["first_seen", "last_seen", "last_change"], "TIMESTAMP"),
}
_VIEWS = {
    "statements": (queries.statements_of, "*"),
    "entities": (
        lambda section: Entities(section).lines.to_frame("line"),
        f"unnest(json_transform(line, '{json.dumps(_ENTITY)}'))",
    ),
}
_NOT_IN_POLARS = ("interval", "union", "uuid", "bit", "bignum")
_BATCH_ROWS = 50_000


def _prepare(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, views: list[str], folder: Path) -> None:
    """Merges are applied once, into files, so that a query may read a view as often as it likes."""
    sweep = snapshot.sweep(lambda section: {view: _VIEWS[view][0](section) for view in views})
    for number, frames in enumerate(sweep if views else []):
        for view, rows in frames.items():
            rows.write_parquet(folder / f"{view}-{number:08}.parquet", compression="lz4")
    for view in views:
        files = f"{engine.literal_path(folder)}/{view}-*.parquet"
        connection.read_parquet(files, hive_partitioning=False).project(_VIEWS[view][1]).create_view(view)
    connection.execute("SET allowed_directories = ?", [[str(folder)]])
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")


def query(snapshot: Snapshot, text: str) -> Iterator[pl.DataFrame]:
    """The result in batches, of which there is at least one."""
    with Scratch() as scratch, engine.connect(temp_directory=str(scratch.file()), memory_limit="2GB") as connection:
        try:
            if [statement.type for statement in connection.extract_statements(text)] != [duckdb.StatementType.SELECT]:
                raise InvalidInput("`sql` takes one SELECT and changes nothing: use `lakehouse checkout` to edit.")
            _prepare(connection, snapshot, [view for view in _VIEWS if view in text.lower()], scratch.path)
            result = connection.sql(text)
            columns = ", ".join(
                f"#{number}{'::VARCHAR' if kind.id in _NOT_IN_POLARS else ''} AS c{number}"
                for number, kind in enumerate(result.types, 1)
            )
            names = [
                name if name not in result.columns[:place] else f"{name}_{place}"
                for place, name in enumerate(result.columns)
            ]
            reader = result.project(columns).to_arrow_reader(_BATCH_ROWS)
            yield pl.DataFrame(reader.schema.empty_table().rename_columns(names))
            for batch in reader:
                yield pl.DataFrame(batch.rename_columns(names))
        except (duckdb.Error, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            cause = " ".join(str(error).partition("\n\nLINE")[0].split())
            raise InvalidInput(f"{cause} (The views are `statements` and `entities`.)") from None


def whole(snapshot: Snapshot, text: str) -> pl.DataFrame:
    return pl.concat(list(query(snapshot, text)))
