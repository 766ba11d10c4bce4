"""The lake, and the switches that a run can be given."""

import dagster as dg
from pydantic import Field, PrivateAttr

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

    # Kept for the run, since opening a folder is a request to S3.
    _folder: LakeFolder | None = PrivateAttr(default=None)
    _datasets: dict[str, DatasetFolder] = PrivateAttr(default_factory=dict)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self._folder, self._datasets = None, {}

    def folder(self) -> LakeFolder:
        self._folder = self._folder or LakeFolder(self.uri)
        return self._folder

    def dataset(self, name: str) -> DatasetFolder:
        if name not in self._datasets:
            self._datasets[name] = self.folder().dataset(name).require().create()
        return self._datasets[name]
