"""A dataset, as a program sees it. Each method loads what it needs, which keeps start-up short."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO

from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake import changes, drops, layout
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.releases import Release, Releases

if TYPE_CHECKING:
    import polars as pl
    from followthemoney import ValueEntity

    from lakehouse_assets.api.purging import Purged
    from lakehouse_assets.exports.search import Hit, Indexed
    from lakehouse_assets.orchestration.run import Made
    from lakehouse_assets.resolver.candidates import Candidate
    from lakehouse_assets.resolver.decisions import Decided
    from lakehouse_assets.resolver.store import LakeStore
    from lakehouse_assets.resolver.xref import Found
    from lakehouse_assets.sources.edits.log import Edited, Entry
    from lakehouse_assets.sources.edits.session import Session
    from lakehouse_assets.sources.files import Added
    from lakehouse_assets.sources.mapping.stored import Stored
    from lakehouse_assets.sources.migrate import Migrated
    from lakehouse_assets.statements.batch import Written
    from lakehouse_assets.statements.snapshot import Snapshot
    from lakehouse_assets.upkeep.collect import Garbage
    from lakehouse_assets.upkeep.compact import Compacted
    from lakehouse_assets.upkeep.repair import Repaired

FilePath = str | os.PathLike[str]
At = str | datetime | None


def make(lake: LakeFolder, names: Sequence[str], *, force: bool, retry_failed: bool, check: bool) -> "Made":
    for name in names:
        if not lake.storage.is_folder(name):
            lake.dataset(name).require()
    from lakehouse_assets.orchestration import run

    made = run.make(lake, names, force=force, retry_failed=retry_failed)
    if check and made.errors:
        raise LakeError("\n".join(made.errors))
    return made


def _entity(data: dict[str, Any]) -> "ValueEntity":
    from followthemoney import ValueEntity

    return ValueEntity.from_dict(data)


class Dataset:
    def __init__(self, folder: DatasetFolder) -> None:
        self.folder, self.name = folder, folder.name

    def import_files(
        self,
        *paths: FilePath,
        origin: str | None = None,
        replace: bool = False,
        strict: bool = False,
        allow_shrink: bool = False,
    ) -> "Written":
        """Import files of entities or statements, in one commit."""
        from lakehouse_assets.sources import imports

        files = imports.opened(paths)
        return imports.run(self.folder, files, origin=origin, replace=replace, strict=strict, allow_shrink=allow_shrink)

    def import_entities(
        self,
        entities: Iterable[Any],
        origin: str | None = None,
        *,
        replace: bool = False,
        strict: bool = False,
        allow_shrink: bool = False,
    ) -> "Written":
        """Import followthemoney entities or statements, or dicts of that shape, in one commit."""
        from lakehouse_assets.sources import imports

        given = [imports.from_objects(entities)]
        return imports.run(self.folder, given, origin=origin, replace=replace, strict=strict, allow_shrink=allow_shrink)

    def add(self, *paths: FilePath) -> "Added":
        """Put files and folders into the archive."""
        from lakehouse_assets.sources import files

        return files.add(self.folder, paths)

    def map(self, table: FilePath, mapping: FilePath) -> "Stored":
        """Archive a table and store its mapping, which the next `make` runs."""
        from lakehouse_assets.sources.mapping import stored

        return stored.store(self.folder, table, mapping)

    def files(self) -> Iterator[File]:
        return Archive(self.folder.require()).files()

    def open(self, checksum: str) -> BinaryIO:
        """The content of an archived file."""
        return Archive(self.folder.require()).open(checksum)

    def text(self, checksum: str) -> str | None:
        """The text that was extracted from an archived file."""
        return Archive(self.folder.require()).text(checksum)

    def make(self, *, force: bool = False, retry_failed: bool = False, check: bool = True) -> "Made":
        """Run the assets of this dataset, and the catalog."""
        return make(self.folder.lake, [self.name], force=force, retry_failed=retry_failed, check=check)

    def index(self) -> dict[str, Any] | None:
        """The dataset's index.json, once it is published."""
        found: dict[str, Any] | None = self.folder.require().storage.read_json(layout.INDEX)
        return found

    def is_published(self) -> bool:
        """Whether the exports hold every change."""
        parts = (changes.CONFIG, changes.ARCHIVE, changes.MAPPINGS, changes.EXPORTS)
        is_due = any(changes.unsettled(self.folder, part) is not None for part in parts)
        return not (is_due or changes.unpublished(self.folder) or drops.dropped(self.folder.storage))

    def versions(self) -> list[Release]:
        return Releases(self.folder.require().storage).all

    def snapshot(self, at: At = None) -> "Snapshot":
        from lakehouse_assets.resolver.view import open_view

        return open_view(self.folder.require(), at).snapshot()

    def get(self, id: str, at: At = None) -> "ValueEntity | None":
        """The entity with this id, or the one that it was merged into."""
        from lakehouse_assets.statements import queries

        found = queries.get(self.snapshot(at), id)
        return None if found is None else _entity(found)

    def history(self, id: str, at: At = None) -> "pl.DataFrame":
        """Every statement about the entity with its origin and dates, retracted ones too."""
        from lakehouse_assets.statements import queries

        return queries.history(self.snapshot(at), id)

    def entities(
        self,
        schema: str | None = None,
        origin: str | None = None,
        properties: Mapping[str, str | None] | None = None,
        at: At = None,
    ) -> Iterator["ValueEntity"]:
        """Entities in id order. A property given as None matches any value."""
        from lakehouse_assets.statements import queries

        return map(_entity, queries.entities(self.snapshot(at), schema, origin, properties or {}))

    def statements(self, at: At = None) -> "pl.LazyFrame":
        """The live statements, with canonical ids, streamed range by range."""
        from lakehouse_assets.statements import queries

        return queries.lazy_statements(self.snapshot(at))

    def sql(self, query: str, at: At = None) -> "pl.DataFrame":
        """The result of one SELECT on the views `statements` and `entities`."""
        import polars as pl

        from lakehouse_assets.statements import sql

        return pl.concat(list(sql.query(self.snapshot(at), query)))

    def search(self, query: str, schema: str | None = None, limit: int = 20) -> list["Hit"]:
        """Search the published entities and their text."""
        from lakehouse_assets.exports import search

        return search.search(self.folder, query, schema, limit)

    def update_index(self, url: str | None = None) -> "Indexed":
        """Bring the embedded index, or the server at `url`, up to the published version."""
        from lakehouse_assets.exports import search

        return search.update(self.folder, url)

    def decide(self, left: str, right: str, judgement: str, user: str | None = None) -> "Decided":
        """Record `positive`, `negative` or `unsure` for two ids. A later decision overrides it."""
        from lakehouse_assets.resolver import decisions

        return decisions.decide(self.folder, left, right, judgement, user)

    def judgements(self) -> Iterator[str]:
        """The judgements that stand, as the lines of a nomenklatura dump."""
        from lakehouse_assets.resolver import judgements

        return judgements.dump(self.folder.require())

    def load_judgements(self, path: FilePath) -> int:
        """Add a nomenklatura dump. Gives the number of judgements that were new."""
        from lakehouse_assets.resolver import judgements

        with open(path, "rb") as stream:
            return judgements.load(self.folder, stream, os.path.basename(path))

    def xref(self, *others: str, **options: Any) -> "Found":
        """Find likely duplicates, within this dataset or against others. The options are the command's."""
        from lakehouse_assets.resolver.xref import xref

        return xref(self.folder, others, **options)

    def candidates(self, limit: int | None = None, threshold: float = 0) -> Iterator["Candidate"]:
        """The last xref's undecided pairs, the best first."""
        from lakehouse_assets.resolver.candidates import candidates

        return candidates(self.folder, limit, threshold)

    def store(self, *others: str) -> AbstractContextManager["LakeStore"]:
        """This dataset, and any others, as a read-only nomenklatura Store."""
        from lakehouse_assets.resolver.store import store

        return store(self.folder, others)

    def migrate(self, kind: str, source: FilePath, **options: Any) -> "Migrated":
        """Move in from `ftm-store`, `servicelayer` or `ftm-lakehouse`. The options are the command's."""
        from lakehouse_assets.sources.migrate import migrate

        return migrate(self.folder, kind, source, **options)

    def delete(self, *ids: str, user: str | None = None) -> "Edited":
        """Delete entities, until the delete is undone or a plain import adds them again."""
        from lakehouse_assets.sources.edits import deletes

        return deletes.entities(self.folder, ids, user)

    def delete_origin(self, origin: str) -> "Written":
        from lakehouse_assets.sources.edits import deletes

        return deletes.origin(self.folder, origin)

    def edit(self, user: str | None = None) -> "Session":
        """A session in which to change entities: `with dataset.edit() as session: ...`."""
        from lakehouse_assets.sources.edits.session import Session

        return Session(self.folder, user)

    def checkout(self, path: FilePath) -> int:
        """Write a DuckDB file to edit with SQL. Gives the number of entities."""
        from lakehouse_assets.sources.edits import checkout

        return checkout.write(self.folder, path)

    def commit(self, path: FilePath, user: str | None = None) -> "Edited":
        from lakehouse_assets.sources.edits import checkout

        return checkout.commit(self.folder, path, user)

    def edits(self) -> list["Entry"]:
        from lakehouse_assets.sources.edits import log

        return log.standing(self.folder)

    def undo(self, edit: str | None = None) -> "Edited":
        """Take back an edit or delete; by default the last."""
        from lakehouse_assets.sources.edits import log

        return log.undo(self.folder, edit)

    def compact(self, history_days: float | None = None) -> "Compacted":
        from lakehouse_assets.upkeep import compact

        return compact.compact(self.folder, history_days)

    def gc(self, *, delete: bool = False, grace_days: float = 7) -> list["Garbage"]:
        """The files that nothing needs. They are removed only with `delete`."""
        from lakehouse_assets.upkeep import collect

        return collect.collect(self.folder, delete=delete, grace_days=grace_days)

    def purge(
        self,
        *ids: str,
        text: str | None = None,
        with_sources: bool = False,
        dry_run: bool = False,
        confirm: Callable[["Purged"], bool] | None = None,
    ) -> "Purged":
        """Erase entities for good, and publish again without them. `confirm` is shown the plan, and may decline it."""
        from lakehouse_assets.api import purging

        return purging.purge(self.folder, ids, text, with_sources, dry_run, confirm)

    def repair(self, *, dry_run: bool = False) -> "Repaired":
        """Go on without the files that are damaged. Only `make(force=True)` publishes after that."""
        from lakehouse_assets.upkeep import repair

        return repair.repair(self.folder, dry_run=dry_run)

    def verify(self) -> list[str]:
        """What is damaged or missing. Reads every file."""
        from lakehouse_assets.upkeep import verify

        return verify.verify(self.folder)
