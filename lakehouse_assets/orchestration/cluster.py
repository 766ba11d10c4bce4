"""Running on Celery, when LAKEHOUSE_CELERY_BROKER names a Redis.

Before each heavy asset, a fan-out lets all workers do its tasks and leave the results in
the lake. The asset itself is the same as in process: it finds them, and does whatever is missing.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import dagster as dg
from dagster_aws.s3 import S3PickleIOManager, S3Resource
from dagster_celery import celery_executor

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.orchestration import failures
from lakehouse_assets.orchestration.assets import GROUP
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import BROKER, LakeResource
from lakehouse_assets.project import Project
from lakehouse_assets.sources.stage import Stage

_RETRY = dg.RetryPolicy(max_retries=2, delay=5)


def celery_settings() -> dict[str, Any]:
    """A task is acknowledged when it is done, so that of a dead worker goes to another."""
    lost_after = int(os.environ.get("LAKEHOUSE_CELERY_LOST_SECONDS", "3600"))
    return {
        "task_acks_late": True,
        "task_reject_on_worker_lost": True,
        "worker_prefetch_multiplier": 1,
        "broker_transport_options": {"visibility_timeout": lost_after},
    }


def _fan_out(project: Project, stage: Stage, deps: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    name, inputs = stage.name, {f"after_{number}": dep for number, dep in enumerate(deps)}
    waits, kept = {arg: dg.In(dg.Nothing) for arg in inputs}, dg.Out(io_manager_key="tasks_io")

    @dg.op(name=f"plan_{name}", ins=waits, out=dg.DynamicOut(io_manager_key="tasks_io"), retry_policy=_RETRY)
    def plan(context: dg.OpExecutionContext, lake: LakeResource) -> Iterator[dg.DynamicOutput[Any]]:
        with (
            failures.noted(context, lake, project, name),
            (run := lake.run(project, name, context.partition_key)).blamed(),
        ):
            tasks = list(stage.plan(run)) if stage.has_work(run) else []
        yield from (dg.DynamicOutput([task], str(number)) for number, task in enumerate(tasks))

    @dg.op(name=f"work_{name}", out=kept, retry_policy=_RETRY)
    def work(context: dg.OpExecutionContext, lake: LakeResource, task: list[Any]) -> bool:
        with failures.noted(context, lake, project, name):
            lake.run(project, name, context.partition_key).prepare(*task)
        return True

    @dg.op(name=f"gather_{name}", out=kept)
    def gather(context: dg.OpExecutionContext, lake: LakeResource, done: list[bool]) -> dg.Output[int]:
        if done and (run := lake.run(project, name, context.partition_key)).is_outdated:
            # The workers have redone what older code made, so the asset need not.
            run.note(code_version=stage.version, inputs="")
        return dg.Output(len(done), metadata={"tasks": len(done)})

    @dg.graph(name=f"tasks_of_{name}", ins={arg: dg.GraphIn() for arg in inputs})
    def distributed(**after: Any) -> Any:
        return gather(plan(**after).map(work).collect())

    return dg.AssetsDefinition.from_graph(
        distributed,
        keys_by_input_name=inputs,
        keys_by_output_name={"result": dg.AssetKey(["cluster", name])},
        partitions_def=datasets,
        group_name=GROUP,
        descriptions_by_output_name={"result": f"The tasks of {name}, worked on by all workers."},
    )


def fan_outs(project: Project, deps: Mapping[str, Sequence[dg.AssetKey]]) -> dict[str, dg.AssetsDefinition]:
    """One for each stage that has tasks, which is to wait for it."""
    return {
        name: _fan_out(project, stage, deps[name]) for name, stage in project.stages.items() if stage.is_distributed
    }


def executor() -> dg.ExecutorDefinition:
    return celery_executor.configured(
        {"broker": {"env": BROKER}, "backend": {"env": BROKER}, "config_source": celery_settings()}
    )


def intermediates(lake_uri: str) -> object:
    """Where the tasks wait between the step that plans them and the worker that takes them."""
    if not lake_uri.startswith("s3://"):
        raise InvalidInput(
            f"{BROKER} is set, but workers share nothing except S3: set LAKEHOUSE_URI=s3://BUCKET/FOLDER."
        )
    # Pickles are code, so they lie apart from the lake, to which others may write.
    place = urlsplit(os.environ.get("LAKEHOUSE_INTERMEDIATES_URI", ""))
    if place.scheme != "s3":
        raise InvalidInput(
            f"{BROKER} is set: also set LAKEHOUSE_INTERMEDIATES_URI=s3://BUCKET/FOLDER, outside the lake."
        )
    return S3PickleIOManager(
        s3_resource=S3Resource(), s3_bucket=place.netloc, s3_prefix=place.path.strip("/") or "dagster"
    )
