"""Reading documents again because a user asks for it, perhaps with passwords."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.ingest import backlog
from lakehouse_assets.sources.ingest.content import SUCCESS
from lakehouse_assets.sources.ingest.ingestion import Ingestion
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.statements import writer
from lakehouse_assets.statements.batch import Written


@dataclass
class Reread:
    documents: int = 0
    written: Written = field(default_factory=Written)
    unread: list[str] = field(default_factory=list)
    """A line on each of them that is still not read whole."""


def _is_meant(file: File, given: str) -> bool:
    """documents.csv shows a member's path with single slashes, and `files` with two."""
    path, wanted = (re.sub("/+", "/", text).strip("/") for text in (file.path, given))
    return given in (file.id, file.checksum) or f"{path}/".startswith(f"{wanted}/") or fnmatchcase(path, wanted)


def _chosen(dataset: DatasetFolder, paths: Sequence[str]) -> set[str]:
    found: dict[str, set[str]] = {given: set() for given in paths}
    for file in (file for file in Archive(dataset).files() if not file.described):
        for given in (given for given in paths if _is_meant(file, given)):
            found[given].add(file.id)
    for given in (given for given, ids in found.items() if not ids):
        raise NotFound(
            f'{dataset.name} has no document at "{given}": `lakehouse files {dataset.name}` lists the paths.'
        )
    return set().union(*found.values())


def reread(dataset: DatasetFolder, paths: Sequence[str], passwords: Iterable[str]) -> Reread:
    """Without paths, it is those that have failed."""
    settings, done = IngestSettings.of(dataset.require(), passwords), Reread()
    if not settings.can_extract:
        cause = settings.remedy() if settings.is_wanted else "config.yml has `extract: false`"
        raise InvalidInput(f"Nothing can be read, since {cause}.")
    with dataset.create().lock(names.INGEST):
        chosen = _chosen(dataset, paths) if paths else set[str]()
        waiting = backlog.Backlog(dataset, settings, retry_failed=not paths, chosen=chosen)
        ingestion, ids = Ingestion(dataset, settings), set[str]()
        dataset.tags.mark(layout.ARCHIVE)
        for batch in ingestion.batches(waiting.tasks(), len(waiting)):
            done.written += writer.commit(dataset, batch)
            ids.update(batch.replace or ())
        dataset.tags.mark(layout.ARCHIVE)
    left = (row for row in backlog.readings(dataset).iter_rows(named=True) if row["source"] in ids)
    unread = [*(row for row in left if row["status"] != SUCCESS), *ingestion.kept]
    done.documents, done.unread = ingestion.count, [f"{row['name']}: {row['error']}" for row in unread]
    return done
