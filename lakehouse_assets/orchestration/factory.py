"""Putting the definitions together."""

import os
import warnings

import dagster as dg
from dagster_duckdb import DuckDBResource

from lakehouse_assets.orchestration import (
    analyze_assets,
    cluster,
    export_assets,
    ingest_assets,
    search_assets,
    source_assets,
)
from lakehouse_assets.orchestration.io_managers import FilesIO, StatementsIO
from lakehouse_assets.orchestration.resources import BROKER, LakeResource
from lakehouse_assets.statements.offline import OFFLINE

# Data versions are what this project is built on, so a warning on every step says nothing.
warnings.filterwarnings("ignore", ".*`data_version`", dg.BetaWarning)


def assets() -> list[dg.AssetsDefinition]:
    modules = (source_assets, ingest_assets, analyze_assets, export_assets, search_assets)
    return [asset for module in modules for asset in module.ASSETS]


def resources(lake: LakeResource) -> dict[str, object]:
    return {
        "lake": lake,
        "statements_io": StatementsIO(lake=lake),
        "files_io": FilesIO(lake=lake),
        "duckdb": DuckDBResource(database=":memory:", connection_config=OFFLINE | {"memory_limit": "1GB"}),
        # The default would keep a folder for pickles, of which there are none.
        "io_manager": dg.mem_io_manager,
    }


def build_definitions(lake: LakeResource | None = None) -> dg.Definitions:
    from lakehouse_assets.orchestration import jobs, sensors
    from lakehouse_assets.orchestration.xref_job import xref_job

    found, bound = assets(), resources(lake or LakeResource())
    # Each step uses all cores by itself, and a process for each would cost seconds.
    executor = dg.in_process_executor
    if os.environ.get(BROKER):
        bound["io_manager"] = cluster.intermediates(os.environ.get("LAKEHOUSE_URI", ""))
        found, executor = cluster.spread(found), cluster.executor()
    return dg.Definitions(
        assets=found,
        resources=bound,
        executor=executor,
        jobs=[jobs.build_dataset, jobs.build_catalog, jobs.compact_dataset, xref_job],
        schedules=[jobs.hourly_catalog, jobs.weekly_compaction],
        sensors=sensors.sensors(),
    )
