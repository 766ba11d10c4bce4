"""One range of a snapshot, rendered into its share of every export."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

import polars as pl

from lakehouse_assets import limits
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import (
    artifacts,
    deltas,
    documents,
    graph,
    public,
    references,
    shared_ids,
    statements_csv,
    statistics,
)
from lakehouse_assets.exports.tally import Tally
from lakehouse_assets.statements import text
from lakehouse_assets.statements.entities import Entities
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.snapshot import Section

DELTA, EDGES = "delta", "edges"


@dataclass(frozen=True)
class Order:
    """What each shard is to hold."""

    names: frozenset[str]
    compression: str | None
    previous: Path | None
    """The hashes of the version that the delta starts from."""

    def was(self, within: Range) -> pl.DataFrame | None:
        if self.previous is None:
            return None
        return Files.scan(self.previous).filter(within.holds("id")).select("id", "hash").collect()


@dataclass
class Shard:
    tally: Tally
    texts: dict[str, bytes] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """For handing a shard from one machine to another through the lake."""
        out = io.BytesIO()
        with ZipFile(out, "w") as archive:
            archive.writestr("tally", json.dumps(self.tally.to_dict()))
            for name, data in self.texts.items():
                archive.writestr(f"texts/{name}", data)
            for name, table in self.tables.items():
                archive.writestr(f"tables/{name}", table.write_ipc(None).getvalue())
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Shard":
        with ZipFile(io.BytesIO(data)) as archive:
            files = [(*name.partition("/")[::2], archive.read(name)) for name in archive.namelist()]
            return cls(
                Tally.from_dict(json.loads(archive.read("tally"))),
                {name: content for kind, name, content in files if kind == "texts"},
                {name: pl.read_ipc(content) for kind, name, content in files if kind == "tables"},
            )


def _check_size(entities: Entities) -> None:
    if len(large := entities.heads["id"].filter(entities.lines.str.len_bytes() > limits.ENTITY_BYTES)):
        raise InvalidInput(
            f'The entity "{large[0]}" is larger than the {limits.ENTITY_BYTES // limits.MB:,} MB that a line may have, '
            "so nothing was published: delete it, or some of its values."
        )


def render(section: Section, order: Order, was: pl.DataFrame | None) -> Shard:
    """`was` holds the hashes that the section's entities had, for the delta."""
    entities = Entities(public.section(section))
    _check_size(entities)
    shard = Shard(statistics.count(entities))
    if "member" in section.rows:
        shared_ids.count(section.rows, entities.conflicts, shard.tally)
    shard.tables["hashes"] = deltas.hashes(entities)
    shard.tables["references"] = references.collect(entities, shard.tally)
    shard.tables["documents"] = documents.collect(entities)
    large = {artifacts.ENTITIES.name: text.as_lines(entities.lines)}
    shard.tally["content"]["sum"] = content_sum(shard.tables["hashes"], entities)
    if artifacts.STATEMENTS.name in order.names:
        large[artifacts.STATEMENTS.name] = statements_csv.render(entities)
    if artifacts.GRAPH.name in order.names:
        large[artifacts.GRAPH.name], large[EDGES] = graph.render(entities)
    shard.texts = {name: artifacts.compress(data, order.compression) for name, data in large.items()}
    shard.texts[DELTA], shard.tally.counts["changes"] = deltas.render(entities, shard.tables["hashes"], was)
    return shard


def content_sum(hashes: pl.DataFrame, entities: Entities) -> int:
    """Changes with any entity, `last_seen` included, however the ranges were cut."""
    seen = entities.times["last_seen"].dt.epoch("s").cast(pl.UInt64)
    return int((hashes["hash"] // 2**16 * seen + hashes["hash"]).cast(pl.Int128).sum())
