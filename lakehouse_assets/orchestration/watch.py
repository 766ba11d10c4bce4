"""Deciding which datasets get a run. The lake says what is due; a cursor only has what its sensor saw last."""

import json
from collections.abc import Iterable

import dagster as dg

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake import due
from lakehouse_assets.lake.due import Attempts, Due, Probe
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.orchestration import partitions
from lakehouse_assets.parallel import threaded

ACTIVE = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


def is_running(instance: dg.DagsterInstance, name: str) -> bool:
    return bool(instance.get_runs(dg.RunsFilter(statuses=ACTIVE, tags={"dagster/partition": name}), limit=1))


class Watch:
    def __init__(self, context: dg.SensorEvaluationContext, lake: LakeFolder, sensor: str) -> None:
        self.context, self.lake, self.sensor = context, lake, sensor
        self.seen: dict[str, object] = json.loads(context.cursor or "{}")

    def _look(self, name: str, probe: Probe) -> Due | None:
        try:
            return due.look(self.lake, name, probe)
        except StorageError as error:
            self.context.log.warning(str(error))
            return None

    def _due(self, probe: Probe, names: list[str]) -> dict[str, Due]:
        if self.lake.storage.is_remote:
            found = threaded(lambda name: self._look(name, probe), names, 16)
        else:
            found = (self._look(name, probe) for name in names)
        return {name: each for name, each in zip(names, found, strict=True) if each}

    def tick(self, probe: Probe, names: Iterable[str], notes: Iterable[str] = ()) -> dg.SensorResult:
        """`notes` are shown if there is nothing to build."""
        names, wanted, given_up = sorted(names), [], []
        with self.lake.remembering():
            found = self._due(probe, names)
            for name in self.seen.keys() - found.keys():
                if name not in names or not self._look(name, due.anything):
                    Attempts(self.lake, name).clear()
            for name, each in found.items():
                if (each.may_be_partial and self.seen.get(name) != each.state) or is_running(
                    self.context.instance, name
                ):
                    continue
                if whole := self._look(name, due.anything):
                    attempts = Attempts(self.lake, name)
                    wanted += [name] if attempts.claim(whole.state, self.sensor) else []
                    given_up += [name] if attempts.tried.has_given_up(whole.state) else []
        registered = set(self.context.instance.get_dynamic_partitions(partitions.NAME)) if wanted else set()
        new = [name for name in wanted if name not in registered]
        idle = f"Gave up on {', '.join(given_up)} until the next change." if given_up else "Nothing to build."
        return dg.SensorResult(
            # No run key: Dagster would skip that of a failed run for ever.
            run_requests=[dg.RunRequest(partition_key=name) for name in wanted],
            dynamic_partitions_requests=[partitions.datasets.build_add_request(new)] if new else [],
            skip_reason=None if wanted else " ".join([idle, *notes]),
            cursor=json.dumps({name: each.state for name, each in found.items()}),
        )
