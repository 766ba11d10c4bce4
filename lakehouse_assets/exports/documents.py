"""exports/documents.csv: every document, with the path that its folders give it."""

from collections.abc import Callable
from pathlib import Path

import duckdb
import polars as pl

from lakehouse_assets.spreadsheets import FORMULA
from lakehouse_assets.statements import ontology
from lakehouse_assets.statements.engine import literal_path
from lakehouse_assets.statements.entities import Entities
from lakehouse_assets.statements.ranges import starts

_PROPS = ["parent", "fileName", "contentHash", "mimeType", "fileSize", "processingStatus", "processingError"]
_DEEPEST = 256


def _as_text(column: str) -> str:
    """File names come from strangers, and a spreadsheet would run one that starts like a formula."""
    return rf"regexp_replace({column}, '{FORMULA}', '''\0')"


_LISTING = f"""
    WITH RECURSIVE documents AS (FROM read_parquet($path, hive_partitioning = false)),
    paths AS (
        SELECT id, parent AS above, coalesce(fileName, id) AS path, 0 AS depth FROM documents WHERE schema <> 'Folder'
        UNION ALL
        SELECT p.id, d.parent, coalesce(d.fileName, d.id) || '/' || p.path, p.depth + 1
        FROM paths p JOIN documents d ON d.id = p.above AND d.id <> p.id AND p.depth < {_DEEPEST}
    )
    SELECT {_as_text("id")} AS id, {_as_text("path")} AS path, {_as_text("fileName")} AS name, schema,
        {_as_text("contentHash")} AS checksum, {_as_text("mimeType")} AS mime_type, {_as_text("fileSize")} AS size,
        {_as_text("processingStatus")} AS status, {_as_text("processingError")} AS error
    FROM (SELECT id, arg_max(path, depth) AS path FROM paths GROUP BY id) JOIN documents USING (id)
    ORDER BY documents.id
"""
_HEADER = b"id,path,name,schema,checksum,mime_type,size,status,error\n"


def collect(entities: Entities) -> pl.DataFrame:
    heads = entities.heads.filter(ontology.is_a("Document"))
    values = entities.values if len(heads) else entities.values.clear()
    for name in _PROPS:
        firsts = values.filter(pl.col("prop") == name).filter(starts("n")).select("n", pl.col("value").alias(name))
        heads = heads.join(firsts, on="n", how="left", maintain_order="left")
    return heads.drop("n")


def write(engine: duckdb.DuckDBPyConnection, collected: Path, out: Callable[[bytes], None]) -> None:
    out(_HEADER)
    for batch in engine.execute(_LISTING, {"path": literal_path(collected)}).to_arrow_reader(50_000):
        out(pl.DataFrame(batch).write_csv(include_header=False).encode())
