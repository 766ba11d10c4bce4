"""Putting the definitions together."""

import os
import warnings
from collections.abc import Sequence

import dagster as dg

from lakehouse_assets import orchestration, plugins
from lakehouse_assets.orchestration import metadata
from lakehouse_assets.orchestration.assets import assets, dependencies, of_source
from lakehouse_assets.orchestration.io_managers import FilesIO, StatementsIO
from lakehouse_assets.orchestration.resources import BROKER, LakeResource
from lakehouse_assets.project import Project

# Data versions are what this project is built on, so a warning on every step says nothing.
warnings.filterwarnings("ignore", ".*`data_version`", dg.BetaWarning)


def resources(lake: LakeResource, project: Project) -> dict[str, object]:
    return {"lake": lake, "statements_io": StatementsIO(lake=lake, project=project), "files_io": FilesIO(lake=lake)}


def executor() -> dg.ExecutorDefinition:
    # Each step uses all cores by itself, and a process for each would cost seconds.
    return orchestration.cluster.executor() if os.environ.get(BROKER) else dg.in_process_executor


def build_definitions(
    lake: LakeResource | str | os.PathLike[str] | None = None,
    project: Project | str | os.PathLike[str] | None = None,
    *,
    before_exports: Sequence[str] = (),
) -> dg.Definitions:
    """For a lake and a project, by default LAKEHOUSE_URI and LAKEHOUSE_PROJECT. They name no default executor."""
    lake = lake if isinstance(lake, LakeResource) else LakeResource(uri=os.fspath(lake) if lake else None)
    project, uri = plugins.load(project), lake.uri or os.environ.get("LAKEHOUSE_URI", "")
    deps, fans, bound = dependencies(project), {}, resources(lake, project)
    deps["exports"] += map(metadata.key, before_exports)
    fetching = [of_source(project, stage) for stage in project.sources.values()]
    # These may start a dataset, so all else waits for them.
    for name in (name for name, earlier in project.follows.items() if not earlier or name == "sourced"):
        deps[name] += (asset.key for asset in fetching)
    if os.environ.get(BROKER):
        fans = orchestration.cluster.fan_outs(project, deps)
        deps |= {name: [*deps[name], fan.key] for name, fan in fans.items()}
        bound["tasks_io"] = orchestration.cluster.intermediates(uri)
    jobs = orchestration.jobs.Jobs(executor(), project)
    sensors = orchestration.sensors.sensors(project, jobs, is_remote=uri.startswith("s3://"))
    return dg.Definitions([*fetching, *fans.values(), *assets(project, deps)], jobs.schedules, sensors, jobs.all, bound)


def with_executor(definitions: dg.Definitions) -> dg.Definitions:
    """Also for the runs that are launched from the lineage page."""
    return dg.Definitions.merge(definitions, dg.Definitions(executor=executor()))
