import json
from typing import TYPE_CHECKING, Any

from lakehouse_assets import exports
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import layout

if TYPE_CHECKING:
    from lakehouse_assets.exports.blocks import Blocks, Text


class EntityLines(Exporter):
    """One line for each entity, merged and sorted by canonical id."""

    name, path, mime_type, title = "entities", layout.ENTITIES, "application/json+ftm", "FollowTheMoney entities"
    kind = "json"

    def render_blocks(self, blocks: "Blocks") -> list["Text"]:
        return [blocks.lines(blocks.entities.lines, blocks.entities.heads["id"])]

    def preview(self, lines: list[bytes]) -> list[dict[str, Any]]:
        return exports.public.previewed(map(json.loads, lines), "id", "caption", "schema")
