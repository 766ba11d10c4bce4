"""Aleph's archive: `ab/cd/ef/SHA1/NAME`, the blobs of all collections together and nothing about them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from lakehouse_assets import progress
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import File, file_id, guess_type, is_checksum
from lakehouse_assets.lake.folder import DatasetFolder, open_storage
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.sources.files import changing_archive
from lakehouse_assets.sources.migrate.blobs import Intake, Unusable
from lakehouse_assets.sources.migrate.documents import MigratedDocuments, Use
from lakehouse_assets.sources.migrate.report import Count, Migrated

TEXT_ORIGIN = "aleph"
_KEY = re.compile(r"(..)/(..)/(..)/(\1\2\3[0-9a-f]{34})/[^/]+")


def _shards(source: Storage) -> list[str]:
    return [name for name in source.folders() if re.fullmatch("[0-9a-f]{2}", name)]


def _unreferenced(source: Storage, documents: MigratedDocuments) -> Iterator[Use]:
    for shard in _shards(source):
        present = {match[4] for match in map(_KEY.fullmatch, source.keys(shard)) if match}
        referenced = documents.checksums.filter(documents.checksums.str.starts_with(shard))
        yield from map(Use, sorted(present.difference(referenced)))


def _keys(source: Storage, use: Use) -> list[str]:
    folder = layout.archived(use.checksum).removeprefix(f"{layout.ARCHIVE}/")
    keys = sorted(source.keys(folder)) if is_checksum(use.checksum) else []
    if not keys:
        owner = f", the {use.documents[0].prop} of {use.documents[0].id}," if use.documents else ""
        raise Unusable(f"{use.checksum[:80]}{owner} is not in {source.uri}")
    return keys


def _describe(intake: Intake, use: Use, files: list[File]) -> None:
    if use.text is not None:
        intake.write_text(use.checksum, TEXT_ORIGIN, use.text.encode())
    for file in files:
        intake.describe(file)


def _copy(intake: Intake, use: Use, key: str) -> bool:
    with intake.staged(key, "sha1", use.checksum) as staged:
        # On S3 every blob is called `data`.
        name = re.sub("^data$", use.checksum, key.rpartition("/")[2])
        unclaimed = File(file_id(name, use.checksum), use.checksum, name, staged.size, guess_type(name))
        files = use.files(staged.size) or [unclaimed]
        _describe(intake, use, files)
        intake.keep(staged, files[0])
    return intake.size(use.checksum) is not None


def _take(intake: Intake, use: Use) -> bool:
    """Whether the lake has the blob now."""
    if is_checksum(use.checksum) and (size := intake.size(use.checksum)) is not None:
        _describe(intake, use, use.files(size))
        return True
    # Workers that archive the same content at once leave it there under several names.
    *others, last = _keys(intake.source, use)
    for key in others:
        with suppress(Unusable):
            return _copy(intake, use, key)
    return _copy(intake, use, last)


def migrate(dataset: DatasetFolder, uri: str, *, everything: bool) -> Migrated:
    source = open_storage(uri)
    if not _shards(source):
        raise NotFound(
            f"{source.uri} is not an Aleph archive: give the folder of ARCHIVE_PATH, or s3://ARCHIVE_BUCKET."
        )
    documents = MigratedDocuments(dataset)
    if not everything and not len(documents.checksums):
        raise InvalidInput(
            f"{dataset.name} has no documents that refer to a blob: run `lakehouse migrate ftm-store` first, "
            "or pass --all to take every blob."
        )
    uses = chain(documents, _unreferenced(source, documents) if everything else [])
    migrated, total = Migrated(), None if everything else len(documents.checksums)
    with changing_archive(dataset.create()), progress.bar("Copying", total, " blobs") as bar:
        intake = Intake(dataset, source, migrated)
        held = list(intake.each(partial(_take, intake), uses, bar.update))
    migrated.counts.append(Count("blobs", len(held), sum(held)))
    return migrated
