"""The mappings of a dataset: storing one, and running those that changed."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakehouse_assets import limits, progress
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import changes, layout, names, versions
from lakehouse_assets.lake.archive import Archive, is_checksum, sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources import files
from lakehouse_assets.statements import opening
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.translog import Part, Translog

if TYPE_CHECKING:
    from lakehouse_assets.statements.spool import Spool

_TAG = changes.MAPPINGS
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


def store(dataset: DatasetFolder, table: str | os.PathLike[str], mapping: str | os.PathLike[str]) -> Stored:
    """Try a mapping on the first rows of its table, and only then put both into the lake."""
    from lakehouse_assets.sources.mapping import language, mapper, preview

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
    shown = preview.entities([frame for checked in tried for frame in checked.frames], _PREVIEW_ENTITIES)
    return Stored(file.checksum, origin_of(file.checksum), used[0].table.encoding, shown, refused)


def _table_name(dataset: DatasetFolder, checksum: str) -> str:
    archive = Archive(dataset)
    return archive.file(checksum, archive.holding(checksum).ids[0]).name


def _read(dataset: DatasetFolder, checksum: str, content: bytes, rejects: Rejects) -> tuple["Spool", dict[str, int]]:
    from lakehouse_assets.sources.mapping import language, mapper
    from lakehouse_assets.statements.spool import Spool

    queries = language.parse(content, layout.mapping(checksum), opening.first_name(dataset))
    spool, name = Spool(), _table_name(dataset, checksum)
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


def _set_state(dataset: DatasetFolder, checksum: str, state: dict[str, Any] | None) -> None:
    others = {key: value for key, value in dataset.tags.get(_TAG).items() if key != checksum}
    dataset.tags.set(_TAG, others | ({checksum: state} if state else {}))


def _run(dataset: DatasetFolder, checksum: str, content: bytes, done: str, touch: bool) -> Iterator[Batch]:
    # Cleared first: after a crash the store may hold what neither the old nor the new mapping says.
    _set_state(dataset, checksum, None)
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
        _set_state(dataset, checksum, {"done": done if isinstance(error, InvalidInput) else None, "error": str(error)})
        return
    rejects.store()
    yield Batch(rejects.origin, "map", spool, "origin", touch=touch)
    rejects.report(replace=True)
    _set_state(dataset, checksum, {"done": done, **counts})


def batches(dataset: DatasetFolder, *, force: bool = False) -> Iterator[Batch]:
    """One batch for each mapping that changed or went. A broken one is noted, and the others go on."""
    storage = dataset.storage
    log = Translog(dataset)
    known = {part.origin.removeprefix(names.MAPPING_PREFIX) for part in log.parts if _is_mapped(part)}
    if not (known or changes.mapping_files(dataset) or dataset.tags.get(_TAG)):
        return
    with dataset.lock(_TAG):
        states = dataset.tags.get(_TAG)
        for checksum in sorted({*known, *states, *storage.folders(layout.MAPPINGS)}):
            content, state = storage.read(layout.mapping(checksum)), states.get(checksum, {})
            if content is None:
                yield from _retract(dataset, checksum, checksum in known)
                continue
            has_table = is_checksum(checksum) and storage.stat(layout.blob(checksum)) is not None
            done = fingerprint(content, has_table)
            if (force or state.get("done") != done) and (has_table or not state.get("is_erased")):
                # If only the record of the last run was lost, nothing was seen anew.
                yield from _run(dataset, checksum, content, done, touch=force or bool(state))


def _is_mapped(part: Part) -> bool:
    return part.origin.startswith(names.MAPPING_PREFIX) and (part.rows > part.deleted or part.edited > 0)


def _retract(dataset: DatasetFolder, checksum: str, has_statements: bool) -> Iterator[Batch]:
    _set_state(dataset, checksum, None)
    if has_statements:
        from lakehouse_assets.statements.spool import Spool

        yield Batch(origin_of(checksum), "map", Spool(), "origin")
    Rejects(dataset, origin_of(checksum)).report(replace=True)


def remove(dataset: DatasetFolder, checksum: str) -> None:
    """Take a mapping away. Its text stays under versions/."""
    with dataset.lock(_TAG):
        if (content := dataset.storage.read(layout.mapping(checksum))) is not None:
            versions.snapshot_if_new(dataset.storage, layout.mapping(checksum), content)
        _set_state(dataset, checksum, None)
        dataset.storage.delete([layout.mapping(checksum)])


def note_erased_table(dataset: DatasetFolder, checksum: str) -> None:
    """The table was removed on purpose, so its absence is no fault."""
    _set_state(dataset, checksum, {"is_erased": True})
