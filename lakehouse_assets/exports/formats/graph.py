from typing import TYPE_CHECKING

from lakehouse_assets import exports
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.config import DatasetConfig

if TYPE_CHECKING:
    from lakehouse_assets.exports.blocks import Blocks, Text


class GraphFile(Exporter):
    """Nodes and edges, if config.yml says `publish: {graph: true}`."""

    name, path, mime_type, title, kind = "graph", layout.GRAPH, "text/plain", "Graph in Cypher", "neo4j"
    header = b"CREATE INDEX entity_id IF NOT EXISTS FOR (n:Entity) ON (n.id);\n"

    def is_wanted(self, config: DatasetConfig) -> bool:
        return config.publish.graph

    def render_blocks(self, blocks: "Blocks") -> list["Text"]:
        return exports.cypher.render(blocks)
