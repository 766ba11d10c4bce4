"""Dated snapshots of the small files that get overwritten."""

from lakehouse_assets import clock
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.storage import Download, Storage


def snapshot(storage: Storage, key: str, content: bytes, *, is_exact: bool = False) -> None:
    """Keep `content` in the versions/ folder beside `key`."""
    folder, _, name = key.rpartition("/")
    now = clock.now()
    for moment in (*([] if is_exact else [clock.iso(now)]), now.isoformat(timespec="microseconds")):
        path = "/".join(filter(None, [folder, layout.VERSIONS, f"{now:%Y/%m}", moment, name]))
        if storage.swap(path, None, content):
            return


def snapshot_if_new(storage: Storage, key: str, content: bytes) -> None:
    """For a file that may have been edited by hand since its last snapshot."""
    folder, _, name = key.rpartition("/")
    earlier = [path for path in storage.keys(f"{folder}/{layout.VERSIONS}") if path.endswith(f"/{name}")]
    if not earlier or storage.read(max(earlier, key=lambda path: path.split("/")[-2])) != content:
        snapshot(storage, key, content)


def write_versioned(storage: Storage, key: str, content: bytes, mime_type: str) -> None:
    """Write a file and its snapshot, unless it already says this."""
    if storage.read(key) != content:
        snapshot(storage, key, content)
        storage.write(key, content, Download(mime_type, key.rpartition("/")[2]))
