"""After a purge: every file that could have held the erased is read, and each that still does is named."""

from collections.abc import Iterator

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, is_checksum
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.upkeep.purge import scan
from lakehouse_assets.upkeep.purge.plan import PurgePlan


def _known_as(dataset: DatasetFolder, key: str) -> str:
    """People know an archived file by its path, and not by its checksum."""
    checksum = key.split("/")[-2] if key.startswith(f"{layout.ARCHIVE}/") else ""
    if not is_checksum(checksum):
        return ""
    archive = Archive(dataset)
    paths = sorted(archive.file(checksum, id_).path for id_ in archive.holding(checksum).ids)
    return f" ({', '.join(paths[:3])})"


def traces(dataset: DatasetFolder, plan: PurgePlan) -> Iterator[str]:
    """A line for each file, with its path from the lake's folder."""
    lake = dataset.lake
    for folder in map(lake.dataset, plan.rebuild):
        keys = (key for key in folder.storage.keys("") if key != layout.PURGE)
        for key, kinds in scan.files(plan.terms, folder.storage, keys, loosely=True).items():
            yield f"{folder.name}/{key}{_known_as(folder, key)} has {' and '.join(sorted(kinds))}"
    shared = (key for folder in ("resolver", layout.VERSIONS) for key in lake.storage.keys(folder))
    for key, kinds in scan.files(plan.terms, lake.storage, [layout.INDEX, *shared], loosely=True).items():
        yield f"{key} has {' and '.join(sorted(kinds))}"
