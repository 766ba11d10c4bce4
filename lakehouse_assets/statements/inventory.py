"""Which files the statement store has, which its kept versions need, and whether they are whole."""

import re
from collections.abc import Iterable
from contextlib import suppress
from uuid import uuid4

from lakehouse_assets import statements
from lakehouse_assets.errors import Damaged, NotFound
from lakehouse_assets.lake import drops, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import CHANGED, MISSING, Manifest
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.storage import Entry, Storage
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements import deletion_vectors
from lakehouse_assets.statements.commits import added_by
from lakehouse_assets.statements.parts import Part
from lakehouse_assets.statements.translog import Translog, numbered

_TRANSLOG_FILE = re.compile(f"{layout.TRANSLOG}/origin=.*/part-|{deletion_vectors.PREFIX}")


def listing(storage: Storage) -> dict[str, Entry]:
    # In this order, a file that compaction moves meanwhile is seen in one of its two places.
    folders = (layout.TRANSLOG, layout.STATEMENTS, layout.HISTORY)
    return {entry.key: entry for folder in folders for entry in storage.entries(folder)}


def faults(manifest: Manifest, *, thorough: bool = False) -> dict[str, str]:
    listed = listing(manifest.storage) if manifest.files else {}
    found = {key: listed.get(key) or listed.get(layout.in_history(key)) for key in manifest.files}
    if layout.ERASED in found:
        found[layout.ERASED] = manifest.storage.stat(layout.ERASED)
    return manifest.faults(found, thorough=thorough)


def spare(manifest: Manifest) -> list[str]:
    """The checkpoints that only make reading quicker. The first of a log that was cut is its only start."""
    log = numbered(manifest.files)
    keys = [key for version, key in log if "checkpoint" in key and version > log[0][0]]
    return keys + [key for key in [layout.LAST_CHECKPOINT] if key in manifest.files]


def statement_files(manifest: Manifest, parts: Iterable[str]) -> set[str]:
    """The keys, under statements/, of the files that these parts name. Deletion vectors among them name none."""
    parts = (key for key in parts if not key.startswith(deletion_vectors.PREFIX))
    found = threaded(lambda key: statements.files.Files(manifest.storage, manifest).column(key, "file").unique(), parts)
    return {f"{layout.STATEMENTS}/{file}" for names in found for file in names}


def parts_from(translog: Translog, oldest: int) -> set[str]:
    """The parts and deletion vectors of every version from `oldest` up to this one."""
    parts = {key for part in Translog(translog.dataset, oldest).parts for key in part.keys}
    return parts.union(*(added_by(translog.storage, later) for later in range(oldest + 1, translog.version + 1)))


def check_statements(manifest: Manifest, part: Part) -> None:
    """For files that have no checksum yet: each row must lead to a statement of its entity that hashes to its id."""
    files = statements.files.Files(manifest.storage, manifest)
    log = files.log([part], ["entity_id", "file", "row"]).rename({"entity_id": "logged"})
    rows = files.content(log, statements.schema.STORED)
    wrong = rows.filter((statements.schema.statement_ids(rows) != rows["id"]) | (rows["entity_id"] != rows["logged"]))
    if len(wrong) or len(rows) != part.rows:
        key = f"{layout.STATEMENTS}/{wrong['file'][0]}" if len(wrong) else part.key
        raise Damaged(manifest.storage.uri, {key: CHANGED})


def check_release(translog: Translog) -> None:
    """The last release is a second witness, which outlasts a manifest that was lost together with the log."""
    storage, source = translog.storage, Releases(translog.storage).source
    if source is None or source.translogs[""] == -1:
        return
    version, checksum = source.translogs[""], source.checksum()
    key = layout.translog_commit(version)
    # Another process may have committed and released since this translog was opened.
    if version > translog.version and not storage.stat(key):
        raise Damaged(storage.uri, {key: MISSING})
    if checksum:
        with suppress(NotFound):
            released = translog if version == translog.version else Translog(translog.dataset, version)
            if released.checksum != checksum:
                raise Damaged(storage.uri, {key: "no longer gives the state that was released"})


def _oldest(storage: Storage) -> int:
    log = numbered(storage.keys(layout.DELTA_LOG))
    commits = [version for version, key in log if key.endswith(".json")]
    checkpoints = [version for version, key in log if "checkpoint" in key]
    return 0 if not checkpoints or commits == list(range(len(commits))) else checkpoints[0]


def _published_names(dataset: DatasetFolder) -> list[str]:
    """The name in the last index and, if format 1 built the folder under a new name, that in the first."""
    snapshots = sorted(key for key in dataset.storage.keys(layout.VERSIONS) if key.endswith(f"/{layout.INDEX}"))
    found = []
    for key in (layout.INDEX, *snapshots[:1]):
        with suppress(Damaged, KeyError, TypeError):
            if "built_from" in (index := dataset.storage.read_json(key)):
                found.append(str(index["name"]))
    return list(dict.fromkeys(found)) or [dataset.name]


def is_behind(translog: Translog) -> bool:
    return not translog.manifest.exists or translog.manifest.notes["version"] != translog.version


def catch_up(translog: Translog) -> None:
    """Check and record what the manifest lacks: the last commit after a crash, or all of a lake of format 1.

    The caller may save it.
    """
    storage, manifest = translog.storage, translog.manifest
    if manifest.exists:
        start = manifest.notes["version"] + 1
        parts = {key for version in range(start, translog.version + 1) for key in added_by(storage, version)}
    else:
        check_release(translog)
        start = _oldest(storage)
        if translog.version >= 0:
            added_by(storage, start)
        parts = parts_from(translog, start) if translog.version >= 0 else set()
        names = _published_names(translog.dataset) if parts else [translog.dataset.name]
        manifest.notes = {"prefixes": [], "names": names}
    list(threaded(lambda part: check_statements(manifest, part), (p for p in translog.parts if p.key in parts)))
    files = statement_files(manifest, sorted(parts))

    def record(key: str) -> None:
        if (place := next(filter(storage.stat, dict.fromkeys([key, layout.in_history(key)])), None)) is None:
            raise Damaged(storage.uri, {key: MISSING})
        manifest.record(place)

    news = (key for key in parts | files if manifest.files.keys().isdisjoint([key, layout.in_history(key)]))
    list(threaded(record, sorted(news)))
    for version in range(start, translog.version + 1):
        translog.record_log(version)
    if layout.ERASED not in manifest.files and storage.read_json(layout.ERASED):
        manifest.record(layout.ERASED)
    prefixes = dict.fromkeys([*manifest.notes["prefixes"], *filter(None, map(drops.prefix_of, sorted(files)))])
    manifest.notes |= {
        "version": translog.version,
        "checksum": translog.checksum,
        "prefixes": [*prefixes, uuid4().hex[:8]],
    }


def unrecorded(manifest: Manifest) -> list[Entry]:
    """Our own data files that no kept version needs: those of an unfinished write, or of a forgotten version."""
    own, recorded = drops.OwnNames(manifest), {*manifest.files, *map(layout.in_history, manifest.files)}
    return [
        entry
        for key, entry in listing(manifest.storage).items()
        if key not in recorded and (key in own or _TRANSLOG_FILE.match(key))
    ]
