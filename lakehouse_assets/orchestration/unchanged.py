"""Telling that a run would find and do just what the last one did, so that `make` need not start it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from lakehouse_assets.errors import LakeError
from lakehouse_assets.exports.formats.entities import EntityLines
from lakehouse_assets.exports.plan import renderer
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.freshness import KEY, Freshness
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.project import Project

_NAME = "last make"
_FILES = [layout.CONFIG, layout.INDEX, layout.FORMAT, *EntityLines().all_keys]
# No run reads these, but for the archive, which has a listing of its own.
_UNREAD = {layout.ARCHIVE, layout.STAGING, "jobs", "locks", "queue"}


def _state(project: Project, dataset: DatasetFolder) -> str:
    """The stamp of each file. A run that is not forced looks for damage only in files whose stamps have changed."""
    storage, lake = dataset.storage, dataset.lake.storage
    own = chain(
        map(storage.stat, _FILES), *(storage.entries(name) for name in storage.folders() if name not in _UNREAD)
    )
    shared = [*lake.entries("resolver"), lake.stat(layout.manifest("judgements")), lake.stat(layout.CONFIG)]
    stamps = sorted((entry.key, entry.stamp) for entry in chain(own, shared) if entry and entry.key != KEY)
    return fingerprint(stamps, list(project.stages), [each.name for each in project.exporters], renderer())


def note(project: Project, lake: LakeFolder, name: str, warnings: Sequence[str]) -> None:
    """After a run without an error."""
    with suppress(LakeError, OSError):
        dataset = lake.dataset(name).pinned()
        Freshness(dataset.storage).note(_NAME, inputs=_state(project, dataset), warnings=json.dumps(warnings))


def last_warnings(project: Project, lake: LakeFolder, name: str) -> list[str] | None:
    """Those of the last run, if another would have nothing to do or to add. Any fault is left for a run to report."""
    with suppress(LakeError, OSError):
        freshness = Freshness((dataset := lake.dataset(name)).storage)
        if freshness[_NAME].inputs and not project.problems(freshness):
            Archive(dataset.pinned()).observe()
            if freshness[_NAME].inputs == _state(project, dataset.frozen()) and not any(
                run.is_stale or run.stage.looks_elsewhere(run) for run in project.runs(dataset)
            ):
                return list(json.loads(freshness[_NAME].warnings))
    return None
