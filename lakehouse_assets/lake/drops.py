"""Telling the files that others drop into an origin folder from the store's own."""

import re
from uuid import uuid4

from lakehouse_assets import clock
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.lake.storage import Entry, Storage

_STORE_NAME = re.compile(r"lakehouse-([0-9a-f]{8})[0-9a-f]{24}\.parquet")
REASON = ".reason.txt"
QUIET_SECONDS = 0.5
"""How long a file on a disk must have been left alone before it is read."""
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart", "~")


def own_name(prefix: str) -> str:
    return f"lakehouse-{prefix}{uuid4().hex[8:]}.parquet"


def prefix_of(key: str) -> str | None:
    """None unless the file is named as a lake names its statement files."""
    match = _STORE_NAME.fullmatch(key.rpartition("/")[2])
    return match and match[1]


class OwnNames:
    """The manifest announces how the next write's files will be named, so even those of a crashed one are known."""

    def __init__(self, manifest: Manifest) -> None:
        self._prefixes = set(manifest.notes["prefixes"]) if "prefixes" in manifest.notes else None

    def __contains__(self, key: str) -> bool:
        prefix = prefix_of(key)
        return prefix is not None and (self._prefixes is None or prefix in self._prefixes)


def aside(key: str, folder: str) -> str:
    """Where in `folder` a file goes that is moved out of the way."""
    place, _, name = key.removeprefix(f"{layout.STATEMENTS}/").rpartition("/")
    return "/".join(filter(None, [folder, place, f"{clock.now():%Y%m%dT%H%M%S%f}", name]))


def refuse(storage: Storage, key: str, reason: str) -> str:
    """Set a file aside with the reason, and give its new place."""
    target = aside(key, layout.REFUSED)
    storage.write(target + REASON, f"{reason}\n".encode(errors="replace"))
    storage.move(key, target)
    return target


def refused(storage: Storage) -> list[dict[str, str]]:
    """The files that were set aside and still lie there."""
    keys = set(storage.keys(layout.REFUSED))
    found = [key for key in sorted(keys) if key + REASON in keys]
    return [{"file": key, "reason": (storage.read(key + REASON) or b"").decode().strip()} for key in found]


def dropped(storage: Storage) -> list[Entry]:
    listed = {entry.key: entry for entry in storage.entries(layout.STATEMENTS)} if storage.is_remote else {}
    keys = list(listed if storage.is_remote else storage.keys(layout.STATEMENTS))
    # Read after the listing, so that it knows of every write whose files were listed.
    own = OwnNames(Manifest(storage, "statements")) if any(map(prefix_of, keys)) else ()

    def is_drop(key: str) -> bool:
        is_hidden = any(step.startswith((".", "_temporary", "_SUCCESS")) for step in key.split("/"))
        return not (key in own or is_hidden or key.endswith(_UNFINISHED))

    return sorted(filter(None, (listed.get(key) or storage.stat(key) for key in keys if is_drop(key))))
