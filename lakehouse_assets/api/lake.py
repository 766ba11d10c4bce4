"""A lake, as a program sees it."""

import os
from typing import TYPE_CHECKING, Any

from lakehouse_assets.api.dataset import Dataset, make
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import LakeFolder

if TYPE_CHECKING:
    from lakehouse_assets.orchestration.run import Made


class Lake:
    """The lake at a folder or an s3:// URI. The default is LAKEHOUSE_URI, else ./lake."""

    def __init__(self, uri: str | os.PathLike[str] | None = None) -> None:
        self.folder = LakeFolder(uri)

    @property
    def uri(self) -> str:
        return self.folder.storage.uri

    def dataset(self, name: str) -> Dataset:
        """The dataset of this name. Its folder appears with the first write."""
        return Dataset(self.folder.dataset(name))

    def names(self) -> list[str]:
        return self.folder.names()

    def ignored(self) -> dict[str, str]:
        """The folders in the lake that can't be datasets, each with the reason."""
        return self.folder.ignored()

    def catalog(self) -> dict[str, Any] | None:
        """The catalog's index.json, once there is one."""
        found: dict[str, Any] | None = self.folder.storage.read_json(layout.INDEX)
        return found

    def make(self, *names: str, force: bool = False, retry_failed: bool = False, check: bool = True) -> "Made":
        """Build these datasets, or all, and the catalog. With `check`, raise at the end if any failed."""
        made = make(self.folder, names or self.names(), force=force, retry_failed=retry_failed, check=check)
        made.warnings += [] if names else [f"The folder {reason}" for reason in self.ignored().values()]
        return made
