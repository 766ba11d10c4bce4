"""Editing through a DuckDB file: `write` makes one, `commit` stores what was changed in it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.entities.view import open_view
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import members
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.sources.edits import log, merge
from lakehouse_assets.sources.edits.log import Edited
from lakehouse_assets.statements import engine

_COLUMNS = ", ".join(f'"{name}"::VARCHAR AS "{name}"' for name in merge.COLUMNS)
_TABLES = """
    CREATE TABLE statements (
        entity_id VARCHAR NOT NULL, schema VARCHAR, prop VARCHAR NOT NULL, value VARCHAR, lang VARCHAR
    );
    CREATE VIEW entities AS
        SELECT entity_id AS id, max(schema) AS schema,
            map_from_entries(list((prop, vals) ORDER BY prop) FILTER (prop <> 'id')) AS properties
        FROM (
            SELECT entity_id, max(schema) AS schema, prop, list(value ORDER BY value) AS vals
            FROM statements GROUP BY entity_id, prop
        )
        GROUP BY entity_id;
    CREATE SCHEMA _lakehouse;
"""
_KEEP_BASE = f"CREATE OR REPLACE TABLE _lakehouse.base AS SELECT {_COLUMNS} FROM statements"
_CHANGED = f"""
    CREATE TEMP TABLE changed AS
    SELECT DISTINCT entity_id FROM (
        SELECT {_COLUMNS}, true AS is_edited FROM statements UNION ALL SELECT *, false FROM _lakehouse.base
    )
    GROUP BY {", ".join(f'"{name}"' for name in merge.COLUMNS)} HAVING bool_and(is_edited) = bool_or(is_edited)
"""
_MEMORY = "1GB"


def write(dataset: DatasetFolder, target: str | os.PathLike[str]) -> int:
    """Gives the number of entities."""
    path, count = Path(target), 0
    if path.exists():
        raise InvalidInput(f"{path} exists, and may hold changes: commit and remove it, or choose another name.")
    if members.children(dataset.require()):
        raise InvalidInput(f"{dataset.name} is a collection: check out the child that holds the entities.")
    with Scratch(path.parent) as scratch:
        with engine.connect(str(staged := scratch.file(".duckdb")), memory_limit=_MEMORY) as file:
            file.execute(_TABLES)
            for rows in open_view(dataset).snapshot().sweep(lambda section: merge.editable(Entities(section))):
                file.from_arrow(rows.select(list(merge.COLUMNS)).to_arrow()).insert_into("statements")
                count += rows["entity_id"].n_unique()
            file.execute(_KEEP_BASE)
            about = "CREATE TABLE _lakehouse.checkout AS SELECT ? AS lake, ? AS dataset"
            file.execute(about, [dataset.lake.storage.uri, dataset.name])
        staged.rename(path)
    return count


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[duckdb.DuckDBPyConnection]:
    if not os.path.isfile(path):
        raise NotFound(f"{path} does not exist: `lakehouse checkout DATASET {path}` makes it.")
    try:
        # The file may come from anyone, and a view in it could read this machine's files.
        with engine.connect(os.path.abspath(path), enable_external_access=False, memory_limit=_MEMORY) as file:
            yield file
    except duckdb.Error as error:
        cause = "close the program that has it open" if "lock" in str(error) else "is it from `lakehouse checkout`?"
        raise InvalidInput(f"{path} can't be committed ({str(error).splitlines()[0]}): {cause}") from None


def source_of(path: str | os.PathLike[str]) -> tuple[str, str]:
    """The lake and the dataset that a file was checked out from."""
    with _opened(path) as file:
        lake, dataset = file.sql("SELECT lake, dataset FROM _lakehouse.checkout").fetchall()[0]
    return lake, dataset


def commit(dataset: DatasetFolder, path: str | os.PathLike[str], user: str | None = None) -> Edited:
    if (name := source_of(path)[1]) != dataset.name:
        raise InvalidInput(f"{path} was checked out from {name}, not from {dataset.name}.")
    with _opened(path) as file:
        file.execute(_CHANGED)
        base, edited = (
            pl.DataFrame(
                file.sql(f"SELECT {_COLUMNS} FROM {table} SEMI JOIN changed USING (entity_id)").to_arrow_table()
            )
            for table in ("_lakehouse.base", "statements")
        )
        done = log.record(dataset, "commit", user, lambda snapshot: merge.difference(snapshot, base, edited))
        file.execute(_KEEP_BASE)
    return done
