"""Which files the kept versions of the translog need, and letting go of old versions."""

import json
import re
from datetime import datetime
from urllib.parse import unquote

from lakehouse_assets.lake import drops, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.storage import Entry
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.translog import Translog

_LOG = f"{layout.TRANSLOG}/_delta_log"


def _log_files(dataset: DatasetFolder) -> list[tuple[int, str]]:
    numbered = ((re.match(r"\d{20}", key.rpartition("/")[2]), key) for key in dataset.storage.keys(_LOG))
    return sorted((int(match[0]), key) for match, key in numbered if match)


def statement_files(files: Files, parts: list[str]) -> set[str]:
    """The `file` values in these translog files."""
    found = threaded(lambda key: files.column(key, "file").unique(), parts)
    return {file for names in found for file in names}


def unneeded(dataset: DatasetFolder) -> list[Entry]:
    """Our own data files that no kept version names. Call this under the dataset's lock."""
    storage, log = dataset.storage, _log_files(dataset)
    commits = [(version, key) for version, key in log if key == layout.translog_commit(version)]
    checkpoints = [version for version, key in log if ".checkpoint" in key]
    oldest = 0 if not checkpoints or (commits[0][0] == 0 and len(commits) > commits[-1][0]) else checkpoints[0]
    parts = {part.key for part in Translog(dataset, oldest).parts} if commits else set()
    for version, key in commits:
        actions = map(json.loads, (storage.read(key) or b"").splitlines() if version > oldest else [])
        parts |= {f"{layout.TRANSLOG}/{unquote(action['add']['path'])}" for action in actions if "add" in action}
    files = statement_files(Files(storage), sorted(parts))
    found = [entry for entry in storage.entries(layout.TRANSLOG) if "/origin=" in entry.key and entry.key not in parts]
    for folder in (layout.STATEMENTS, layout.HISTORY):
        own = (entry for entry in storage.entries(folder) if drops.is_own(entry.key))
        found += [entry for entry in own if entry.key.removeprefix(f"{folder}/") not in files]
    return found


def expire(dataset: DatasetFolder, before: datetime) -> int:
    """Forget the states that ended before this time, and their files. Gives the number of files removed."""
    storage, latest = dataset.storage, Translog(dataset)
    oldest = next((version for version, committed in latest.history() if committed <= before), 0)
    if oldest:
        Translog(dataset, oldest).checkpoint()
        latest.checkpoint()
        storage.delete(key for version, key in _log_files(dataset) if version < oldest)
    files = unneeded(dataset)
    storage.delete(entry.key for entry in files)
    return len(files)


def expire_deltas(dataset: DatasetFolder, before: datetime, *, keep_latest: bool) -> None:
    """A consumer whose version is older than the deltas loads the full file. Call this under the publish lock."""
    releases = Releases(dataset.storage)
    old = [
        release
        for release in releases.all[: -1 if keep_latest else None]
        if release.time < before and release.has_delta
    ]
    for release in old:
        release.has_delta = False
    if old:
        releases.save()
    kept = {layout.delta(release.version) for release in releases.all if release.has_delta}
    if listed := dataset.storage.read_json(layout.DELTA_INDEX):
        still = {version: url for version, url in listed["versions"].items() if layout.delta(version) in kept}
        if still != listed["versions"]:
            dataset.storage.write_json(layout.DELTA_INDEX, {"versions": still})
    dataset.storage.delete(key for key in dataset.storage.keys(layout.DELTAS) if key not in kept)
