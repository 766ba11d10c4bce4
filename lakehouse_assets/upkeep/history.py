"""Letting go of old versions of the translog, and of old deltas."""

from datetime import datetime

from lakehouse_assets.exports.version_files import VersionFiles
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.statements import inventory, opening
from lakehouse_assets.statements.translog import Translog, numbered


def expire(dataset: DatasetFolder, lease: Lease, before: datetime, needed: int | None = None) -> int:
    """Forget the states that ended before this time, but none from version `needed` on. Gives the files removed."""
    storage, latest = dataset.storage, opening.for_writing(dataset, lease)
    manifest, log = latest.manifest, numbered(latest.manifest.files)
    if not log:
        return 0
    oldest = next((version for version, committed in latest.history() if committed <= before), 0)
    oldest = max(log[0][0], oldest if needed is None else min(oldest, needed))
    if oldest > log[0][0]:
        Translog(dataset, oldest).checkpoint(manifest)
    parts = inventory.parts_from(latest, oldest)
    files = inventory.statement_files(manifest, sorted(parts))
    kept = {layout.ERASED, layout.LAST_CHECKPOINT, *parts, *files, *map(layout.in_history, files)}
    kept.update(key for version, key in numbered(manifest.files) if version >= oldest)
    manifest.forget(manifest.files.keys() - kept)
    lease.confirm()
    opening.save(manifest)
    storage.delete(key for version, key in numbered(storage.keys(layout.DELTA_LOG)) if version < oldest)
    unneeded = inventory.unrecorded(manifest)
    storage.delete(entry.key for entry in unneeded)
    return len(unneeded)


def expire_deltas(dataset: DatasetFolder, before: datetime) -> None:
    """All but the latest. Call this under the publish lock."""
    releases = Releases(dataset.storage)
    if old := [release for release in releases.all[:-1] if release.time < before]:
        files = VersionFiles(releases)
        files.unlist(old[-1])
        releases.save()
        files.settle()
