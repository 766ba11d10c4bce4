"""The earlier states of the catalog. A copy of each would grow with the number of datasets times that of builds."""

from dataclasses import asdict, dataclass
from typing import Any

from lakehouse_assets.lake import layout, versions
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.lake.storage import to_json
from lakehouse_assets.lake.tags import fingerprint

_TAG = "catalog_history"


@dataclass
class _History:
    last: str = ""
    """The fingerprint of the state that it ends with."""
    room: int = 0
    """The bytes of the last whole copy, less those of the changes since."""


def record(lake: LakeFolder, last: dict[str, Any], catalog: dict[str, Any]) -> None:
    """Keep what differs from the `last` one. Once the changes add up to a whole copy, keep that."""
    history, whole = lake.tags.load(_TAG, _History), to_json(catalog)
    earlier = {entry["name"]: entry for entry in last.get("datasets", [])}
    changed = [entry for entry in catalog["datasets"] if earlier.pop(entry["name"], None) != entry]
    changes = to_json(catalog | {"datasets": changed, "removed": list(earlier)})
    if history.last == fingerprint(last) and len(changes) < min(history.room, len(whole)):
        key, content, room = layout.INDEX_CHANGES, changes, history.room - len(changes)
    else:
        key, content, room = layout.INDEX, whole, len(whole)
    versions.snapshot(lake.storage, key, content, is_exact=True)
    lake.tags.set(_TAG, asdict(_History(fingerprint(catalog), room)))
