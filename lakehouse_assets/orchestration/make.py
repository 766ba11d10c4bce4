"""Running the assets in this process, for `lakehouse make` and `Lake.make`."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from uuid import uuid4

import dagster as dg

from lakehouse_assets import progress
from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake import members
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.orchestration import assets, definitions, partitions
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.orchestration.unchanged import LastRuns
from lakehouse_assets.project import Project

_CATALOG = dg.AssetKey("catalog")
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Made:
    """How it went for each dataset. A message starts with the dataset's name."""

    published: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def _instance() -> dg.DagsterInstance:
    """With DAGSTER_HOME the runs show in its UI. Without, they leave no trace outside the lake."""
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    if os.environ.get("DAGSTER_HOME"):
        return dg.DagsterInstance.get()
    instance = dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})
    # Storing events and asking for them is two thirds of the time of a run with nothing to do.
    vars(instance.event_log_storage).update(store_event=lambda _: None, get_asset_records=lambda *_: [])
    vars(instance).update(
        get_latest_data_version_record=lambda *_, **__: None, has_dynamic_partition=lambda *_, **__: True
    )
    return instance


def _reads(lake: LakeFolder, name: str) -> list[str]:
    """The datasets whose releases this one is built from."""
    with suppress(LakeError):  # its own run reports this
        dataset = lake.dataset(name)
        wanted = [*members.children(dataset), *dataset.config().analyze.known_from]
        return [other for other in wanted if other != name and lake.dataset(other).exists()]
    return []


def _has_release(lake: LakeFolder, name: str) -> bool:
    with suppress(LakeError):
        latest = Releases((dataset := lake.dataset(name)).storage).latest
        return latest is not None and latest.voided_by != "purge" and not members.has_turned_public(dataset)
    return True


def _in_order(project: Project, lake: LakeFolder, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Each after those that it reads, which are added if they have no release. Also a warning for any that lags."""
    ordered: list[str] = []
    visited, warnings_ = set[str](), []

    def visit(name: str) -> None:
        if name not in visited:
            visited.add(name)
            for other in _reads(lake, name):
                if other in names or not _has_release(lake, other):
                    visit(other)
                elif _is_stale(project, lake.dataset(other)):
                    warnings_.append(f"{name}: it reads {other} as last published: `lakehouse make {other}` has more.")
            ordered.append(name)

    for name in names:
        visit(name)
    return ordered, warnings_


def _is_stale(project: Project, dataset: DatasetFolder) -> bool:
    with suppress(LakeError):
        return project.run("exports", dataset).is_stale
    return False


class _Runner:
    def __init__(self, lake: LakeResource, project: Project, instance: dg.DagsterInstance) -> None:
        self.instance, self.made = instance, Made()
        self.failed_checks: list[dg.AssetCheckEvaluation] = []
        """Of the last run, but for the catalog's."""
        graph = assets.assets(project, assets.dependencies(project))
        found = dg.Definitions(graph, resources=definitions.resources(lake, project))
        self.job = found.resolve_implicit_global_asset_job_def()

    def only(self, wanted: Iterable[dg.AssetKey]) -> dg.JobDefinition:
        return self.job.get_subset(asset_selection=set(wanted))

    def run(self, label: str, partition: str | None, job: dg.JobDefinition) -> bool:
        run_id, self.failed_checks = str(uuid4()), []
        self.instance.add_event_listener(run_id, partial(self._report_check, label))
        try:
            job.execute_in_process(_QUIET, self.instance, partition, run_id=run_id)
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except (dg.Failure, dg.DagsterError) as error:
            cause = error if isinstance(error, dg.Failure) else error.__cause__
            if not isinstance(cause, dg.Failure | LakeError | OSError):
                raise
            # The last asset only repeats what the checks have said.
            if isinstance(cause, dg.Failure) and assets.STATUS in cause.metadata:
                return True
            self.made.errors.append(
                str(cause) if re.search(rf"^{label}\b|\b{label}/", str(cause)) else f"{label}: {cause}"
            )
            return False
        return True

    def lasting_warnings(self) -> list[str] | None:
        """Of the last run, unless it had an error, or replaced a file, which the next would not say again."""
        checks = self.failed_checks
        if any(it.severity == dg.AssetCheckSeverity.ERROR or it.check_name == "replaced_files" for it in checks):
            return None
        return [str(it.description) for it in checks]

    def _report_check(self, label: str, entry: dg.EventLogEntry) -> None:
        if entry.dagster_event_type != dg.DagsterEventType.ASSET_CHECK_EVALUATION:
            return
        check = entry.get_dagster_event().asset_check_evaluation_data
        is_error = check.severity == dg.AssetCheckSeverity.ERROR
        # A minimum that holds a build back is that run's own error.
        if not check.passed and not (is_error and check.check_name == "minimums"):
            self.failed_checks += [] if check.asset_key == _CATALOG else [check]
            messages = self.made.errors if is_error else self.made.warnings
            messages.append(f"{'catalog' if check.asset_key == _CATALOG else label}: {check.description}")


@contextmanager
def _runner(lake: LakeFolder, project: Project, names: Sequence[str], **switches: bool) -> Iterator[_Runner]:
    with warnings.catch_warnings(action="ignore"), _instance() as instance:
        instance.add_dynamic_partitions(partitions.NAME, names)
        yield _Runner(LakeResource(uri=lake.storage.uri, **switches), project, instance)


def read_input(project: Project, dataset: DatasetFolder) -> None:
    """Turn what waits in the archive, the mappings and the dropped files into statements, and publish nothing."""
    with _runner(dataset.lake, project, [dataset.name]) as runner:
        stages = assets.keys_of(project, list(project.before("translog")))
        if not runner.run(dataset.name, dataset.name, runner.only(stages)):
            raise LakeError(runner.made.errors[-1])


def make(project: Project, lake: LakeFolder, names: Sequence[str], **switches: bool) -> Made:
    """Build each dataset, whatever happens to the others, and then the catalog once."""
    names, lagging = _in_order(project, lake, names)
    with _runner(lake, project, names, **switches) as runner:
        made = runner.made
        per_dataset = cache(lambda: runner.only({*runner.job.asset_layer.executable_asset_keys} - {_CATALOG}))
        # Where runs are kept, each is to show.
        may_skip, has_catalog = runner.instance.is_ephemeral and not any(switches.values()), False
        last_runs = LastRuns(project, lake.storage.uri)
        with progress.bar("Datasets", len(names)) as bar:
            for name in names:
                if may_skip and (known := last_runs.warnings(name)) is not None:
                    made.published.append(name)
                    made.warnings += (f"{name}: {warning}" for warning in known)
                elif runner.run(name, name, runner.job if name == names[-1] else per_dataset()):
                    made.published.append(name)
                    has_catalog = name == names[-1]
                    last_runs.note(name, runner.lasting_warnings())
                elif not lake.storage.is_folder(name):
                    made.errors[-1] = f"{name} was removed while it was built, and stays removed."
                if project.sources_of(name):
                    failed = project.failed_sources(name, Freshness(lake.storage.sub(name)))
                    made.warnings += (f"{name}: {failure}" for failure in failed)
                bar.update()
        # A dataset counts as private until it is first built, so one that was built before it may have more to show.
        earlier = (lake.dataset(name) for name in made.published if name != names[-1])
        for dataset in [each for each in earlier if Published.of(each).private and _is_stale(project, each)]:
            runner.run(dataset.name, dataset.name, runner.job)
        if not has_catalog:
            runner.run("catalog", None, runner.only([_CATALOG]))
    return Made(made.published, list(dict.fromkeys([*lagging, *made.warnings])), list(dict.fromkeys(made.errors)))
