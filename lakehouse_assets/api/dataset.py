"""A dataset, as a program sees it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, BinaryIO

from lakehouse_assets import api, entities, exports, matching, orchestration, resolver, search, sources, upkeep
from lakehouse_assets.entities.view import At, open_view
from lakehouse_assets.errors import InvalidInput, LakeError, NotFound
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.lake.queue import IndexTask, Queue
from lakehouse_assets.lake.releases import Release, Releases
from lakehouse_assets.parallel import T
from lakehouse_assets.progress import log
from lakehouse_assets.project import Project
from lakehouse_assets.search.results import Hit, Indexed, Passage
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.sources.refresh.editions import Edition
from lakehouse_assets.sources.refresh.stage import Refreshed
from lakehouse_assets.sources.run import Options
from lakehouse_assets.statements import rejected, rejects
from lakehouse_assets.statements.batch import Written
from lakehouse_assets.statements.rejected import Reject, RejectedValue

if TYPE_CHECKING:
    import polars as pl
    from followthemoney import ValueEntity

    from lakehouse_assets.matching.candidates import Candidate
    from lakehouse_assets.sources.edits.log import Edited
    from lakehouse_assets.statements.snapshot import Snapshot

FilePath = str | os.PathLike[str]


def make(
    project: Project, lake: LakeFolder, names: Sequence[str], check: bool, **switches: bool
) -> "orchestration.make.Made":
    for name in names:
        if not lake.storage.is_folder(name):
            lake.dataset(name).require()
    made = orchestration.make.make(project, lake, names, **switches)
    if check and made.errors:
        raise LakeError("\n".join(made.errors))
    return made


class Dataset:
    def __init__(self, folder: DatasetFolder, project: Project) -> None:
        self.folder, self.name, self.project = folder, folder.name, project

    def import_files(
        self,
        *paths: FilePath,
        origin: str | None = None,
        replace: bool = False,
        strict: bool = False,
        allow_shrink: bool = False,
    ) -> Written:
        """Import files of entities or statements, in one commit."""
        files = sources.imports.opened(paths)
        return sources.imports.run(
            self.folder, files, origin=origin, replace=replace, strict=strict, allow_shrink=allow_shrink
        )

    def import_entities(
        self,
        entities: Iterable[Any],
        origin: str | None = None,
        *,
        replace: bool = False,
        strict: bool = False,
        allow_shrink: bool = False,
    ) -> Written:
        """Import followthemoney entities or statements, or dicts of that shape, in one commit."""
        given = [sources.imports.from_objects(entities)]
        return sources.imports.run(
            self.folder, given, origin=origin, replace=replace, strict=strict, allow_shrink=allow_shrink
        )

    def rejects(self, origin: str | None = None) -> list[dict[str, Any]]:
        """For each file that had rejects: its `origin`, the `count`, some `examples`, and the `path` of them all."""
        return [
            entry | {"path": self.folder.storage.locate(entry["path"])}
            for entry in rejects.current(self.folder, origin)
        ]

    def rejected(self, origin: str | None = None) -> Iterator[Reject]:
        """Each line and value that was refused."""
        return rejected.listed(self.folder.require(), origin)

    def rejected_values(self, origin: str | None = None) -> list[RejectedValue]:
        """The same grouped by value, the most frequent first."""
        return rejected.by_value(self.rejected(origin))

    def add(self, *paths: FilePath) -> "sources.files.Added":
        """Put files and folders into the archive."""
        return sources.files.add(self.folder, paths)

    def reread(self, *paths: str, passwords: Iterable[str] = ()) -> "sources.ingest.rereading.Reread":
        """Read the documents at or below these paths again, or else those that failed. No password is stored."""
        return sources.ingest.rereading.reread(
            self.folder, paths, [passwords] if isinstance(passwords, str) else passwords
        )

    def map(
        self, table: FilePath, mapping: FilePath, source: str | None = None, *, allow_shrink: bool = False
    ) -> "sources.mapping.stored.Stored":
        """Archive a table and store its mapping, which the next `make` runs. As a `source`, it is committed at once."""
        paths = sources.mapping.stored.given(table, mapping)
        if source is None:
            return sources.mapping.stored.store(self.folder, *paths)
        name = self.project.check_source(source)
        return sources.refresh.replacing.from_table(self.folder, name, *paths, allow_shrink=allow_shrink)

    def refresh(
        self, *names: str, force: bool = False, allow_shrink: bool = False, check: bool = True
    ) -> list[Refreshed]:
        """Fetch and commit these sources of the project, or all. With `check`, raise at the end if any failed."""
        declared, options = self.project.sources_of(self.name), Options(force=force, allow_shrink=allow_shrink)
        if not declared:
            place = self.project.file.name if self.project.file else "a project file, and name that with --project"
            raise NotFound(f'"{self.name}" has no sources: declare them in {place}.')
        for name in (name for name in names if name not in declared):
            raise NotFound(f'{self.name} has no source "{name}", only: {", ".join(declared)}.')
        stages = (declared[name] for name in dict.fromkeys(names or declared))
        done = [stage.build(self.project.source_run(stage, self.folder, options)) for stage in stages]
        if check and (errors := [each.error for each in done if each.error]):
            raise LakeError("\n".join(errors))
        return done

    def editions(self) -> dict[str, list[Edition]]:
        """What each named source has given, from the first edition to the one that stands."""
        return {name: editions.of(self.folder, name) for name in editions.sources(self.folder.require())}

    def files(self) -> Iterator[File]:
        return Archive(self.folder.require()).files()

    def open(self, checksum: str) -> BinaryIO:
        """The content of an archived file."""
        return Archive(self.folder.require()).open(checksum)

    def text(self, checksum: str) -> str | None:
        """The text that was extracted from an archived file."""
        return Archive(self.folder.require()).text(checksum)

    def make(self, *, force: bool = False, retry_failed: bool = False, check: bool = True) -> "orchestration.make.Made":
        """Run the assets of this dataset, and the catalog."""
        return make(self.project, self.folder.lake, [self.name], check, force=force, retry_failed=retry_failed)

    def index(self) -> dict[str, Any] | None:
        """The dataset's index.json, once it is published."""
        found: dict[str, Any] | None = self.folder.require().storage.read_json(layout.INDEX)
        return found

    def is_published(self) -> bool:
        """Whether the exports hold every change."""
        return self.project.is_published(self.folder)

    def problems(self) -> list[str]:
        """Why the last build failed, or what it found wrong."""
        return self.project.problems(self.name, Freshness(self.folder.storage))

    def versions(self) -> list[Release]:
        return Releases(self.folder.require().storage).all

    def snapshot(self, at: At = None) -> "Snapshot":
        return open_view(self.folder.require(), at).snapshot()

    def get(self, id: str, at: At = None) -> "ValueEntity | None":
        """The entity with this id, or the one that it was merged into."""
        found = entities.queries.get(self.snapshot(at), id)
        return None if found is None else entities.queries.as_entity(found)

    def history(self, id: str, at: At = None) -> "pl.DataFrame":
        """Every statement about the entity with its origin, dates and edition, retracted ones too."""
        return sources.refresh.provenance.with_editions(self.folder, entities.queries.history(self.snapshot(at), id))

    def entities(
        self,
        schema: str | None = None,
        origin: str | None = None,
        properties: Mapping[str, str | None] | None = None,
        at: At = None,
    ) -> Iterator["ValueEntity"]:
        """Entities in id order. A property given as None matches any value."""
        return entities.queries.entities(self.snapshot(at), schema, origin, properties)

    def statements(self, at: At = None) -> "pl.LazyFrame":
        """The live statements, with canonical ids, streamed range by range."""
        return entities.queries.lazy_statements(self.snapshot(at))

    def sql(self, query: str, at: At = None) -> "pl.DataFrame":
        """The result of one SELECT on the views `statements` and `entities`."""
        return entities.sql.whole(self.snapshot(at), query)

    def search(self, query: str, schema: str | None = None, limit: int = 20) -> list[Hit]:
        """Search the published entities and their text."""
        return self._as_published(search.indexer.search(self.folder, query, schema, limit))

    def nearest(self, text: str, limit: int = 10) -> list[Passage]:
        """The passages of published documents that are closest in meaning, in any language, the best first."""
        return self._as_published(search.vectors.nearest.nearest(self.folder.require(), text, limit))

    def update_index(self, url: str | None = None) -> Indexed:
        """Bring the embedded index, or the server at `url`, up to the published version."""
        return self._as_published(search.indexer.update(self.folder, url))

    def _as_published(self, answer: T) -> T:
        if not self.project.is_published(self.folder, "exports"):
            log.warning("%s has changes that can't be searched yet: run `lakehouse make %s`.", self.name, self.name)
        return answer

    def claim(self, seconds: float = 300) -> IndexTask | None:
        """The oldest task of the index queue. Unless it is acknowledged within this time, it is given out again."""
        return Queue(self.folder.require().storage).claim(seconds)

    def acknowledge(self, task: IndexTask | str) -> None:
        Queue(self.folder.require().storage).acknowledge(task if isinstance(task, str) else task.id)

    def published(self, ids: Iterable[str]) -> dict[str, dict[str, Any] | None]:
        """Each id's entity as the latest version's export has it, or None if that has none."""
        return exports.lookup.published(self.folder.require(), list(ids))

    def decide(self, left: str, right: str, judgement: str, user: str | None = None) -> "resolver.decisions.Decided":
        """Record `positive`, `negative` or `unsure` for two ids. A later decision overrides it."""
        return resolver.decisions.decide(self.folder, left, right, judgement, user)

    def judgements(self) -> Iterator[str]:
        """The judgements that stand, as the lines of a nomenklatura dump."""
        return resolver.judgements.dump(self.folder.require())

    def load_judgements(self, path: FilePath) -> int:
        """Add a nomenklatura dump. Gives the number of judgements that were new."""
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
            return resolver.judgements.load(self.folder, stream, os.path.basename(path))

    def xref(self, *others: str, **options: Any) -> "matching.xref.Found":
        """Find likely duplicates, within this dataset or against others. The options are the command's."""
        return matching.xref.xref(self.folder, others, **options)

    def candidates(self, limit: int | None = None, threshold: float = 0) -> Iterator["Candidate"]:
        """The last xref's undecided pairs, the best first."""
        return matching.candidates.candidates(self.folder, limit, threshold)

    def review(self, *others: str, user: str | None = None) -> int:
        """Decide on the candidates in the terminal. Gives the number of decisions."""
        if self.folder.require() and not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise InvalidInput(
                "The review screen needs a terminal: in a script, use `lakehouse candidates` and `decide`."
            )
        return matching.review.review(self.folder, others, user)

    def store(self, *others: str) -> AbstractContextManager["matching.store.LakeStore"]:
        """This dataset, and any others, as a read-only nomenklatura Store."""
        return matching.store.store(self.folder, others)

    def migrate(self, kind: str, source: FilePath, **options: Any) -> "sources.migrate.Migrated":
        """Move in from `ftm-store`, `servicelayer` or `ftm-lakehouse`. The options are the command's."""
        return sources.migrate.migrate(self.folder, kind, source, **options)

    def delete(self, *ids: str, user: str | None = None) -> "Edited":
        """Delete entities, until the delete is undone or a plain import adds them again."""
        return sources.edits.deletes.entities(self.folder, ids, user)

    def delete_origin(self, origin: str) -> Written:
        return sources.edits.deletes.origin(self.folder, origin)

    def edit(self, user: str | None = None) -> "sources.edits.session.Session":
        """A session in which to change entities: `with dataset.edit() as session: ...`."""
        return sources.edits.session.Session(self.folder, user)

    def checkout(self, path: FilePath) -> int:
        """Write a DuckDB file to edit with SQL. Gives the number of entities."""
        return sources.edits.checkout.write(self.folder, path)

    def commit(self, path: FilePath, user: str | None = None) -> "Edited":
        return sources.edits.checkout.commit(self.folder, path, user)

    def edits(self) -> list["sources.edits.log.LoggedEdit"]:
        return sources.edits.log.standing(self.folder)

    def undo(self, edit: str | None = None) -> "Edited":
        """Take back an edit or delete; by default the last."""
        return sources.edits.log.undo(self.folder, edit)

    def compact(self, history_days: float | None = None) -> "upkeep.compact.Compacted":
        return upkeep.compact.compact(self.folder, history_days)

    def gc(self, *, delete: bool = False, grace_days: float = 7) -> list["upkeep.collect.Garbage"]:
        """The files that nothing needs. They are removed only with `delete`."""
        return upkeep.collect.collect(self.folder, delete=delete, grace_days=grace_days)

    def purge(
        self,
        *ids: str,
        text: str | None = None,
        with_sources: bool = False,
        dry_run: bool = False,
        confirm: Callable[["api.purging.Purged"], bool] | None = None,
    ) -> "api.purging.Purged":
        """Erase entities for good, and publish again without them. `confirm` is shown the plan, and may decline it."""
        return api.purging.purge(self.project, self.folder, ids, text, with_sources, dry_run, confirm)

    def repair(self, *, dry_run: bool = False) -> "upkeep.repair.Repaired":
        """Go on without the files that are damaged. Only `make(force=True)` publishes after that."""
        return upkeep.repair.repair(self.folder, dry_run=dry_run)

    def verify(self) -> list[str]:
        """What is damaged or missing. Reads every file."""
        return exports.verify.verify(self.folder)
