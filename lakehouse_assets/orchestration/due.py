"""Whether a dataset needs a build, stage by stage, and how often one was tried for the state that it is in."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

from lakehouse_assets.errors import Damaged, LakeError, StorageError
from lakehouse_assets.lake import layout, sealed
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.project import Project
from lakehouse_assets.sources.run import Run

RETRY_DELAYS = (0, 0, 60, 900)
"""Seconds before each attempt. After the last, only a new change starts a run."""
# Until then, the run that another sensor has asked for may not show in Dagster yet.
_HANDOVER_SECONDS = 30


class Due(NamedTuple):
    state: str
    loose: str = ""
    """The state of the files on a disk that may be half written, which must be the same on two ticks."""


def _unless_mistaken(look: Callable[[], object]) -> object:
    """What a user must mend counts as due, so that a run shows it. An outage is raised."""
    try:
        return look()
    except LakeError as error:
        if isinstance(error, StorageError) and not isinstance(error, Damaged):
            raise
        return str(error)


def _state(run: Run) -> object:
    return (run.is_stale or bool(run.last.error)) and (run.inputs, run.is_intact)


def look(project: Project, lake: LakeFolder, name: str, sensor: str | None = None) -> Due | None:
    """At the stages that one sensor watches, or at all."""
    stages = [stage for stage in project.stages.values() if sensor in (None, stage.sensor)]
    dataset = _unless_mistaken(lambda: lake.dataset(name).frozen())
    if not isinstance(dataset, DatasetFolder):
        return Due(str(dataset))
    states = {stage: _unless_mistaken(partial(_state, project.run(stage.name, dataset))) for stage in stages}
    stale = {stage.name: state for stage, state in states.items() if state}
    loose = [state for stage, state in states.items() if state and stage.reads_loose_files]
    return (
        Due(fingerprint(stale), fingerprint(loose) if loose and not lake.storage.is_remote else "") if stale else None
    )


@dataclass
class Tried:
    state: str = ""
    count: int = 0
    last: float = 0
    sensor: str = ""

    def has_given_up(self, state: str) -> bool:
        return self.state == state and self.count >= len(RETRY_DELAYS)

    def next(self, state: str, sensor: str) -> "Tried | None":
        """The next attempt, if it is time for one."""
        if state != self.state:
            return Tried(state, 1, time.time(), sensor)
        if self.has_given_up(state):
            return None
        delay = max(RETRY_DELAYS[self.count], 0 if sensor == self.sensor else _HANDOVER_SECONDS)
        return Tried(state, self.count + 1, time.time(), sensor) if time.time() >= self.last + delay else None


class Attempts:
    """Kept in the lake, so that all sensors count together, and only one of them asks for each attempt."""

    def __init__(self, lake: LakeFolder, name: str) -> None:
        self.lake, self.name, self._key = lake, name, layout.tag(f"attempts/{name}")
        self._content = lake.storage.read(self._key)
        self.tried = Tried(**sealed.loads(self._content))

    def claim(self, state: str, sensor: str) -> bool:
        attempt = self.tried.next(state, sensor)
        return attempt is not None and self.lake.storage.swap(self._key, self._content, sealed.dumps(asdict(attempt)))

    def clear(self) -> None:
        if self._content is not None:
            self.lake.storage.swap(self._key, self._content, None)

    def note_progress(self, project: Project) -> None:
        """A first run takes in what it can before it fails, and the state that this leaves is no new change."""
        if self.tried.count == 1 and (due := look(project, self.lake, self.name)):
            self.tried.state = due.state
            self.lake.storage.swap(self._key, self._content, sealed.dumps(asdict(self.tried)))
