"""A dataset, as a program sees it. Each method loads what it needs, which keeps start-up short."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO

from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.releases import Release, Releases

if TYPE_CHECKING:
    import polars as pl
    from followthemoney import ValueEntity

    from lakehouse_assets.orchestration.run import Made
    from lakehouse_assets.sources.files import Added
    from lakehouse_assets.statements.batch import Written
    from lakehouse_assets.statements.snapshot import Snapshot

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
