"""The latest state of a translog in short. The log is opened only when it has moved, since sensors ask every tick."""

from typing import NamedTuple

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.statements.translog import Translog


class Head(NamedTuple):
    version: int
    checksum: str
    origins: dict[str, str]
    """The fingerprint of each."""
    live: dict[str, int]
    """The number of statements of each."""


_last_seen: dict[str, Head] = {}


def head_of(dataset: DatasetFolder) -> Head:
    storage, known = dataset.storage, _last_seen.get(dataset.storage.uri)
    notes = Manifest(storage, "statements").notes
    if known and known[:2] == (notes.get("version"), notes.get("checksum")):
        last, following = (storage.stat(layout.translog_commit(known.version + step)) for step in (0, 1))
        if (last or known.version < 0) and not following:
            return known
    log = Translog(dataset)
    head = Head(log.version, log.checksum, {}, {})
    for origin in log.origins:
        own = log.only([origin])
        head.origins[origin], head.live[origin] = own.fingerprint(), own.live
    _last_seen[storage.uri] = head
    return head
