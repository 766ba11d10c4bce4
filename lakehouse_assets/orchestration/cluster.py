"""Running on Celery, when LAKEHOUSE_CELERY_BROKER names a Redis.

Before each heavy asset, a fan-out lets all workers do shares of its work and leave the results in
the lake. The asset itself is the same as in process: it finds them, and does whatever is missing.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import dagster as dg

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import artifacts
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.orchestration import keys
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import BROKER, LakeResource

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


def _fan_out(
    key: dg.AssetKey,
    deps: Sequence[dg.AssetKey],
    description: str,
    plan: Callable[[DatasetFolder, LakeResource], Sequence[Any]],
    work: Callable[[DatasetFolder, Any], None],
) -> dg.AssetsDefinition:
    name, inputs = key.path[-1], {f"after_{number}": dep for number, dep in enumerate(deps)}

    @dg.op(
        name=f"plan_{name}", ins={arg: dg.In(dg.Nothing) for arg in inputs}, out=dg.DynamicOut(), retry_policy=_RETRY
    )
    def plan_op(context: dg.OpExecutionContext, lake: LakeResource) -> Iterator[dg.DynamicOutput[Any]]:
        for number, task in enumerate(plan(lake.dataset(context.partition_key), lake)):
            yield dg.DynamicOutput(task, str(number))

    @dg.op(name=f"work_{name}", retry_policy=_RETRY)
    def work_op(context: dg.OpExecutionContext, lake: LakeResource, task: Any) -> bool:
        work(lake.dataset(context.partition_key), task)
        return True

    @dg.op(name=f"gather_{name}")
    def gather_op(done: list[bool]) -> dg.Output[int]:
        return dg.Output(len(done), metadata={"tasks": len(done)})

    @dg.graph(name=name, ins={arg: dg.GraphIn() for arg in inputs})
    def shares(**after: Any) -> Any:
        return gather_op(plan_op(**after).map(work_op).collect())

    return dg.AssetsDefinition.from_graph(
        shares,
        keys_by_input_name=inputs,
        keys_by_output_name={"result": key},
        partitions_def=datasets,
        group_name=keys.GROUP,
        descriptions_by_output_name={"result": description},
    )


def _plan_ingest(dataset: DatasetFolder, lake: LakeResource) -> Sequence[Any]:
    from lakehouse_assets.sources import ingest
    from lakehouse_assets.sources.ingest.run import Run

    return ingest.plan(dataset) if Run(dataset, force=lake.force).is_needed() else []


def _ingest(dataset: DatasetFolder, task: Any) -> None:
    from lakehouse_assets.sources import ingest
    from lakehouse_assets.statements import writer

    writer.commit_all(dataset, ingest.work(dataset, task))


def _plan_analysis(dataset: DatasetFolder, _: LakeResource) -> Sequence[Any]:
    from lakehouse_assets.sources import analyze

    return analyze.plan(dataset)


def _analyze(dataset: DatasetFolder, task: Any) -> None:
    from lakehouse_assets.sources import analyze

    analyze.work(dataset, task)


def _plan_export(dataset: DatasetFolder, lake: LakeResource) -> Sequence[Any]:
    from lakehouse_assets.exports import shares

    return shares.plan(dataset, force=lake.force)


def _export(dataset: DatasetFolder, task: Any) -> None:
    from lakehouse_assets.exports import shares

    shares.work(dataset, task)


def spread(assets: Sequence[dg.AssetsDefinition]) -> list[dg.AssetsDefinition]:
    """The same assets, with a fan-out before the ingestor, the analyzer and the exports."""
    deps = {spec.key: [dep.asset_key for dep in spec.deps] for asset in assets for spec in asset.specs}
    exports = [keys.DELTAS, *(keys.export(artifact.name) for artifact in artifacts.ALL)]
    fans = []
    before: dict[dg.AssetKey, dg.AssetKey] = {}
    for name, targets, what, plan, work in (
        ("ingest_batches", [keys.INGESTED], "new files", _plan_ingest, _ingest),
        ("analysis_batches", [keys.ANALYZED], "new texts", _plan_analysis, _analyze),
        ("export_ranges", exports, "ranges of the exports", _plan_export, _export),
    ):
        key = dg.AssetKey(["cluster", name])
        fans.append(_fan_out(key, deps[targets[0]], f"The {what}, worked on by all workers.", plan, work))
        before |= dict.fromkeys(targets, key)

    def wait(spec: dg.AssetSpec) -> dg.AssetSpec:
        return spec.merge_attributes(deps=[before[spec.key]]) if spec.key in before else spec

    return [*fans, *(asset.map_asset_specs(wait) for asset in assets)]


def executor() -> dg.ExecutorDefinition:
    from dagster_celery import celery_executor

    return celery_executor.configured(
        {"broker": {"env": BROKER}, "backend": {"env": BROKER}, "config_source": celery_settings()}
    )


def intermediates(lake_uri: str) -> object:
    """Where the tasks wait between the step that plans them and the worker that takes them."""
    from dagster_aws.s3 import S3PickleIOManager, S3Resource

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
