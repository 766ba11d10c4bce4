"""Telling the files that others drop into an origin folder from the store's own."""

import re
from uuid import uuid4

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.storage import Entry, Storage
from lakehouse_assets.lake.tags import fingerprint

_OWN = re.compile(r"lakehouse-[0-9a-f]{32}\.parquet")
REASON = ".reason.txt"
QUIET_SECONDS = 0.5
"""How long a file on a disk must have been left alone before it is read."""
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart", "~")


def own_name() -> str:
    return f"lakehouse-{uuid4().hex}.parquet"


def is_own(key: str) -> bool:
    return bool(_OWN.fullmatch(key.rpartition("/")[2]))


def refused(storage: Storage) -> list[dict[str, str]]:
    """The files that were set aside and still lie there."""
    keys = set(storage.keys(layout.REFUSED))
    found = [key for key in sorted(keys) if key + REASON in keys]
    return [{"file": key, "reason": (storage.read(key + REASON) or b"").decode().strip()} for key in found]


def fingerprint_of_all(storage: Storage) -> str:
    """Stays the same when a dropped file is moved aside."""
    entries = [*dropped(storage), *storage.entries(layout.ADOPTED), *storage.entries(layout.REFUSED)]
    return fingerprint(sorted((entry.name, entry.size) for entry in entries if not entry.key.endswith(REASON)))


def dropped(storage: Storage) -> list[Entry]:
    def is_drop(key: str) -> bool:
        is_hidden = any(step.startswith((".", "_temporary", "_SUCCESS")) for step in key.split("/"))
        return not (is_own(key) or is_hidden or key.endswith(_UNFINISHED))

    if storage.is_remote:
        return sorted(entry for entry in storage.entries(layout.STATEMENTS) if is_drop(entry.key))
    return sorted(filter(None, map(storage.stat, filter(is_drop, storage.keys(layout.STATEMENTS)))))
