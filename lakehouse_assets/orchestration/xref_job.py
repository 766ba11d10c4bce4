"""xref as a job: it is run on request, since its candidates wait for a person."""

from dataclasses import asdict

import dagster as dg
from pydantic import Field

from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import metadata
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.resolver import xref


class XrefConfig(dg.Config):
    others: list[str] = Field([], description="The datasets to compare against. Empty: look within the dataset.")
    threshold: float = Field(xref.THRESHOLD, description="The lowest score that makes a candidate.")
    merge_above: float | None = Field(None, description="Merge the pairs that score higher. Empty: merge none.")
    limit: int | None = Field(None, description="Keep only so many of the best candidates.")
    algorithm: str = Field(xref.ALGORITHM, description="The name of one of nomenklatura's matchers.")


@dg.op(out=dg.Out(dg.Nothing))
def find_duplicates(context: dg.OpExecutionContext, config: XrefConfig, lake: LakeResource) -> None:
    dataset = lake.dataset(context.partition_key)
    found = xref.xref(dataset, **config.model_dump())
    context.log.info(f"{dataset.name}: {found}.")
    context.add_output_metadata({**asdict(found), "path": metadata.path(dataset.storage, layout.CANDIDATES)})


@dg.job(name="xref", partitions_def=datasets)
def xref_job() -> None:
    """Find likely duplicates within a dataset or against others, and save them for review."""
    find_duplicates()
