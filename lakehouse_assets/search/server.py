"""An index on OpenSearch or Elasticsearch. Readers use an alias, which moves only to a finished load."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from lakehouse_assets.errors import Conflict, LakeError
from lakehouse_assets.search import bulk
from lakehouse_assets.search.alias import Alias
from lakehouse_assets.search.client import reason
from lakehouse_assets.search.feed import BrokenChain, Change, Feed
from lakehouse_assets.search.results import Indexed

# Raise this when the mappings or the documents change.
_FORMAT = 1


class Server:
    """The index itself records its version, so a server that lost its data is loaded again."""

    def __init__(self, alias: Alias, feed: Feed) -> None:
        self.alias, self.client, self.feed = alias, alias.client, feed

    def _note(self, mark: str, version: str) -> dict[str, Any]:
        note = {"dataset": self.feed.dataset.name, "format": _FORMAT, "version": version, "mark": mark}
        return {"_meta": {"lakehouse": note}}

    def update(self) -> Indexed:
        self.alias.drop_strays()
        changes, live = None, self.alias.live()
        if len(live) == 1:
            with suppress(BrokenChain):
                changes = self._follow(*live.popitem())
        if changes is None:
            self._load()
        return Indexed(self.alias.place, self.feed.version, self.feed.count, changes is None, changes or 0)

    def _send(self, index: str, changes: Iterable[Change]) -> None:
        for batch in bulk.batches(changes):
            self.alias.lease.confirm()
            bulk.send(self.client, index, batch)

    def _count(self, index: str) -> int:
        for _ in self.client.attempts("has shards that are not ready"):
            is_refreshed = self.client.indices.refresh(index=index)["_shards"]["successful"] > 0
            reply = self.client.count(index=index)
            if is_refreshed and reply["_shards"]["successful"] >= reply["_shards"]["total"]:
                break
        return int(reply["count"])

    def _follow(self, index: str, note: dict[str, Any]) -> int:
        releases = self.feed.since(note.get("mark")) if note.get("format") == _FORMAT else None
        if releases is None:
            raise BrokenChain
        for release in releases:
            # A delta that was cut short is simply sent again, since its version is noted only afterwards.
            self._send(index, self.feed.delta(release))
            self.client.indices.put_mapping(index=index, body=self._note(self.feed.mark_of(release), release.version))
        if self._count(index) != self.feed.count:
            raise BrokenChain
        return sum(sum(release.changes.values()) for release in releases)

    def _load(self) -> None:
        index, definition = self.alias.new_index_name(), bulk.definition()
        definition["mappings"] |= self._note(self.feed.mark, self.feed.version)
        created = self.client.indices.create(index=index, body=definition, ignore=400)
        # It exists already if the first reply was lost.
        if "error" in created and "already_exists" not in (cause := reason(created["error"])):
            raise LakeError(f"{self.client.url} refused to create {index} ({cause}): mend that and run this again.")
        self._send(index, self.feed.everything())
        if (count := self._count(index)) != self.feed.count:
            raise Conflict(f"{self.client.url}/{index} kept {count:,} of {self.feed.count:,} entities: run this again.")
        self.alias.move(index)
