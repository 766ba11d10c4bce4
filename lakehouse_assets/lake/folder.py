"""A lake and its datasets, as folders. A dataset is a folder: nothing else registers it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote

from lakehouse_assets.errors import Damaged, InvalidInput, NotFound
from lakehouse_assets.lake import config, layout, names, sealed, yaml_text
from lakehouse_assets.lake.config import DatasetConfig, LakeConfig
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.storage import Storage, to_json
from lakehouse_assets.lake.storage.local import LocalStorage
from lakehouse_assets.lake.tags import Tags

FORMAT_VERSION = 2
CONFIG_TAG = "config"
# A build asks for a config many times, and YAML is slow to read.
_parsed = lru_cache(maxsize=1024)(yaml_text.load)


def open_storage(uri: str) -> Storage:
    if uri.startswith("s3://"):
        from lakehouse_assets.lake.storage.s3 import S3Storage

        return S3Storage(uri)
    if uri.startswith("file://"):
        return LocalStorage(unquote(uri.removeprefix("file://")))
    if "://" in uri:
        raise InvalidInput(f'"{uri.partition("://")[0]}://" is not supported: give a folder or s3://BUCKET/FOLDER.')
    return LocalStorage(uri)


class _Folder:
    def __init__(self, storage: Storage, label: str) -> None:
        self.storage, self.label = storage, label
        self.tags = Tags(storage)
        recorded = storage.read(layout.FORMAT)
        self._is_recorded = recorded is not None
        self._version = sealed.loads(recorded).get("version")
        if self._is_recorded and not isinstance(self._version, int):
            raise Damaged(storage.uri, {layout.FORMAT: "names no version (if you remove it, it is written again)"})
        if (self._version or 0) > FORMAT_VERSION:
            raise InvalidInput(
                f"{storage.locate(layout.FORMAT)} has format version {self._version}, but this release knows only "
                f"up to {FORMAT_VERSION}: upgrade lakehouse-assets."
            )

    def _create(self, settings: str) -> None:
        """Also raises an older format version, since an older release would not keep the manifests."""
        if not self._is_recorded and not self.tags.get(CONFIG_TAG):
            self.storage.swap(layout.CONFIG, None, settings.encode())
        if self._version != FORMAT_VERSION:
            self.storage.swap(layout.FORMAT, self.storage.read(layout.FORMAT), to_json({"version": FORMAT_VERSION}))
            self._is_recorded, self._version = True, FORMAT_VERSION

    def lock(self, name: str | None = None) -> Lease:
        """The folder-wide lock, or that of one operation."""
        return Lease(self.storage, layout.lock(name) if name else layout.LOCK)

    def config_data(self) -> dict[Any, Any]:
        content = self.storage.read(layout.CONFIG)
        # Without its settings, a private dataset would be public and no minimum would hold.
        if not content and self.tags.get(CONFIG_TAG).get("has_settings"):
            cause = f"is missing or empty (the texts that it had are under {layout.VERSIONS}/)"
            raise Damaged(self.storage.uri, {layout.CONFIG: cause})
        return deepcopy(_parsed(content or b"", self.label))


class LakeFolder(_Folder):
    def __init__(self, uri: str | os.PathLike[str] | None = None) -> None:
        storage = open_storage(os.fspath(uri or os.environ.get("LAKEHOUSE_URI") or "lake"))
        if not storage.is_remote and os.path.isfile(storage.uri):
            raise InvalidInput(f"{storage.uri} is a file, but a lake is a folder: give another --lake.")
        super().__init__(storage, layout.CONFIG)
        self.memo: dict[str, Any] | None = None

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """For one look at many datasets, in which what holds for the whole lake is worked out once."""
        self.memo = {}
        try:
            yield
        finally:
            self.memo = None

    def create(self) -> None:
        self._create("title: Data lake\n")

    def config(self) -> LakeConfig:
        return config.parse(LakeConfig, self.config_data(), self.label)

    def names(self) -> list[str]:
        return [name for name in self.storage.folders() if names.is_dataset(name)]

    def ignored(self) -> dict[str, str]:
        """The folders that can't be datasets, each with the reason."""
        strange = (name for name in self.storage.folders() if name not in layout.RESERVED and name != "lost+found")
        return {name: fault for name in strange if not name.startswith(".") and (fault := names.dataset_fault(name))}

    def dataset(self, name: str) -> "DatasetFolder":
        return DatasetFolder(self, names.check_dataset(name))


class DatasetFolder(_Folder):
    def __init__(self, lake: LakeFolder, name: str) -> None:
        super().__init__(lake.storage.sub(name), f"{name}/{layout.CONFIG}")
        self.lake, self.name = lake, name

    def exists(self) -> bool:
        return self._is_recorded or self.lake.storage.is_folder(self.name)

    def require(self) -> "DatasetFolder":
        if not self.exists():
            known = self.lake.names()
            remedy = f"it has {', '.join(known[:20])}" if known else "`lakehouse import` or `add` starts one"
            raise NotFound(f'There is no dataset "{self.name}" in {self.lake.storage.uri}: {remedy}.')
        return self

    def create(self) -> "DatasetFolder":
        self.lake.create()
        self._create(f'title: "{self.name}"\n')
        return self

    def pinned(self) -> "DatasetFolder":
        """For work that nobody waits for: if the folder is removed meanwhile, no write brings it back."""
        storage, name = self.require().create().storage, self.name

        def check() -> None:
            if storage.stat(layout.FORMAT) is None:
                raise NotFound(f"{name} was removed while it was worked on, and stays removed.")

        storage.before_write = check
        return self

    def frozen(self) -> "DatasetFolder":
        """For one look that writes nothing, in which no file is asked for twice."""
        for owner, method in (
            (self.storage, "read"),
            (self.storage, "stat"),
            (self.storage, "folders"),
            (self, "config"),
        ):
            setattr(owner, method, cache(getattr(owner, method)))
        return self

    def config(self) -> DatasetConfig:
        return config.parse(DatasetConfig, self.config_data(), self.label)

    def lookups(self) -> dict[str, Any]:
        """That setting with every value as it was typed, since YAML would read a code such as 0750 as a number."""
        if b"lookups" not in (content := self.storage.read(layout.CONFIG) or b"") or not self.config().lookups:
            return {}
        return dict(_parsed(content, self.label, as_text=True)["lookups"])
