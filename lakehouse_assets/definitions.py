"""The Dagster code location, for the lake that LAKEHOUSE_URI names."""

from lakehouse_assets.orchestration.factory import build_definitions

defs = build_definitions()
