import json
from typing import TYPE_CHECKING, Any

from lakehouse_assets import exports, statements
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import layout

if TYPE_CHECKING:
    from lakehouse_assets.entities.assembly import Entities


class EntityLines(Exporter):
    """One line for each entity, merged and sorted by canonical id."""

    name, path, mime_type, title = "entities", layout.ENTITIES, "application/json+ftm", "FollowTheMoney entities"
    kind, records = "json", "json"

    def render(self, entities: "Entities") -> bytes:
        return statements.text.as_lines(entities.lines)

    def preview(self, lines: list[bytes]) -> list[dict[str, Any]]:
        return exports.public.previewed(map(json.loads, lines), "id", "caption", "schema")
