"""The lake as a Dagster Component, which `dg` can scaffold and check."""

import dagster as dg
from pydantic import Field

from lakehouse_assets.orchestration.definitions import build_definitions


class LakehouseComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, jobs, sensors and schedules of a FollowTheMoney lake. Paths start at the project's root."""

    uri: str | None = Field(None, description="A folder or s3://BUCKET/FOLDER. Empty: LAKEHOUSE_URI, else ./lake.")
    project: str | None = Field(None, description="The project file. Empty: LAKEHOUSE_PROJECT, else no plug-ins.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        uri = self.uri if not self.uri or "://" in self.uri else context.project_root / self.uri
        return build_definitions(uri, self.project and context.project_root / self.project)
