"""Deciding which datasets get a run. The lake says what is due; a cursor only has what its sensor saw last."""

import json
from collections.abc import Iterable

import dagster as dg

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.orchestration import due, partitions
from lakehouse_assets.orchestration.due import Attempts, Due
from lakehouse_assets.project import Project

ACTIVE = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


def is_running(instance: dg.DagsterInstance, name: str) -> bool:
    return bool(instance.get_runs(dg.RunsFilter(statuses=ACTIVE, tags={"dagster/partition": name}), limit=1))


class Watch:
    def __init__(self, context: dg.SensorEvaluationContext, lake: LakeFolder, project: Project, sensor: str) -> None:
        self.context, self.lake, self.project, self.sensor = context, lake, project, sensor
        self.seen: dict[str, str] = json.loads(context.cursor or "{}")

    def _look(self, name: str, sensor: str | None = None) -> Due | None:
        """At all stages, but only if one of this sensor's is stale."""
        try:
            found = due.look(self.project, self.lake, name, sensor)
            return self._look(name) if found and sensor else found
        except StorageError as error:
            self.context.log.warning(str(error))
            return None

    def tick(self, names: Iterable[str], notes: Iterable[str] = (), *, all_stages: bool = False) -> dg.SensorResult:
        """`notes` are shown if there is nothing to build."""
        names, wanted, given_up = sorted(names), [], []
        with self.lake.remembering():
            looked = self.lake.storage.map(lambda name: self._look(name, None if all_stages else self.sensor), names)
            found = {name: each for name, each in zip(names, looked, strict=True) if each}
            for name in self.seen.keys() - found.keys():
                if name not in names or not self._look(name):
                    Attempts(self.lake, name).clear()
        for name, each in found.items():
            is_settled = not each.loose or self.seen.get(name) == each.loose
            # A run may have ended since the first look.
            if is_settled and not is_running(self.context.instance, name) and (now := self._look(name)):
                attempts = Attempts(self.lake, name)
                wanted += [name] if attempts.claim(now.state, self.sensor) else []
                given_up += [name] if attempts.tried.has_given_up(now.state) else []
        registered = set(self.context.instance.get_dynamic_partitions(partitions.NAME)) if wanted else set()
        new = [name for name in wanted if name not in registered]
        idle = f"Gave up on {', '.join(given_up)} until the next change." if given_up else "Nothing to build."
        return dg.SensorResult(
            # No run key: Dagster would skip that of a failed run for ever.
            run_requests=[dg.RunRequest(partition_key=name) for name in wanted],
            dynamic_partitions_requests=[partitions.datasets.build_add_request(new)] if new else [],
            skip_reason=None if wanted else " ".join([idle, *notes]),
            cursor=json.dumps({name: each.loose for name, each in found.items()}),
        )
