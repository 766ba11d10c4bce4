"""The asset keys, so that assets can name each other without importing each other."""

import dagster as dg

# A single group: the UI folds several into boxes that hide the assets.
GROUP = "lakehouse"

ARCHIVE = dg.AssetKey("archive")
MAPPINGS = dg.AssetKey("mappings")
DROPPED = dg.AssetKey(["statements", "dropped"])
MAPPED = dg.AssetKey(["statements", "mapped"])
INGESTED = dg.AssetKey(["statements", "ingested"])
ANALYZED = dg.AssetKey(["statements", "analyzed"])
TRANSLOG = dg.AssetKey("translog")
RESOLVER = dg.AssetKey("resolver")
DATASET_INDEX = dg.AssetKey("dataset_index")
SEARCH_INDEX = dg.AssetKey("search_index")
CATALOG = dg.AssetKey("catalog")


def export(name: str) -> dg.AssetKey:
    return dg.AssetKey(["exports", name])


ENTITIES = export("entities")
DELTAS = export("deltas")
