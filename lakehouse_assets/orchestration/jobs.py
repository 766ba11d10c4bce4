"""The jobs, and the schedules that run them."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import dagster as dg
from pydantic import Field

from lakehouse_assets import matching, upkeep
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import catalog
from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import failures, metadata, partitions
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.project import Project
from lakehouse_assets.sources.refresh.stage import SourceStage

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


def _schedule(job: Any, stage: SourceStage, dataset: str, cron: str) -> dg.ScheduleDefinition:
    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        # The first refresh starts the dataset.
        context.instance.add_dynamic_partitions(partitions.NAME, [dataset])
        return dg.RunRequest(partition_key=dataset)

    try:
        return dg.ScheduleDefinition(
            f"refresh_{dataset}__{stage.source.replace('-', '_')}",
            cron_schedule=cron.strip(),
            job=job,
            execution_fn=request,
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description=f"Fetches the source {stage.source} of {dataset}, and publishes what has changed.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise InvalidInput(
            f'sources.{dataset}.{stage.source}: write `schedule` as for cron, unlike "{cron}".'
        ) from None


class Jobs:
    """Each has the executor for itself, so that the definitions can be merged with a project that has its own."""

    def __init__(self, executor: dg.ExecutorDefinition, project: Project) -> None:
        def with_sources(name: str, about: str, *fetched: SourceStage) -> Any:
            others = [metadata.key(stage.asset) for stage in project.sources.values() if stage not in fetched]
            selection = dg.AssetSelection.all() - dg.AssetSelection.assets(*others) if others else None
            return dg.define_asset_job(name, selection, description=about, executor_def=executor)

        self.build_dataset = with_sources(
            "build_dataset", "Every asset of one dataset but its sources, then the catalog."
        )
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
        self.all = [self.build_dataset, self.build_catalog, compact_dataset, xref]
        self.schedules = [hourly_catalog, weekly_compaction]
        if project.sources:
            about = "Fetch every source of one dataset, then build it."
            self.all.append(with_sources("refresh_dataset", about, *project.sources.values()))
        for stage in project.sources.values():
            if crons := {name: source.schedule for name, source in stage.declared.items() if source.schedule}:
                job = with_sources(f"refresh_{stage.name}", f"Fetch {stage.source}, then build its dataset.", stage)
                self.all.append(job)
                self.schedules += (_schedule(job, stage, *each) for each in crons.items())
