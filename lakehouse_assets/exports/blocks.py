"""One range of a snapshot, rendered into its block of every export."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pyarrow as pa

from lakehouse_assets import limits
from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import counting, deltas, public, references, shared_ids
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.ranges import Range, starts
from lakehouse_assets.statements.snapshot import Section

DELTA = "delta"


@dataclass(frozen=True)
class ExportRequest:
    """What each block is to hold."""

    exporters: Sequence[Exporter] = ()
    compression: str | None = None
    previous: Path | None = None
    """The hashes of the version that the delta starts from."""

    def compress(self, data: bytes) -> bytes:
        """One gzip member or zstd frame. Blocks are packed on all cores, and simply follow each other."""
        return pa.Codec(self.compression, 3).compress(data, asbytes=True) if self.compression else data

    def was(self, within: Range) -> pl.DataFrame | None:
        if self.previous is None:
            return None
        return Files.scan(self.previous).filter(within.holds("id")).select("id", "hash").collect()


@dataclass
class Block:
    counts: Counts
    texts: dict[str, bytes] = field(default_factory=dict)
    """By the exporter's name. The later parts of a tuple have a `+` more each."""
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """For handing a block from one machine to another through the lake."""
        out = io.BytesIO()
        with ZipFile(out, "w") as archive:
            archive.writestr("tally", json.dumps(self.counts.to_dict()))
            for name, data in self.texts.items():
                archive.writestr(f"texts/{name}", data)
            for name, table in self.tables.items():
                archive.writestr(f"tables/{name}", table.write_ipc(None).getvalue())
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Block":
        with ZipFile(io.BytesIO(data)) as archive:
            files = [(*name.partition("/")[::2], archive.read(name)) for name in archive.namelist()]
            return cls(
                Counts.from_dict(json.loads(archive.read("tally"))),
                {name: content for kind, name, content in files if kind == "texts"},
                {name: pl.read_ipc(content) for kind, name, content in files if kind == "tables"},
            )


def public_entities(section: Section) -> Entities:
    """With the origins that exports show."""
    origins = section.rows.select("origin").filter(starts("origin"))["origin"].unique()
    if changed := {name: shown for name in origins if (shown := public.origin(name)) != name}:
        section = replace(section, rows=section.rows.with_columns(section.rows["origin"].replace(changed)))
    return Entities(section)


def _check_size(entities: Entities) -> None:
    if len(large := entities.heads["id"].filter(entities.lines.str.len_bytes() > limits.ENTITY_BYTES)):
        raise InvalidInput(
            f'The entity "{large[0]}" is larger than the {limits.ENTITY_BYTES // limits.MB:,} MB that a line may have, '
            "so nothing was published: delete it, or some of its values."
        )


def render(section: Section, request: ExportRequest, was: pl.DataFrame | None) -> Block:
    """`was` holds the hashes that the section's entities had, for the delta."""
    entities = public_entities(section)
    _check_size(entities)
    block = Block(counting.count(entities))
    if "member" in section.rows:
        shared_ids.count(section.rows, entities.conflicts, block.counts)
    block.tables["hashes"] = deltas.hashes(entities)
    block.tables["references"] = references.collect(entities, block.counts)
    block.tables["documents"] = counting.documents(entities)
    block.counts["content"]["sum"] = content_sum(block.tables["hashes"], entities)
    for exporter in (each for each in request.exporters if not each.is_summary):
        with exporter.blamed():
            given = exporter.render(entities)
            for number, part in enumerate(given if isinstance(given, tuple) else [given]):
                data = part.encode() if isinstance(part, str) else b"" + part
                block.texts[exporter.name + "+" * number] = request.compress(data)
    block.texts[DELTA], block.counts.facets["changes"] = deltas.render(entities, block.tables["hashes"], was)
    return block


def content_sum(hashes: pl.DataFrame, entities: Entities) -> int:
    """Changes with any entity, `last_seen` included, however the ranges were cut."""
    seen = entities.times["last_seen"].dt.epoch("s").cast(pl.UInt64)
    return int((hashes["hash"] // 2**16 * seen + hashes["hash"]).cast(pl.Int128).sum())
