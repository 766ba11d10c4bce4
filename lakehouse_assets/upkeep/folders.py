"""Moving or removing a dataset's folder. On a disk that is one step, and on S3 one that can be taken up again."""

import os
from typing import TYPE_CHECKING, Any, cast
from uuid import uuid4

from lakehouse_assets.lake import layout, sealed, visibility
from lakehouse_assets.lake.folder import DatasetFolder

if TYPE_CHECKING:
    from lakehouse_assets.lake.storage.s3 import S3Storage

# With these and without the rest, a dataset is private if it was, and is damaged rather than empty.
_GUARDS = (layout.CONFIG, f"{layout.VERSIONS}/manifests/")


def _is_lock(key: str) -> bool:
    return key == layout.LOCK or key.startswith("locks/")


def remove(dataset: DatasetFolder) -> None:
    storage, lake = dataset.storage, dataset.lake.storage
    if not storage.is_remote:
        with lake.staging() as bin_:
            os.rename(storage.uri, bin_.file())
        return
    # Builds stop without the first, and the catalog leaves it out without the others.
    storage.delete([layout.FORMAT, layout.INDEX, layout.tag(visibility.INDEX_TAG)])
    keys = set(storage.keys("")) - {layout.RENAME}
    storage.delete(key for key in keys if not key.startswith(_GUARDS))
    storage.delete(key for key in keys if key.startswith(_GUARDS))
    storage.delete([layout.RENAME])


def renaming(dataset: DatasetFolder) -> dict[str, Any]:
    """The note of a rename that has not ended. Both folders have it."""
    return sealed.loads(dataset.storage.read(layout.RENAME))


def move(old: DatasetFolder, new: DatasetFolder, servers: list[str]) -> None:
    """Call this under the old folder's locks. On S3 that folder stays, and `remove` takes it away."""
    note = renaming(new) or {"from": old.name, "token": uuid4().hex, "servers": servers}
    old.storage.write(layout.RENAME, sealed.dumps(note | {"is_moved": not old.storage.is_remote}))
    if not old.storage.is_remote:
        os.rename(old.storage.uri, new.storage.uri)
        new.storage.delete([layout.LOCK, *new.storage.keys("locks")])
        new.storage.flush(layout.FORMAT)
        return
    lake = cast("S3Storage", old.lake.storage)
    new.storage.write(layout.RENAME, sealed.dumps(note))
    with new.lock():
        keys = {key for key in old.storage.keys("") if not _is_lock(key)} - {layout.RENAME}
        new.storage.delete(
            key for key in new.storage.keys("") if key not in keys and key not in (layout.LOCK, layout.RENAME)
        )
        for are_guards in (True, False):
            some = (key for key in keys if key.startswith(_GUARDS) == are_guards)
            list(lake.map(lambda key: lake.copy(f"{old.name}/{key}", f"{new.name}/{key}"), some))
        new.storage.write(layout.RENAME, sealed.dumps(note | {"is_moved": True}))
