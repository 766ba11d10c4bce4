"""The mappings of a dataset: storing one, running it, and retracting what it said."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from lakehouse_assets import limits, progress
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import layout, names, versions
from lakehouse_assets.lake.archive import Archive, is_checksum, sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.sources import files
from lakehouse_assets.sources.mapping import language, mapper
from lakehouse_assets.sources.mapping.stage import note_result
from lakehouse_assets.statements import opening, schema
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog

_PREVIEW_ROWS = 1000
_PREVIEW_ENTITIES = 5


@dataclass
class Stored:
    checksum: str
    origin: str
    encoding: str | None
    preview: list[dict[str, Any]]
    rejects: list[str]
    """Examples from the first rows."""


def origin_of(checksum: str) -> str:
    return names.MAPPING_PREFIX + checksum


def _preview(frames: list[pl.DataFrame]) -> list[dict[str, Any]]:
    """A few entities to look at, taken from each entity rule in turn, so that every kind shows."""
    turn = pl.col("entity_id").rle_id()
    firsts = [frame.filter(turn < _PREVIEW_ENTITIES).with_columns(turn=turn) for frame in frames]
    rows = pl.concat([schema.empty(), *firsts], how="diagonal")
    found: dict[str, dict[str, Any]] = {}
    for row in rows.sort("turn", maintain_order=True).iter_rows(named=True) if len(rows) else []:
        entity = found.setdefault(row["entity_id"], {"id": row["entity_id"], "schema": row["schema"], "properties": {}})
        if row["prop"] != "id" and row["value"] not in entity["properties"].setdefault(row["prop"], []):
            entity["properties"][row["prop"]].append(row["value"])
    return list(found.values())[: max(_PREVIEW_ENTITIES, len(frames))]


def store(dataset: DatasetFolder, table: str | os.PathLike[str], mapping: str | os.PathLike[str]) -> Stored:
    """Try a mapping on the first rows of its table, and only then put both into the lake."""
    table, mapping = Path(table), Path(mapping)
    for path in (table, mapping):
        if not path.is_file():
            raise NotFound(f"{path} is not a file: check the path.")
    if table.suffix in (".yml", ".yaml"):
        raise InvalidInput(f"{table} stands where the table should: the order is DATASET TABLE MAPPING.")
    with mapping.open("rb") as stream:
        content = stream.read(limits.YAML_BYTES + 1)
    used = mapper.mappers(language.parse(content, mapping.name, opening.first_name(dataset)), table, table.name)
    tried = [checked for each in used for checked in each.run(_PREVIEW_ROWS)]
    if all(each.is_exhausted for each in used):
        mapper.refuse_if_barren(used)
    with files.archive_lock(dataset.create()):
        file, _ = files.add_file(Archive(dataset), table, table.name, described=True)
        versions.write_versioned(dataset.storage, layout.mapping(file.checksum), content, "application/yaml")
    refused = [
        f"{table.name}, line {line}: {why}" for each in tried for line, why in each.rejects["line", "reason"][:3].rows()
    ]
    shown = _preview([frame for checked in tried for frame in checked.frames])
    return Stored(file.checksum, origin_of(file.checksum), used[0].table.encoding, shown, refused)


def _read(dataset: DatasetFolder, checksum: str, content: bytes, rejects: Rejects) -> tuple[Spool, dict[str, int]]:
    queries = language.parse(content, layout.mapping(checksum), opening.first_name(dataset))
    spool, archive = Spool(), Archive(dataset)
    name = archive.file(checksum, archive.holding(checksum).ids[0]).name
    with Scratch() as scratch, progress.bar(f"Mapping {name}", unit=" statements") as bar:
        path = dataset.storage.fetch(layout.blob(checksum), scratch.file)
        with path.open("rb") as stream:
            if sha1_of(stream) != checksum:
                raise NotFound(f"{layout.blob(checksum)} is damaged or still being written: add the table again.")
        used = mapper.mappers(queries, path, name)
        for checked in (checked for each in used for checked in each.run()):
            rejects.add(name, checked.rejects)
            for frame in checked.frames:
                spool.add(frame)
                bar.update(len(frame))
    mapper.refuse_if_barren(used)
    return spool, {key: sum(each.counts[key] for each in used) for key in ("rows", "entities")}


def run(dataset: DatasetFolder, checksum: str, content: bytes, done: str, touch: bool) -> Iterator[Batch]:
    # Cleared first: after a crash the store may hold what neither the old nor the new mapping says.
    note_result(dataset, checksum, None)
    versions.snapshot_if_new(dataset.storage, layout.mapping(checksum), content)
    rejects = Rejects(dataset, origin_of(checksum))
    try:
        if not is_checksum(checksum) or not dataset.storage.stat(layout.blob(checksum)):
            raise InvalidInput(
                f"{layout.mapping(checksum)} has no table with that SHA1 in the archive ({layout.blob(checksum)} is "
                "missing), so its statements stay as they are: add the table again, or remove the mapping."
            )
        spool, counts = _read(dataset, checksum, content, rejects)
    except (InvalidInput, NotFound) as error:
        # A table that was not whole is read again on the next run.
        cause = str(error) if layout.mapping(checksum) in str(error) else f"{layout.mapping(checksum)}: {error}"
        note_result(dataset, checksum, {"done": done if isinstance(error, InvalidInput) else None, "error": cause})
        return
    rejects.store()
    yield Batch(rejects.origin, "map", spool, "origin", touch=touch)
    rejects.report(replace=True)
    note_result(dataset, checksum, {"done": done, **counts})


def retract(dataset: DatasetFolder, checksum: str) -> Iterator[Batch]:
    note_result(dataset, checksum, None)
    if any(part.rows > part.deleted or part.edited for part in Translog(dataset).only([origin_of(checksum)]).parts):
        yield Batch(origin_of(checksum), "map", Spool(), "origin")
    Rejects(dataset, origin_of(checksum)).report(replace=True)
