"""The asset that keeps a search index."""

import dagster as dg

from lakehouse_assets.exports import search
from lakehouse_assets.orchestration import keys
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import LakeResource


@dg.asset(
    key=keys.SEARCH_INDEX,
    deps=[keys.DATASET_INDEX],
    partitions_def=datasets,
    group_name=keys.GROUP,
    kinds={"sqlite", "elasticsearch"},
)
def search_index(context: dg.AssetExecutionContext, lake: LakeResource) -> dg.MaterializeResult:  # type: ignore[type-arg]
    """The embedded index, once someone has searched, and the server that config.yml names under `search`."""
    done = search.keep_up(lake.dataset(context.partition_key))
    if not done:
        return dg.MaterializeResult(data_version=dg.DataVersion("off"), metadata={"off": "until the first search"})
    shown = {"version": done[0].version, "entities": done[0].entities, "indexes": list(map(str, done))}
    return dg.MaterializeResult(data_version=dg.DataVersion(done[0].version), metadata=shown)  # type: ignore[arg-type]


ASSETS = [search_index]
