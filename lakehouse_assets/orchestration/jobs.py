"""The jobs, and the schedules that run them."""

from collections.abc import Iterator
from dataclasses import asdict

import dagster as dg
from pydantic import Field

from lakehouse_assets import matching, upkeep
from lakehouse_assets.exports import catalog
from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import failures, metadata, partitions
from lakehouse_assets.orchestration.resources import LakeResource

XREF = "xref"


class XrefConfig(dg.Config):
    others: list[str] = Field([], description="The datasets to compare against. Empty: look within the dataset.")
    threshold: float = Field(matching.THRESHOLD, description="The lowest score that makes a candidate.")
    merge_above: float | None = Field(None, description="Merge the pairs that score higher. Empty: merge none.")
    limit: int | None = Field(None, description="Keep only so many of the best candidates.")
    algorithm: str = Field(matching.ALGORITHM, description="The name of one of nomenklatura's matchers.")


@dg.op(out=dg.Out(dg.Nothing, io_manager_key="files_io"))
def find_duplicates(context: dg.OpExecutionContext, config: XrefConfig, lake: LakeResource) -> None:
    with failures.in_a_sentence(context.partition_key):
        dataset = lake.dataset(context.partition_key)
        found = matching.xref.xref(dataset, **config.model_dump())
        best = [
            {"score": pair.score, "left": pair.left["caption"], "right": pair.right["caption"]}
            | {"left_id": pair.left["id"], "right_id": pair.right["id"]}
            for pair in matching.candidates.candidates(dataset, 20)
        ]
    context.log.info(f"{dataset.name}: {found}.")
    context.add_output_metadata(
        metadata.shown(dataset.storage, {**asdict(found), "best": best, "path": layout.CANDIDATES})
    )


@dg.op(out=dg.Out(dg.Nothing, io_manager_key="files_io"))
def compact(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    with failures.in_a_sentence(context.partition_key):
        done = upkeep.compact.compact(lake.dataset(context.partition_key))
    context.log.info(f"{context.partition_key}: {done}.")
    context.add_output_metadata(
        {"summary": f"{done}.", "files_before": done.files_before, "files_after": done.files_after}
    )


class Jobs:
    """Each has the executor for itself, so that the definitions can be merged with a project that has its own."""

    def __init__(self, executor: dg.ExecutorDefinition) -> None:
        about = "Every asset of one dataset, then the catalog."
        self.build_dataset = dg.define_asset_job("build_dataset", description=about, executor_def=executor)
        about = "The lake's index.json alone."
        self.build_catalog = dg.define_asset_job(
            "build_catalog", catalog.NAME, description=about, executor_def=executor
        )

        @dg.job(partitions_def=partitions.datasets, executor_def=executor)
        def compact_dataset() -> None:
            """Merge a dataset's small files, and let go of history older than its `history_days`."""
            compact()

        @dg.job(name=XREF, partitions_def=partitions.datasets, executor_def=executor)
        def xref() -> None:
            """Find likely duplicates within a dataset or against others, and save them for review."""
            find_duplicates()

        @dg.schedule(job=compact_dataset, cron_schedule="0 3 * * 0")
        def weekly_compaction(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
            """Compacts every dataset on Sunday night. Off until an operator turns it on."""
            for name in context.instance.get_dynamic_partitions(partitions.NAME):
                yield dg.RunRequest(run_key=name, partition_key=name)

        hourly_catalog = dg.ScheduleDefinition(
            name="hourly_catalog",
            job=self.build_catalog,
            cron_schedule="0 * * * *",
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Rebuilds the catalog, as a backstop to the sensor catalog_changes.",
        )
        self.all = (self.build_dataset, self.build_catalog, compact_dataset, xref)
        self.schedules = [hourly_catalog, weekly_compaction]
