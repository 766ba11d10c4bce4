"""A dataset's alias on a search server, and the indexes that were made for it."""

import re
from collections.abc import Collection
from typing import Any
from uuid import uuid4

from opensearchpy import SerializationError

from lakehouse_assets.errors import Conflict, InvalidInput
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.search.client import Client


class Alias:
    def __init__(self, client: Client, name: str, dataset: DatasetFolder, lease: Lease) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", name):
            raise InvalidInput(
                f'{dataset.label}: search.index: "{name}" can\'t name an index: use a-z, 0-9, ".", "_" and "-".'
            )
        self.client, self.name, self.dataset, self.lease = client, name, dataset, lease
        self.place = f"{client.url}/{name}"

    def _notes(self, pattern: str) -> dict[str, dict[str, Any]]:
        reply = self.client.indices.get_mapping(index=pattern, ignore_unavailable=True)
        if not isinstance(reply, dict) or not all(isinstance(it, dict) and "mappings" in it for it in reply.values()):
            raise SerializationError
        return {name: index["mappings"].get("_meta", {}).get("lakehouse", {}) for name, index in reply.items()}

    def new_index_name(self) -> str:
        return f"{self.name}--{uuid4().hex[:16]}"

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

    def move(self, index: str) -> None:
        """Point to the index and drop those before it, in one step."""
        drops = [{"remove_index": {"index": old}} for old in self.live()]
        self.lease.confirm()
        # A 404 can be the answer to a second try, after the reply to the first was lost.
        actions = [{"add": {"index": index, "alias": self.name}}, *drops]
        self.client.indices.update_aliases(body={"actions": actions}, ignore=404)
        if list(self.live()) != [index]:
            raise Conflict(f"{self.place} was changed by someone else during the load: run this again.")

    def drop_strays(self) -> None:
        """Loads that were cut short leave indexes behind."""
        self._drop_all_but(self.live())

    def drop(self) -> None:
        self.live()  # refuses an alias that is not ours
        self._drop_all_but([])

    def _drop_all_but(self, kept: Collection[str]) -> None:
        for index in self._notes(f"{self.name}--*"):
            if self._is_own(index) and index not in kept:
                self.lease.confirm()
                self.client.indices.delete(index=index, ignore=404)
