"""The embedded index in the lake. It is replaced whole, like an export, so no crash or copy can tear it."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import Release
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.search.database import FORMAT, Database
from lakehouse_assets.search.feed import BrokenChain, Feed
from lakehouse_assets.search.query import Query
from lakehouse_assets.search.results import Hit, Indexed

_TAG = "search/embedded"
_UNUSABLE = (FileNotFoundError, sqlite3.DatabaseError)


def _noted(feed: Feed) -> list[str] | None:
    """Where the file stands according to its tag, which spares a download only to find out."""
    entry, note = feed.dataset.storage.stat(layout.SEARCH), feed.dataset.tags.get(_TAG)
    return note["state"] if entry and note.get("stamp") == entry.stamp else None


def search(feed: Feed, query: Query, schema: str | None, limit: int) -> list[Hit] | None:
    """The hits, or None if the index is missing, damaged or at another version."""
    with Scratch() as scratch, suppress(*_UNUSABLE):
        if _noted(feed) in (None, [FORMAT, feed.mark]):
            with closing(Database(feed.dataset.storage.fetch(layout.SEARCH, scratch.file))) as database:
                if database.mark == feed.mark:
                    return database.search(query, schema, limit)
    return None


def update(feed: Feed, lease: Lease, *, in_full: bool = False) -> Indexed:
    storage, state = feed.dataset.storage, [FORMAT, feed.mark]
    place = storage.locate(layout.SEARCH)
    if _noted(feed) == state and not in_full:
        return feed.indexed(place, [])
    with storage.staging() as staging:
        staged = staging.file()
        applied = None if in_full else _follow(feed, staged)
        if applied is None:
            staged.unlink(missing_ok=True)
            try:
                with closing(Database(staged, writable=True)) as database:
                    database.apply(feed.everything())
                    database.finish(feed.mark)
            except sqlite3.Error as error:
                raise StorageError(f"Can't write {place}: {error}. Mend that and run this again.") from None
        lease.confirm()
        if applied != []:
            storage.put(staged, layout.SEARCH)
        entry = storage.stat(layout.SEARCH)
        feed.dataset.tags.set(_TAG, {"state": state, "stamp": entry and entry.stamp})
    return feed.indexed(place, applied)


def _follow(feed: Feed, staged: Path) -> list[Release] | None:
    """Apply the deltas to a copy. Gives their releases, or None if they don't lead to the export."""
    with suppress(BrokenChain, *_UNUSABLE):
        current = feed.dataset.storage.fetch(layout.SEARCH, lambda: staged)
        with closing(Database(current)) as database:
            releases = feed.since(database.mark)
        if not releases:
            return []
        if current != staged:
            shutil.copyfile(current, staged)
        with closing(Database(staged, writable=True)) as database:
            for release in releases:
                database.apply(feed.delta(release))
            database.finish(feed.mark)
            return releases if len(database) == feed.count else None
    return None
