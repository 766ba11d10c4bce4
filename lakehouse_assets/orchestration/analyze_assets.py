"""The asset that finds languages, names and accounts in the text of entities."""

import dagster as dg

from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import keys, metadata
from lakehouse_assets.orchestration.io_managers import Changes
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.orchestration.source_assets import Events
from lakehouse_assets.sources.analyze.state import TAG, State


@dg.asset(
    key=keys.ANALYZED,
    deps=[keys.DROPPED, keys.MAPPED, keys.INGESTED],
    check_specs=[dg.AssetCheckSpec("models", asset=keys.ANALYZED, description="Every text had a model that suits it.")],
    partitions_def=datasets,
    group_name="statements",
    io_manager_key="statements_io",
    kinds={"parquet"},
)
def analyzed(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
    """The people, organisations, countries and accounts that texts mention, linked to known entities."""
    dataset = lake.dataset(context.partition_key)
    state, changes = State(dataset), Changes()
    if lake.force or not state.is_fresh:
        from lakehouse_assets.sources.analyze.run import batches

        changes = Changes(batches(dataset, lake.force))
    shown = {"findings": metadata.path(dataset.storage, layout.FINDINGS)}
    yield dg.Output(changes, data_version=dg.DataVersion(state.inputs), metadata=shown)
    warnings = dataset.tags.get(TAG).get("warnings", [])
    yield metadata.check("models", keys.ANALYZED, warnings, " ".join(warnings))


ASSETS = [analyzed]
