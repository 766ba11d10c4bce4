"""An index on OpenSearch or Elasticsearch. Readers use an alias, which moves only to a finished load."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from opensearchpy import SerializationError

from lakehouse_assets.errors import Conflict, InvalidInput, LakeError
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import Release
from lakehouse_assets.search import bulk
from lakehouse_assets.search.client import Client, reason
from lakehouse_assets.search.feed import BrokenChain, Feed, Update
from lakehouse_assets.search.results import Indexed

# Raise this when the mappings or the documents change.
_FORMAT = 1


class Alias:
    """A dataset's alias and its indexes. Each records its version, so a server that lost its data is loaded again."""

    def __init__(self, client: Client, name: str, dataset: DatasetFolder, lease: Lease) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", name):
            raise InvalidInput(
                f'{dataset.label}: search.index: "{name}" can\'t name an index: use a-z, 0-9, ".", "_" and "-".'
            )
        self.client, self.name, self.dataset, self.lease = client, name, dataset, lease
        self.place = f"{client.url}/{name}"

    def _note(self, mark: str, version: str) -> dict[str, Any]:
        note = {"dataset": self.dataset.name, "format": _FORMAT, "version": version, "mark": mark}
        return {"_meta": {"lakehouse": note}}

    def _notes(self, pattern: str) -> dict[str, dict[str, Any]]:
        reply = self.client.indices.get_mapping(index=pattern, ignore_unavailable=True)
        if not isinstance(reply, dict) or not all(isinstance(it, dict) and "mappings" in it for it in reply.values()):
            raise SerializationError
        return {name: index["mappings"].get("_meta", {}).get("lakehouse", {}) for name, index in reply.items()}

    def _is_own(self, index: str) -> bool:
        return re.fullmatch(rf"{re.escape(self.name)}--[0-9a-f]{{16}}", index) is not None

    def live(self) -> dict[str, dict[str, Any]]:
        """The indexes behind the alias, each with its note."""
        found, dataset = self._notes(self.name), self.dataset
        if any(not self._is_own(index) or note.get("dataset") != dataset.name for index, note in found.items()):
            raise Conflict(
                f"{self.place} exists and is not the index of {dataset.name}, so it was left alone: "
                f"name another with `search: {{index: NAME}}` in {dataset.label}."
            )
        return found

    def update(self, feed: Feed) -> Indexed:
        # Loads that were cut short leave indexes behind.
        self._drop_all_but(self.live())
        if len(live := self.live()) == 1:
            with suppress(BrokenChain):
                return feed.indexed(self.place, self._follow(feed, *live.popitem()))
        self._move(self._load(feed))
        return feed.indexed(self.place, None)

    def _send(self, index: str, changes: Iterable[Update]) -> None:
        for batch in bulk.batches(changes):
            self.lease.confirm()
            bulk.send(self.client, index, batch)

    def _count(self, index: str) -> int:
        for _ in self.client.attempts("has shards that are not ready"):
            is_refreshed = self.client.indices.refresh(index=index)["_shards"]["successful"] > 0
            reply = self.client.count(index=index)
            if is_refreshed and reply["_shards"]["successful"] >= reply["_shards"]["total"]:
                break
        return int(reply["count"])

    def _follow(self, feed: Feed, index: str, note: dict[str, Any]) -> list[Release]:
        releases = feed.since(note.get("mark") if note.get("format") == _FORMAT else None)
        for release in releases:
            # A delta that was cut short is simply sent again, since its version is noted only afterwards.
            self._send(index, feed.delta(release))
            self.client.indices.put_mapping(index=index, body=self._note(feed.mark_of(release), release.version))
        if self._count(index) != feed.count:
            raise BrokenChain
        return releases

    def _load(self, feed: Feed) -> str:
        """Fill a new index, and give its name."""
        index, definition = f"{self.name}--{uuid4().hex[:16]}", bulk.definition()
        definition["mappings"] |= self._note(feed.mark, feed.version)
        created = self.client.indices.create(index=index, body=definition, ignore=400)
        # It exists already if the first reply was lost.
        if "error" in created and "already_exists" not in (cause := reason(created["error"])):
            raise LakeError(f"{self.client.url} refused to create {index} ({cause}): mend that and run this again.")
        self._send(index, feed.everything())
        if (count := self._count(index)) != feed.count:
            raise Conflict(f"{self.client.url}/{index} kept {count:,} of {feed.count:,} entities: run this again.")
        return index

    def _move(self, index: str) -> None:
        """Point to the index and drop those before it, in one step."""
        drops = [{"remove_index": {"index": old}} for old in self.live()]
        self.lease.confirm()
        # A 404 can be the answer to a second try, after the reply to the first was lost.
        actions = [{"add": {"index": index, "alias": self.name}}, *drops]
        self.client.indices.update_aliases(body={"actions": actions}, ignore=404)
        if list(self.live()) != [index]:
            raise Conflict(f"{self.place} was changed by someone else during the load: run this again.")

    def drop(self) -> None:
        self.live()  # refuses an alias that is not ours
        self._drop_all_but([])

    def _drop_all_but(self, kept: Collection[str]) -> None:
        for index in self._notes(f"{self.name}--*"):
            if self._is_own(index) and index not in kept:
                self.lease.confirm()
                self.client.indices.delete(index=index, ignore=404)
