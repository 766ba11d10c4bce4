"""A lake, as a program sees it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from lakehouse_assets import api, orchestration, plugins, sources
from lakehouse_assets.api.dataset import Dataset, FilePath, make
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.project import Project


class Lake:
    """The lake at a folder or an s3:// URI. The defaults are LAKEHOUSE_URI, else ./lake, and LAKEHOUSE_PROJECT."""

    def __init__(self, uri: FilePath | None = None, project: Project | FilePath | None = None) -> None:
        self.folder, self.project = LakeFolder(uri), plugins.load(project)

    @property
    def uri(self) -> str:
        return self.folder.storage.uri

    def dataset(self, name: str) -> Dataset:
        """The dataset of this name. Its folder appears with the first write."""
        return Dataset(self.folder.dataset(name), self.project)

    def names(self) -> list[str]:
        return self.folder.names()

    def ignored(self) -> dict[str, str]:
        """The folders in the lake that can't be datasets, each with the reason."""
        return self.folder.ignored()

    def catalog(self) -> dict[str, Any] | None:
        """The catalog's index.json, once there is one."""
        found: dict[str, Any] | None = self.folder.storage.read_json(layout.INDEX)
        return found

    def make(
        self, *names: str, force: bool = False, retry_failed: bool = False, check: bool = True
    ) -> "orchestration.make.Made":
        """Build these datasets, or all, and the catalog. With `check`, raise at the end if any failed."""
        made = make(self.project, self.folder, names or self.names(), check, force=force, retry_failed=retry_failed)
        made.warnings += [] if names else [f"The folder {reason}" for reason in self.ignored().values()]
        return made

    def rename(self, name: str, new_name: str) -> "api.moving.Moved":
        """Give a dataset another name, also in the collections that hold it, and publish it under that."""
        return api.moving.rename(self.project, self.folder, name, new_name)

    def remove(self, name: str, confirm: Callable[["api.moving.Moved"], bool] | None = None) -> "api.moving.Moved":
        """Delete a dataset's folder for good. `confirm` is shown what else that changes, and may decline it."""
        return api.moving.remove(self.project, self.folder, name, confirm)

    def models(self, *names: str, install: bool = False) -> list["sources.models.downloads.Listed"]:
        """These models, or else the defaults and all that the datasets ask for."""
        return sources.models.downloads.listed(self.folder, names, install=install)

    def ui(self, host: str, port: int, announce: Callable[[Path], None]) -> NoReturn:
        """Become Dagster's webserver and daemon. `announce` is given the folder of the run history."""
        orchestration.ui.serve(self.folder, self.project.file, host, port, announce)
