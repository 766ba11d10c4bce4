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
    described = [(each.name, each.title, each.mime_type) for each in project.exporters]
    return fingerprint(stamps, list(project.stages), described, renderer())


class LastRuns:
    def __init__(self, project: Project, uri: str) -> None:
        self._project, self._lake = project, LakeFolder(uri)
        # Kept from one look to the next, until a run comes between them.
        self._lake.memo = {}

    def note(self, name: str, warnings: Sequence[str] | None) -> None:
        """After a run. Without `warnings`, the next is not to be skipped."""
        with suppress(LakeError, OSError):
            dataset = self._lake.dataset(name).pinned()
            state = "" if warnings is None else _state(self._project, dataset)
            Freshness(dataset.storage).note(_NAME, inputs=state, warnings=json.dumps(warnings))

    def warnings(self, name: str) -> list[str] | None:
        """Those of the last run, if another would have nothing to do or to add. A fault is left for a run to report."""
        with suppress(LakeError, OSError):
            last = (freshness := Freshness((dataset := self._lake.dataset(name)).storage))[_NAME]
            if last.inputs and not self._project.problems(name, freshness):
                Archive(dataset.pinned()).observe()
                runs = self._project.runs(dataset.frozen())
                is_same = last.inputs == _state(self._project, dataset)
                if is_same and not any(run.is_stale or run.stage.looks_elsewhere(run) for run in runs):
                    return list(json.loads(last.warnings))
        self._lake.memo = {}
        return None
