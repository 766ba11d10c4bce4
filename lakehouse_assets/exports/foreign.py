"""Files that lie where an export goes, but that the lake did not write. They are set aside, and never overwritten."""

from collections.abc import Iterable

from lakehouse_assets.errors import Damaged
from lakehouse_assets.exports import artifacts
from lakehouse_assets.exports.artifacts import Artifact
from lakehouse_assets.lake import drops, layout, visibility
from lakehouse_assets.lake.archive import sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import REPORT_TAG


def _written(dataset: DatasetFolder) -> set[str]:
    """The checksums of exports, from records that outlast a crash or the loss of an export's own."""
    report = dataset.tags.get(REPORT_TAG)
    try:
        index = visibility.published_index(dataset) if dataset.storage.stat(layout.RELEASES) else None
    except Damaged:
        index = None
    return {*report.get("staged", []), *(item.get("checksum") for item in (index or {}).get("resources", []))}


def set_aside(dataset: DatasetFolder, replaced: Iterable[Artifact], staged: Iterable[str] = ()) -> list[str]:
    """Gives a sentence on each file that was moved. One that has a `staged` checksum is as good as ours."""
    storage, notes = dataset.storage, []
    for artifact in replaced:
        record = dataset.tags.get(artifact.tag)
        for entry in filter(None, map(storage.stat, artifact.all_keys)):
            if not entry.size or (record.get("path") == entry.key and artifacts.is_intact(dataset, record)):
                continue
            with storage.open(entry.key) as stream:
                if sha1_of(stream) in {*_written(dataset), *staged}:
                    continue
            reason = f"{entry.key} is not as the lake wrote it, and lay where an export goes."
            place = drops.refuse(
                storage, entry.key, f"{reason} If it is data, `lakehouse import` it. If not, remove it."
            )
            notes.append(f"{reason} It is now {place}.")
    return notes
