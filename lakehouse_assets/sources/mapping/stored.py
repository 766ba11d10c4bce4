"""The mappings of a dataset: storing one, running it, and retracting what it said."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import layout, names, versions
from lakehouse_assets.lake.archive import Archive, is_checksum
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.logins import without_logins
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.sources import files
from lakehouse_assets.sources.mapping import language, text
from lakehouse_assets.sources.mapping.mapper import Mapper
from lakehouse_assets.sources.mapping.stage import note_result
from lakehouse_assets.statements import opening, schema
from lakehouse_assets.statements.batch import Batch, Written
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
    key_prefixes: list[str]
    written: Written | None = None
    """What was committed, if the table is the edition of a named source."""


def origin_of(checksum: str) -> str:
    return names.MAPPING_PREFIX + checksum


def preview(frames: list[pl.DataFrame]) -> list[dict[str, Any]]:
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


def given(table: str | os.PathLike[str], mapping: str | os.PathLike[str]) -> tuple[Path, Path]:
    if "://" in (address := os.fspath(table)):
        raise InvalidInput(
            f"{without_logins(address)} is a URL, and `map` reads files: download it, or declare it as a source in a "
            "project file and run `lakehouse refresh`."
        )
    table, mapping = Path(table), Path(mapping)
    for path in (table, mapping):
        if not path.is_file():
            raise NotFound(f"{path} is not a file: check the path.")
    if table.suffix in (".yml", ".yaml"):
        raise InvalidInput(f"{table} stands where the table should: the order is DATASET TABLE MAPPING.")
    return table, mapping


def _mapper(dataset: DatasetFolder, content: bytes, name: str) -> Mapper:
    queries = language.parse(content, name, opening.first_name(dataset))
    if queries[0].sql:
        raise InvalidInput(
            f"{name} reads a database, which only a named source can: add --source NAME for a SQLite file, or "
            "declare the database in a project file."
        )
    return Mapper(queries, Lookups.of(dataset))


def store(dataset: DatasetFolder, table: Path, mapping: Path) -> Stored:
    """Try a mapping on the first rows of its table, and only then put both into the lake."""
    mapper = _mapper(dataset, content := text.load(mapping), mapping.name)
    tried = list(mapper.run(table, table.name, first_rows=_PREVIEW_ROWS))
    mapper.finish()
    with files.archive_lock(dataset.create()):
        file, _ = files.add_file(Archive(dataset), table, table.name, described=True)
        versions.write_versioned(dataset.storage, layout.mapping(file.checksum), content, "application/yaml")
    refused = [
        f"{name}, line {line}: {why}" for name, it in tried for line, why in it.rejects["line", "reason"][:3].rows()
    ]
    shown = preview([frame for _, checked in tried for frame in checked.frames])
    return Stored(file.checksum, origin_of(file.checksum), mapper.encoding, shown, refused, mapper.key_prefixes)


def _read(dataset: DatasetFolder, checksum: str, content: bytes, rejects: Rejects) -> tuple[Spool, dict[str, int]]:
    mapper, spool, archive = _mapper(dataset, content, layout.mapping(checksum)), Spool(), Archive(dataset)
    name, *aliases = (archive.file(checksum, id_).name for id_ in archive.holding(checksum).ids)
    with Scratch() as scratch, progress.bar(f"Mapping {name}", unit=" statements") as bar:
        for label, checked in mapper.run(archive.fetch(checksum, scratch), name, aliases=aliases):
            rejects.add(label, checked.rejects)
            spool.extend(checked.frames)
            bar.update(sum(map(len, checked.frames)))
    mapper.finish()
    return spool, {key: mapper.counts[key] for key in ("rows", "entities")}


def run(dataset: DatasetFolder, checksum: str, content: bytes, done: dict[str, str], touch: bool) -> Iterator[Batch]:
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
        note_result(dataset, checksum, (done if isinstance(error, InvalidInput) else {}) | {"error": cause})
        return
    rejects.store()
    yield Batch(rejects.origin, "map", spool, "origin", touch=touch)
    rejects.report(replace=True)
    note_result(dataset, checksum, {**done, **counts})


def retract(dataset: DatasetFolder, checksum: str) -> Iterator[Batch]:
    note_result(dataset, checksum, None)
    if any(part.rows > part.deleted or part.edited for part in Translog(dataset).only([origin_of(checksum)]).parts):
        yield Batch(origin_of(checksum), "map", Spool(), "origin")
    Rejects(dataset, origin_of(checksum)).report(replace=True)
