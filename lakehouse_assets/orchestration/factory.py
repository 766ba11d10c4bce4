"""Putting the definitions together."""

import dagster as dg
from dagster_duckdb import DuckDBResource

from lakehouse_assets.orchestration import analyze_assets, export_assets, ingest_assets, search_assets, source_assets
from lakehouse_assets.orchestration.io_managers import FilesIO, StatementsIO
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.statements.offline import OFFLINE


def assets() -> list[dg.AssetsDefinition]:
    published = [export_assets.build_exports(), export_assets.dataset_index, export_assets.catalog]
    return [*source_assets.ASSETS, *ingest_assets.ASSETS, *analyze_assets.ASSETS, *published, *search_assets.ASSETS]


def resources(lake: LakeResource) -> dict[str, object]:
    return {
        "lake": lake,
        "statements_io": StatementsIO(lake=lake),
        "files_io": FilesIO(lake=lake),
        "duckdb": DuckDBResource(database=":memory:", connection_config=OFFLINE | {"memory_limit": "1GB"}),
        # The default would keep a folder for pickles, of which there are none.
        "io_manager": dg.InMemoryIOManager(),
    }


def build_definitions(lake: LakeResource | None = None) -> dg.Definitions:
    return dg.Definitions(
        assets=assets(),
        resources=resources(lake or LakeResource.configure_at_launch()),
        # Each step uses all cores by itself, and a process for each would cost seconds.
        executor=dg.in_process_executor,
    )
