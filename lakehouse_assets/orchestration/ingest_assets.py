"""The ingest asset."""

import dagster as dg

ASSETS: list[dg.AssetsDefinition] = []
