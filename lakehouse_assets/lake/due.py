"""Whether a dataset needs a build, part by part, and how often one was tried for the state that it is in."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from lakehouse_assets.errors import Damaged, LakeError, StorageError
from lakehouse_assets.lake import changes, drops, layout, sealed
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.tags import fingerprint

RETRY_DELAYS = (0, 0, 60, 900)
"""Seconds before each attempt. After the last, only a new change starts a run."""
# Until then, the run that another sensor has asked for may not show in Dagster yet.
_HANDOVER_SECONDS = 30


class Due(NamedTuple):
    state: str
    may_be_partial: bool = False
    """A file on a disk may be half written, so it must look the same on two ticks."""


Probe = Callable[[DatasetFolder], Due | None]


def _unsettled(dataset: DatasetFolder, part: str, may_be_partial: bool) -> Due | None:
    state = changes.unsettled(dataset, part)
    return None if state is None else Due(state, may_be_partial and not dataset.storage.is_remote)


def config(dataset: DatasetFolder) -> Due | None:
    return _unsettled(dataset, changes.CONFIG, True)


def archive(dataset: DatasetFolder) -> Due | None:
    return _unsettled(dataset, changes.ARCHIVE, False)


def mappings(dataset: DatasetFolder) -> Due | None:
    return _unsettled(dataset, changes.MAPPINGS, True)


def statements(dataset: DatasetFolder) -> Due | None:
    storage = dataset.storage
    waiting = [(entry.key, entry.stamp) for entry in drops.dropped(storage) if not storage.is_being_written(entry.key)]
    if waiting:
        return Due(fingerprint(waiting), not storage.is_remote)
    state = changes.unpublished(dataset)
    return _unsettled(dataset, changes.EXPORTS, False) if state is None else Due(state)


def look(lake: LakeFolder, name: str, probe: Probe) -> Due | None:
    """What a user must mend counts as due, so that a run shows it. An outage is raised."""
    try:
        return probe(lake.dataset(name))
    except LakeError as error:
        if isinstance(error, StorageError) and not isinstance(error, Damaged):
            raise
        return Due(str(error))


def anything(dataset: DatasetFolder) -> Due | None:
    found = [look(dataset.lake, dataset.name, probe) for probe in (config, archive, mappings, statements)]
    return Due(fingerprint(found)) if any(found) else None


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

    def note_progress(self) -> None:
        """A first run takes in what it can before it fails, and the state that this leaves is no new change."""
        if self.tried.count == 1 and (due := look(self.lake, self.name, anything)):
            self.tried.state = due.state
            self.lake.storage.swap(self._key, self._content, sealed.dumps(asdict(self.tried)))
