"""The asset that finds languages, names and accounts in the text of entities."""

import dagster as dg

from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import keys, metadata
from lakehouse_assets.orchestration.io_managers import Changes
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.orchestration.source_assets import Events, statements_asset
from lakehouse_assets.sources.analyze.state import TAG, State


@statements_asset(
    key=keys.ANALYZED,
    deps=[keys.DROPPED, keys.MAPPED, keys.INGESTED],
    check_specs=[metadata.check_spec("models", keys.ANALYZED, "Every text had a model that suits it.")],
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
