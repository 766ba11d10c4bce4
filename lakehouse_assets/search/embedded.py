"""The embedded index in the lake. It is replaced whole, like an export, so no crash or copy can tear it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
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


class Embedded:
    def __init__(self, feed: Feed) -> None:
        self.feed, self.storage = feed, feed.dataset.storage
        self._place = self.storage.locate(layout.SEARCH)

    def search(self, query: Query, schema: str | None, limit: int) -> list[Hit] | None:
        """The hits, or None if the index is missing, damaged or at another version."""
        with Scratch() as scratch, suppress(*_UNUSABLE):
            if not self._is_known_to_lag():
                with closing(Database(self.storage.fetch(layout.SEARCH, scratch.file))) as database:
                    if database.mark == self.feed.mark:
                        return database.search(query, schema, limit)
        return None

    def _noted(self) -> list[str] | None:
        """Where the file stands according to its tag, which spares a download only to find out."""
        entry, note = self.storage.stat(layout.SEARCH), self.feed.dataset.tags.get(_TAG)
        return note["state"] if entry and note.get("stamp") == entry.stamp else None

    def _is_known_to_lag(self) -> bool:
        return self._noted() not in (None, [FORMAT, self.feed.mark])

    def is_noted_as_current(self) -> bool:
        return self._noted() == [FORMAT, self.feed.mark]

    def _note(self) -> None:
        entry = self.storage.stat(layout.SEARCH)
        self.feed.dataset.tags.set(_TAG, {"state": [FORMAT, self.feed.mark], "stamp": entry and entry.stamp})

    def update(self, lease: Lease, *, in_full: bool = False) -> Indexed:
        feed = self.feed
        if self.is_noted_as_current() and not in_full:
            return Indexed(self._place, feed.version, feed.count)
        with self.storage.staging() as staging:
            staged = staging.file()
            releases = None if in_full else self._follow(staged)
            if releases is None:
                staged.unlink(missing_ok=True)
                with self._errors(), closing(Database(staged, writable=True)) as database:
                    database.apply(feed.everything())
                    database.finish(feed.mark)
            lease.confirm()
            if releases != []:
                self.storage.put(staged, layout.SEARCH)
            self._note()
        changes = sum(sum(release.changes.values()) for release in releases or [])
        return Indexed(self._place, feed.version, feed.count, releases is None, changes)

    def _follow(self, staged: Path) -> list[Release] | None:
        """Apply the deltas to a copy. Gives their releases, or None if they don't lead to the export."""
        with suppress(BrokenChain, *_UNUSABLE):
            current = self.storage.fetch(layout.SEARCH, lambda: staged)
            with closing(Database(current)) as database:
                releases = self.feed.since(database.mark)
            if not releases:
                return releases
            if current != staged:
                shutil.copyfile(current, staged)
            with closing(Database(staged, writable=True)) as database:
                for release in releases:
                    database.apply(self.feed.delta(release))
                database.finish(self.feed.mark)
                return releases if len(database) == self.feed.count else None
        return None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"Can't write {self._place}: {error}. Mend that and run this again.") from None
