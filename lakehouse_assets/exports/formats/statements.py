import csv
from typing import TYPE_CHECKING, Any

from lakehouse_assets import exports, statements
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import layout

if TYPE_CHECKING:
    from lakehouse_assets.exports.blocks import Blocks, Text

_COLUMNS = (
    "canonical_id,entity_id,prop,prop_type,schema,value,dataset,origin,"
    "lang,original_value,external,first_seen,last_seen,id"
)


class StatementTable(Exporter):
    """Every live statement with its origin and dates, in followthemoney's statement format."""

    name, path, mime_type, title = "statements", layout.STATEMENTS_CSV, "text/csv", "Statements"
    header, kind = f"{_COLUMNS}\n".encode(), "csv"

    def render_blocks(self, blocks: "Blocks") -> list["Text"]:
        rows = blocks.entities.statement_rows().select(_COLUMNS.split(","))
        data, ends = statements.text.as_csv(rows)
        return [blocks.text(data, rows["canonical_id"], ends)]

    def preview(self, lines: list[bytes]) -> list[dict[str, Any]]:
        names = (row for row in csv.DictReader(map(bytes.decode, lines)) if row["prop"] == "name" and row["origin"])
        return exports.public.previewed(names, "canonical_id", "schema", "prop", "value", "origin")
