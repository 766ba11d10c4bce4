"""A dataset folder of ftm-lakehouse 0.9: its config, then blobs, statements, and what joins the two."""

from typing import Any

import yaml

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import config, layout, versions, yaml_text
from lakehouse_assets.lake.folder import DatasetFolder, open_storage
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.files import changing_archive
from lakehouse_assets.sources.migrate import blobs, transfer
from lakehouse_assets.sources.migrate.ftm_lakehouse_archive import ForeignArchive
from lakehouse_assets.sources.migrate.ftm_lakehouse_table import FOLDER, LakehouseTable
from lakehouse_assets.sources.migrate.report import Migrated

# These tell of the old location, layout or last export, and would be wrong in the new one.
_LEFT_BEHIND = {
    *("name", "uri", "storage", "shards", "compression", "public_url_prefix", "resources"),
    *("stats", "entity_count", "thing_count", "version", "last_export", "updated_at"),
}


def _open(uri: str, dataset: DatasetFolder) -> Storage:
    source = open_storage(uri)
    if f"{dataset.storage.uri}/".startswith(f"{source.uri}/"):
        raise InvalidInput(f"{source.uri} would be written to, but a source is only read: give another --lake.")
    if source.stat(layout.FORMAT):
        raise InvalidInput(f"{source.uri} is already in this lake's format: copy its folder instead.")
    if source.is_folder(layout.STATEMENTS) and not source.is_folder(FOLDER):
        raise InvalidInput(f"{source.uri} was written by an ftm-lakehouse before 0.9: export it and import that file.")
    if not source.is_folder(f"{FOLDER}/_delta_log") and not source.is_folder(layout.ARCHIVE):
        raise NotFound(f"{source.uri} has no statements and no archive: give the folder of one ftm-lakehouse dataset.")
    return source


def _metadata(source: Storage) -> dict[str, Any]:
    place = source.locate(layout.CONFIG)
    given = yaml_text.load(source.read(layout.CONFIG) or b"", place)
    kept = {key: value for key, value in given.items() if key not in _LEFT_BEHIND and value}
    config.parse(config.DatasetConfig, kept, place)
    return kept


def _configure(dataset: DatasetFolder, metadata: dict[str, Any]) -> None:
    """What the dataset's own config.yml says stands, but for the title that it was born with."""
    current = dataset.config_data()
    merged = metadata | current
    if current.get("title") == dataset.name:
        merged["title"] = metadata.get("title", dataset.name)
    if merged != current:
        versions.snapshot(dataset.storage, layout.CONFIG, dataset.storage.read(layout.CONFIG) or b"")
        dataset.storage.write(layout.CONFIG, yaml.safe_dump(merged, allow_unicode=True, sort_keys=False).encode())


def migrate(dataset: DatasetFolder, uri: str, *, replace: bool, allow_shrink: bool) -> Migrated:
    source, migrated = _open(uri, dataset), Migrated()
    metadata = _metadata(source)
    table = LakehouseTable(source, source.uri.rpartition("/")[2])
    with dataset.create().lock("migrate"):
        transfer.claim(dataset, fingerprint(source.uri), table.name, replace=replace)
        _configure(dataset, metadata)
        with changing_archive(dataset):
            archive = ForeignArchive(dataset, blobs.Intake(dataset, source, migrated))
            table.checksums = archive.copy()
            transfer.run(dataset, table, migrated, allow_shrink=allow_shrink)
            archive.describe()
    return migrated
