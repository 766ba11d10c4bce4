"""An index on OpenSearch or Elasticsearch. Readers use an alias, which moves only to a finished load."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from lakehouse_assets.errors import Conflict, InvalidInput, LakeError
from lakehouse_assets.exports.search import bulk
from lakehouse_assets.exports.search.client import Client, reason
from lakehouse_assets.exports.search.feed import BrokenChain, Change, Feed
from lakehouse_assets.exports.search.results import Indexed
from lakehouse_assets.lake.locks import Lease

# Raise this when the mappings or the documents change.
_FORMAT = 1


def _has_all_shards(reply: dict[str, Any]) -> bool:
    return bool(reply["_shards"]["successful"] >= reply["_shards"]["total"])


class Server:
    """The index itself records its version, so a server that lost its data is loaded again."""

    def __init__(self, client: Client, alias: str, feed: Feed, lease: Lease) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", alias):
            raise InvalidInput(
                f'{feed.dataset.label}: search.index: "{alias}" can\'t name an index: use a-z, 0-9, ".", "_" and "-".'
            )
        self.client, self.alias, self.feed, self.lease = client, alias, feed, lease
        self._place = f"{client.url}/{alias}"

    def _notes(self, pattern: str) -> dict[str, dict[str, Any]]:
        reply = self.client.call("GET", f"{pattern}/_mapping", allowed=[404])
        if reply.status == 404:
            return {}
        if not all(isinstance(index, dict) and "mappings" in index for index in reply.body.values()):
            raise LakeError(f"{self.client.url} did not answer as OpenSearch or Elasticsearch would: check the URL.")
        return {name: index["mappings"].get("_meta", {}).get("lakehouse", {}) for name, index in reply.body.items()}

    def _is_own(self, index: str) -> bool:
        return re.fullmatch(rf"{re.escape(self.alias)}--[0-9a-f]{{16}}", index) is not None

    def _note(self, mark: str, version: str) -> dict[str, Any]:
        note = {"dataset": self.feed.dataset.name, "format": _FORMAT, "version": version, "mark": mark}
        return {"_meta": {"lakehouse": note}}

    def live(self) -> dict[str, dict[str, Any]]:
        """The indexes behind the alias, each with its note."""
        found, dataset = self._notes(self.alias), self.feed.dataset
        if any(not self._is_own(index) or note.get("dataset") != dataset.name for index, note in found.items()):
            raise Conflict(
                f"{self._place} exists and is not the index of {dataset.name}, so it was left alone: "
                f"name another with `search: {{index: NAME}}` in {dataset.label}."
            )
        return found

    def update(self, live: dict[str, dict[str, Any]]) -> Indexed:
        changes = None
        if len(live) == 1:
            ((index, note),) = live.items()
            with suppress(BrokenChain):
                changes = self._follow(index, note)
        if changes is None:
            index = self._load(live)
        self._drop_all_but([index])
        return Indexed(self._place, self.feed.version, self.feed.count, changes is None, changes or 0)

    def _send(self, index: str, changes: Iterable[Change]) -> None:
        for batch in bulk.batches(changes):
            self.lease.confirm()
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

    def _load(self, live: Iterable[str]) -> str:
        self._drop_all_but(list(live))
        index, definition = f"{self.alias}--{uuid4().hex[:16]}", bulk.definition()
        definition["mappings"] |= self._note(self.feed.mark, self.feed.version)
        created = self.client.call("PUT", index, definition, allowed=[400])
        # It exists already if the first reply was lost.
        if created.status == 400 and "already_exists" not in (cause := reason(created.body.get("error"))):
            raise LakeError(f"{self.client.url} refused to create {index} ({cause}): mend that and run this again.")
        self._send(index, self.feed.everything())
        if (count := self._count(index)) != self.feed.count:
            raise Conflict(f"{self.client.url}/{index} kept {count:,} of {self.feed.count:,} entities: run this again.")
        self.lease.confirm()
        actions = [{"add": {"index": index, "alias": self.alias}}, *({"remove_index": {"index": old}} for old in live)]
        self.client.call("POST", "_aliases", {"actions": actions}, allowed=[404])
        if list(self._notes(self.alias)) != [index]:
            raise Conflict(f"{self._place} was changed by someone else during the load: run this again.")
        return index

    def _drop_all_but(self, kept: list[str]) -> None:
        """Loads that were cut short leave indexes behind."""
        for index in self._notes(f"{self.alias}--*"):
            if self._is_own(index) and index not in kept:
                self.lease.confirm()
                self.client.call("DELETE", index, allowed=[404])
