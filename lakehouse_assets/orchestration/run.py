"""Running the assets in this process, for `lakehouse make` and `Lake.make`."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import dagster as dg

from lakehouse_assets import progress
from lakehouse_assets.errors import LakeError, disk_errors
from lakehouse_assets.lake import inputs
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.orchestration import factory, keys, partitions, throwaway
from lakehouse_assets.orchestration.resources import LakeResource

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Made:
    """How it went for each dataset. A message starts with the dataset's name."""

    published: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@contextmanager
def _instance() -> Iterator[dg.DagsterInstance]:
    """With DAGSTER_HOME the runs show in its UI. Without, they leave no trace outside the lake."""
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    opened = dg.DagsterInstance.get if os.environ.get("DAGSTER_HOME") else throwaway.instance
    with warnings.catch_warnings(action="ignore"), opened() as found:
        yield found


def _collections_last(lake: LakeFolder, names: Sequence[str]) -> list[str]:
    def is_collection(name: str) -> bool:
        try:
            return bool(inputs.children(lake.dataset(name)))
        except LakeError:
            return False  # its own run reports this

    return sorted(dict.fromkeys(names), key=is_collection) if len(names) > 1 else list(names)


class _Runner:
    def __init__(self, lake: LakeResource, instance: dg.DagsterInstance) -> None:
        self.instance, self.made = instance, Made()
        self.definitions = dg.Definitions(assets=factory.assets(), resources=factory.resources(lake))
        self.job = self.definitions.resolve_implicit_global_asset_job_def()

    def only(self, wanted: Iterable[dg.AssetKey]) -> dg.JobDefinition:
        return self.job.get_subset(asset_selection=set(wanted))

    def run(self, label: str, partition: str | None, job: dg.JobDefinition) -> bool:
        run_id = str(uuid4())
        self.instance.add_event_listener(run_id, partial(self._report_check, label))
        try:
            with disk_errors(label):
                job.execute_in_process(_QUIET, self.instance, partition, run_id=run_id)
        except LakeError as error:
            self.made.errors.append(str(error) if label in str(error) else f"{label}: {error}")
            return False
        except dg.DagsterError as error:
            if not isinstance(error.__cause__, LakeError | OSError):
                raise
            self.made.errors.append(f"{label}: {error.__cause__}")
            return False
        return True

    def _report_check(self, label: str, entry: dg.EventLogEntry) -> None:
        if entry.dagster_event_type != dg.DagsterEventType.ASSET_CHECK_EVALUATION:
            return
        check = entry.get_dagster_event().asset_check_evaluation_data
        if not check.passed and check.check_name != "minimums":
            messages = self.made.errors if check.severity == dg.AssetCheckSeverity.ERROR else self.made.warnings
            messages.append(f"{'catalog' if check.asset_key == keys.CATALOG else label}: {check.description}")


def make(lake: LakeFolder, names: Sequence[str], *, force: bool = False, retry_failed: bool = False) -> Made:
    """Build each dataset, whatever happens to the others, and then the catalog once."""
    names = _collections_last(lake, names)
    with _instance() as instance:
        instance.add_dynamic_partitions(partitions.NAME, names)
        runner = _Runner(LakeResource(uri=lake.storage.uri, force=force, retry_failed=retry_failed), instance)
        per_dataset = (
            runner.only(set(runner.job.asset_layer.executable_asset_keys) - {keys.CATALOG}) if names[1:] else runner.job
        )
        with progress.bar("Datasets", len(names)) as bar:
            for name in names:
                if runner.run(name, name, runner.job if name == names[-1] else per_dataset):
                    runner.made.published.append(name)
                bar.update()
        if not names or names[-1] not in runner.made.published:
            runner.run("catalog", None, runner.only([keys.CATALOG]))
    return runner.made
