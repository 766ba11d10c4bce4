import csv
import glob
from collections.abc import Iterable
from typing import Any

from lakehouse_assets.exports.exporter import Exporter, Summary
from lakehouse_assets.lake import layout
from lakehouse_assets.spreadsheets import FORMULA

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


class Documents(Exporter):
    """Every document with its status, and the path that its folders give it."""

    name, path, mime_type, title = "documents", layout.DOCUMENTS, "text/csv", "Documents"
    header, kind, is_summary = b"id,path,name,schema,checksum,mime_type,size,status,error\n", "csv", True

    def finish(self, summary: Summary) -> Iterable[bytes]:
        import polars as pl

        listing = summary.engine.execute(_LISTING, {"path": glob.escape(str(summary.documents))})
        for batch in listing.to_arrow_reader(50_000):
            yield pl.DataFrame(batch).write_csv(include_header=False).encode()

    def preview(self, lines: list[bytes]) -> list[dict[str, Any]]:
        rows = csv.DictReader(map(bytes.decode, lines))
        return [{key: row[key] for key in ("checksum", "schema", "mime_type", "size", "status")} for row in rows]
