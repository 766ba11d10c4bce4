"""Deciding which datasets need a run. The lake says what is due; the cursor only counts attempts."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import dagster as dg

from lakehouse_assets.errors import LakeError, StorageError
from lakehouse_assets.lake import changes, drops
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.orchestration import partitions
from lakehouse_assets.parallel import threaded

RETRY_DELAYS = (0, 0, 60, 900)
"""Seconds before each attempt. After the last, only a new change starts a run."""
_ACTIVE = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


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
    return None if state is None else Due(state)


def anything(dataset: DatasetFolder) -> Due | None:
    found = [probe(dataset) for probe in (config, archive, mappings, statements)]
    return Due(fingerprint(found)) if any(found) else None


@dataclass
class _Attempts:
    state: str
    count: int = 0
    last: float = 0


class Watch:
    def __init__(self, context: dg.SensorEvaluationContext, lake: LakeFolder) -> None:
        self.context, self.lake = context, lake
        self.known = {name: _Attempts(**item) for name, item in json.loads(context.cursor or "{}").items()}

    def _look(self, probe: Probe, name: str) -> Due | None:
        try:
            return probe(self.lake.dataset(name))
        except StorageError as error:
            self.context.log.warning(str(error))
            return None
        except LakeError as error:
            # The run will show this where an operator sees it.
            return Due(str(error))

    def _is_running(self, name: str) -> bool:
        return bool(
            self.context.instance.get_runs(dg.RunsFilter(statuses=_ACTIVE, tags={"dagster/partition": name}), limit=1)
        )

    def tick(self, probe: Probe, names: Iterable[str]) -> dg.SensorResult:
        names, now = sorted(names), time.time()
        found = threaded(lambda name: self._look(probe, name), names, 16) if self.lake.storage.is_remote else (
            self._look(probe, name) for name in names
        )  # fmt: skip
        cursor: dict[str, Any] = {}
        wanted, given_up = [], []
        for name, due in zip(names, found, strict=True):
            if due is None:
                continue
            is_news = name not in self.known or self.known[name].state != due.state
            attempts = _Attempts(due.state) if is_news else self.known[name]
            if attempts.count == len(RETRY_DELAYS):
                given_up.append(name)
            elif (
                not (is_news and due.may_be_partial)
                and now >= attempts.last + RETRY_DELAYS[attempts.count]
                and not self._is_running(name)
            ):
                attempts.count, attempts.last = attempts.count + 1, now
                wanted.append(name)
            cursor[name] = asdict(attempts)
        registered = set(self.context.instance.get_dynamic_partitions(partitions.NAME)) if wanted else set()
        new = [name for name in wanted if name not in registered]
        idle = f"Gave up on {', '.join(given_up)} until the next change." if given_up else "Nothing to build."
        return dg.SensorResult(
            # No run key: Dagster would skip that of a failed run for ever.
            run_requests=[dg.RunRequest(partition_key=name) for name in wanted],
            dynamic_partitions_requests=[partitions.datasets.build_add_request(new)] if new else [],
            skip_reason=None if wanted else idle,
            cursor=json.dumps(cursor),
        )
