"""Files that lie where an export goes, but that the lake did not write. They are set aside, and never overwritten."""

from collections.abc import Iterable

from lakehouse_assets.errors import Damaged
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import drops, layout, visibility
from lakehouse_assets.lake.archive import sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.published import LastSweep, Published


def _written(dataset: DatasetFolder) -> set[str]:
    """The checksums of exports, from records that outlast a crash or the loss of an export's own."""
    try:
        index = visibility.published_index(dataset) if dataset.storage.stat(layout.RELEASES) else None
    except Damaged:
        index = None
    return {*LastSweep.of(dataset).staged, *(item.get("checksum") for item in (index or {}).get("resources", []))}


def set_aside(dataset: DatasetFolder, replaced: Iterable[Exporter], staged: Iterable[str] = ()) -> list[str]:
    """Gives a sentence on each file that was moved. One that has a `staged` checksum is as good as ours."""
    storage, notes = dataset.storage, []
    for exporter in replaced:
        file = Published.of(dataset, exporter.name)
        for entry in filter(None, map(storage.stat, exporter.all_keys)):
            if not entry.size or (file.path == entry.key and file.is_intact(dataset)):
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
