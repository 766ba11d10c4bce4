"""The asset that keeps a search index."""

import dagster as dg

ASSETS: list[dg.AssetsDefinition] = []
