"""An index on OpenSearch or Elasticsearch. Readers use an alias, which moves only to a finished load."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from lakehouse_assets.errors import Conflict, LakeError
from lakehouse_assets.exports.search import bulk
from lakehouse_assets.exports.search.alias import Alias
from lakehouse_assets.exports.search.client import reason
from lakehouse_assets.exports.search.feed import BrokenChain, Change, Feed
from lakehouse_assets.exports.search.results import Indexed

# Raise this when the mappings or the documents change.
_FORMAT = 1


def _has_all_shards(reply: dict[str, Any]) -> bool:
    return bool(reply["_shards"]["successful"] >= reply["_shards"]["total"])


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
        self.client.call("POST", f"{index}/_refresh", is_ready=lambda reply: reply["_shards"]["successful"] > 0)
        return int(self.client.call("GET", f"{index}/_count", is_ready=_has_all_shards).body["count"])

    def _follow(self, index: str, note: dict[str, Any]) -> int:
        releases = self.feed.since(note.get("mark")) if note.get("format") == _FORMAT else None
        if releases is None:
            raise BrokenChain
        for release in releases:
            # A delta that was cut short is simply sent again, since its version is noted only afterwards.
            self._send(index, self.feed.delta(release))
            self.client.call("PUT", f"{index}/_mapping", self._note(self.feed.mark_of(release), release.version))
        if self._count(index) != self.feed.count:
            raise BrokenChain
        return sum(sum(release.changes.values()) for release in releases)

    def _load(self) -> None:
        index, definition = self.alias.new_index_name(), bulk.definition()
        definition["mappings"] |= self._note(self.feed.mark, self.feed.version)
        created = self.client.call("PUT", index, definition, allowed=[400])
        # It exists already if the first reply was lost.
        if created.status == 400 and "already_exists" not in (cause := reason(created.body.get("error"))):
            raise LakeError(f"{self.client.url} refused to create {index} ({cause}): mend that and run this again.")
        self._send(index, self.feed.everything())
        if (count := self._count(index)) != self.feed.count:
            raise Conflict(f"{self.client.url}/{index} kept {count:,} of {self.feed.count:,} entities: run this again.")
        self.alias.move(index)
