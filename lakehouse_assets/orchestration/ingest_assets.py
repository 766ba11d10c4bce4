"""The asset that turns archived files into documents."""

import dagster as dg

from lakehouse_assets.orchestration import keys, metadata
from lakehouse_assets.orchestration.io_managers import Changes
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.orchestration.source_assets import Events
from lakehouse_assets.sources.ingest.run import Run

_CHECKS = {"failed_documents": "Every document could be read.", "pending_documents": "No file waits to be read."}


@dg.asset(
    key=keys.INGESTED,
    deps=[keys.ARCHIVE, keys.MAPPINGS],
    check_specs=[metadata.check_spec(name, keys.INGESTED, text) for name, text in _CHECKS.items()],
    partitions_def=datasets,
    group_name=keys.GROUP,
    io_manager_key="statements_io",
    kinds={"parquet"},
)
def ingested(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
    """Documents, pages and folders, with their text, from the files that are new in the archive."""
    run = Run(lake.dataset(context.partition_key), force=lake.force, retry_failed=lake.retry_failed)
    yield dg.Output(Changes(run.batches()) if run.is_needed() else Changes(), data_version=dg.DataVersion(run.version))
    run.settle()
    for name, (count, examples, summary) in zip(_CHECKS, (run.failures(), run.waiting()), strict=True):
        yield metadata.check(name, keys.INGESTED, examples, summary, count=count)


ASSETS = [ingested]
