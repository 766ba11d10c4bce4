"""One range of a snapshot, rendered into its blocks of every export."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pyarrow as pa

from lakehouse_assets import limits
from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import counting, deltas, public, references, shared_ids, tables
from lakehouse_assets.exports.blocks import Blocks, Text
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.statements.ranges import Range, Spans, starts
from lakehouse_assets.statements.snapshot import Section, Snapshot

DELTA = "delta"
PIECES = pl.Schema({"id": pl.String, "text": pl.String, "size": pl.Int64})
"""How many bytes each block has in each text. A header is a piece without an id."""


@dataclass(frozen=True)
class ExportRequest:
    """What each block is to hold."""

    exporters: Sequence[Exporter] = ()
    compression: str | None = None
    previous: Path | None = None
    """The hashes of the version that the delta starts from."""
    choices: Path | None = None
    """The captions that the last build chose."""

    def compress(self, data: bytes | memoryview) -> bytes:
        """One gzip member or zstd frame. Blocks are packed on all cores, and simply follow each other."""
        return pa.Codec(self.compression, 3).compress(data, asbytes=True) if self.compression and data else bytes(data)

    @property
    def empty(self) -> bytes:
        """A file of no bytes is neither gzip nor zstd."""
        return pa.Codec(self.compression).compress(b"", asbytes=True) if self.compression else b""


@dataclass
class Rendered:
    changes: Counter[str]
    """How many entities the delta adds, changes and removes."""
    texts: dict[str, bytes]
    """By the exporter's name. The later parts of a file have a `+` more each."""
    tables: dict[str, pl.DataFrame]

    def to_bytes(self) -> bytes:
        """For handing it from one machine to another through the lake."""
        out = io.BytesIO()
        with ZipFile(out, "w") as archive:
            archive.writestr("changes", json.dumps(self.changes))
            for name, data in self.texts.items():
                archive.writestr(f"texts/{name}", data)
            for name, table in self.tables.items():
                archive.writestr(f"tables/{name}", table.write_ipc(None).getvalue())
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Rendered":
        with ZipFile(io.BytesIO(data)) as archive:
            files = [(*name.partition("/")[::2], archive.read(name)) for name in archive.namelist()]
            return cls(
                Counter(json.loads(archive.read("changes"))),
                {name: content for kind, name, content in files if kind == "texts"},
                {name: pl.read_ipc(content) for kind, name, content in files if kind == "tables"},
            )


def public_entities(section: Section, choices: pl.DataFrame | None = None) -> Entities:
    """With the origins that exports show."""
    origins = section.rows.select("origin").filter(starts("origin"))["origin"].unique()
    if changed := {name: shown for name in origins if (shown := public.origin(name)) != name}:
        section = replace(section, rows=section.rows.with_columns(section.rows["origin"].replace(changed)))
    return Entities(section, choices)


def _check_size(entities: Entities) -> None:
    if len(large := entities.heads["id"].filter(entities.lines.str.len_bytes() > limits.ENTITY_BYTES)):
        raise InvalidInput(
            f'The entity "{large[0]}" is larger than the {limits.ENTITY_BYTES // limits.MB:,} MB that a line may have, '
            "so nothing was published: delete it, or some of its values."
        )


def headers(request: ExportRequest) -> Rendered:
    texts = {each.name: request.compress(each.header) for each in request.exporters if not each.is_summary}
    pieces = pl.DataFrame([(None, name, len(text)) for name, text in texts.items()], PIECES, orient="row")
    return Rendered(Counter(), texts, {"pieces": pieces})


def render(snapshot: Snapshot, within: Range, request: ExportRequest) -> Rendered:
    choices = tables.read(request.choices, within, snapshot.spans) if request.choices else None
    entities = public_entities(section := snapshot.section(within), choices)
    _check_size(entities)
    blocks, hashes = Blocks(entities, (snapshot.spans or Spans()).starts(within)), deltas.hashes(entities)
    referring, loops = references.collect(entities)
    findings = {"self_references": loops}
    if "member" in section.rows:
        findings["shared_ids"] = shared_ids.unlike(section.rows, entities.conflicts)
    texts, pieces = {}, [pl.DataFrame(schema=PIECES)]
    for exporter in (each for each in request.exporters if not each.is_summary):
        with exporter.blamed():
            parts = exporter.render_blocks(blocks)
        for number, part in enumerate(parts):
            text = Text.of([request.compress(piece) for piece in part.pieces()]) if request.compression else part
            texts[name := exporter.name + "+" * number] = text.data
            pieces.append(
                pl.DataFrame({"id": blocks.ids, "text": [name] * len(text.sizes), "size": text.sizes}, PIECES)
            )
    was = tables.read(request.previous, within, snapshot.spans) if request.previous else None
    texts[DELTA], changes = deltas.render(entities, hashes, was)
    kept = {
        "hashes": hashes,
        "documents": counting.documents(entities),
        "references": referring,
        "counts": counting.count(blocks, hashes, findings),
        "choices": entities.choices,
        "pieces": pl.concat(pieces),
    }
    return Rendered(changes, texts, kept)
