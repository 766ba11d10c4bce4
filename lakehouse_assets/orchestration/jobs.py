"""The jobs, and the schedules that run them."""

from collections.abc import Iterator
from dataclasses import asdict

import dagster as dg

from lakehouse_assets.orchestration import keys, partitions
from lakehouse_assets.orchestration.resources import LakeResource

build_dataset = dg.define_asset_job(
    "build_dataset", dg.AssetSelection.all(), description="Every asset of one dataset, then the catalog."
)
build_catalog = dg.define_asset_job("build_catalog", [keys.CATALOG], description="The lake's index.json alone.")


@dg.op
def compact(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    from lakehouse_assets.upkeep import compact

    context.log.info(str(asdict(compact.compact(lake.dataset(context.partition_key)))))


@dg.job(partitions_def=partitions.datasets)
def compact_dataset() -> None:
    """Merge a dataset's small files, and let go of history older than its `history_days`."""
    compact()


@dg.schedule(job=compact_dataset, cron_schedule="0 3 * * 0")
def weekly_compaction(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
    """Compacts every dataset on Sunday night. Off until an operator turns it on."""
    for name in context.instance.get_dynamic_partitions(partitions.NAME):
        yield dg.RunRequest(run_key=name, partition_key=name)


hourly_catalog = dg.ScheduleDefinition(
    name="hourly_catalog",
    job=build_catalog,
    cron_schedule="0 * * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Rebuilds the catalog, as a backstop to the sensor catalog_changes.",
)
