"""The lake, and the switches that a run can be given."""

import dagster as dg
from pydantic import Field

from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder


class LakeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The lake that the assets read and write."""

    uri: str | None = Field(
        default=None, description="A folder or s3://BUCKET/FOLDER. Empty: LAKEHOUSE_URI, else ./lake."
    )
    force: bool = Field(
        default=False, description="List the archive, run the mappings and export again, even if unchanged."
    )
    retry_failed: bool = Field(default=False, description="Extract the documents that failed once more.")
    verify: bool = Field(default=False, description="Let the `integrity` check read every blob, statement and export.")

    def folder(self) -> LakeFolder:
        return LakeFolder(self.uri)

    def dataset(self, name: str) -> DatasetFolder:
        return self.folder().dataset(name).require().create()
