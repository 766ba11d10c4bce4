"""What the tags under exports/ say: of each published file, and of the last pass over the entities."""

from dataclasses import asdict, dataclass, field
from typing import Any

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import REPORT_TAG


@dataclass
class Published:
    """One file. It is false if there is none."""

    path: str = ""
    checksum: str = ""
    digest: str = ""
    size: int = 0
    mime_type: str = ""
    timestamp: str = ""
    stamp: str | None = None
    version: str = ""
    translogs: dict[str, int] = field(default_factory=dict)
    judgements: str = ""
    private: list[str] = field(default_factory=list)
    """The other datasets whose ids it leaves out."""
    entity_count: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)
    """A preview."""

    def __bool__(self) -> bool:
        return bool(self.path)

    @classmethod
    def of(cls, dataset: DatasetFolder, name: str = "entities") -> "Published":
        return dataset.tags.load(f"exports/{name}", cls)

    @classmethod
    def all(cls, dataset: DatasetFolder) -> dict[str, "Published"]:
        """By the names of their exporters, which need not be loaded."""
        keys = dataset.storage.keys(layout.tag("exports").removesuffix(".json"))
        found = {name: cls.of(dataset, name) for name in sorted(key.rpartition("/")[2][:-5] for key in keys)}
        return {name: file for name, file in found.items() if file}

    def save(self, dataset: DatasetFolder, name: str) -> None:
        dataset.tags.set(f"exports/{name}", asdict(self))

    def is_intact(self, dataset: DatasetFolder) -> bool:
        """The file is read only if it was touched, or copied here."""
        entry = dataset.storage.stat(self.path) if self else None
        if entry is None or entry.size != self.size:
            return False
        if entry.stamp != self.stamp:
            with dataset.storage.open(entry.key) as stream:
                if sha1_of(stream) != self.checksum:
                    return False
            self.stamp = entry.stamp
        return True


@dataclass
class LastSweep:
    built: list[str] = field(default_factory=list)
    """The fingerprint of the state that it saw, and the version that this was released as."""
    renderer: list[str] = field(default_factory=list)
    concealed: str = ""
    staged: list[str] = field(default_factory=list)
    """The checksums of its files."""
    tables: dict[str, list[str]] = field(default_factory=dict)
    """The path and checksum of each table that tells of its blocks."""
    tally: dict[str, Any] = field(default_factory=dict)
    """Its `Counts`."""

    @classmethod
    def of(cls, dataset: DatasetFolder) -> "LastSweep":
        return dataset.tags.load(REPORT_TAG, cls)
