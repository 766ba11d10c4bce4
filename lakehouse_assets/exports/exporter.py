"""An exporter turns entities into one published file. What else it gets follows from this class."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lakehouse_assets import exports
from lakehouse_assets.errors import plugin_errors
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.lake.config import DatasetConfig

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from lakehouse_assets.exports.blocks import Block, Blocks, Text

COMPRESSED = {"gzip": (".gz", "application/gzip"), "zstd": (".zst", "application/zstd")}


class Summary(NamedTuple):
    """What is known once all blocks have passed."""

    counts: Counts
    documents: Path
    """A parquet file with a row for each."""
    engine: "DuckDBPyConnection"


class Exporter:
    """The least that a subclass has is a `name`, a `path` and `render`. Its docstring describes it in the UI."""

    name: str
    path: str
    mime_type = "application/octet-stream"
    title = ""
    version = "1"
    """Change this with the code, and the file is made again."""
    header = b""
    kind = "file"
    is_summary = False
    """Such a file comes from `finish` alone. It is small, and never compressed."""

    def is_wanted(self, config: DatasetConfig) -> bool:
        return True

    def render(self, entities: "Block") -> bytes | str:
        """One block, in any thread. The result is kept for later builds, so it must depend on these entities alone."""
        raise NotImplementedError("it has no method `render`")

    def render_blocks(self, blocks: "Blocks") -> Sequence["Text"]:
        """Many blocks at once, which is quicker with frames. All of one text goes into the file before the next."""
        given = (self.render(block) if len(block) else b"" for block in blocks)
        return [exports.blocks.Text.of([piece.encode() if isinstance(piece, str) else b"" + piece for piece in given])]

    def finish(self, summary: Summary) -> Iterable[bytes]:
        """What follows the last block."""
        return []

    def preview(self, lines: list[bytes]) -> list[dict[str, Any]]:
        """Rows for the UI, from the file's first lines. Dagster's storage is to keep nothing that a document says."""
        return []

    @property
    def asset(self) -> str:
        return f"exports/{self.name}"

    def applies(self, config: DatasetConfig) -> bool:
        with self.blamed():
            return self.is_wanted(config)

    def compression(self, config: DatasetConfig) -> str | None:
        return None if self.is_summary else config.publish.compression

    def key(self, config: DatasetConfig) -> str:
        compression = self.compression(config)
        return self.path + (COMPRESSED[compression][0] if compression else "")

    @property
    def all_keys(self) -> list[str]:
        return [self.path, *(self.path + suffix for suffix, _ in COMPRESSED.values() if not self.is_summary)]

    def blamed(self) -> AbstractContextManager[None]:
        return plugin_errors(f'The exporter "{self.name}"', self)
