"""The index queue: a file for each task, which a worker claims for a while, and acknowledges when it is done."""

import json
import re
from dataclasses import dataclass, field
from uuid import uuid4

from lakehouse_assets import clock
from lakehouse_assets.errors import Damaged, InvalidInput
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.storage import Storage, to_json

_FOLDER = layout.queue("index")


@dataclass
class IndexTask:
    id: str
    version: str
    """The latest published version, which has all that the task tells of."""
    ids: list[str] = field(default_factory=list)
    reload: bool = False
    """Something was purged, so an index must be replaced as a whole."""


class Queue:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def put(self, **task: object) -> None:
        """A task with a `translog` version waits until that is published."""
        self.storage.write_json(f"{_FOLDER}/{clock.now():%Y%m%d%H%M%S%f}-{uuid4().hex[:8]}.json", task)

    def waiting(self) -> list[str]:
        return sorted(self.storage.keys(_FOLDER))

    def claim(self, seconds: float) -> IndexTask | None:
        """The oldest task that no worker has. The claim is kept in its file, and so runs by the store's clock."""
        releases, now = Releases(self.storage), self.storage.now()
        for entry in sorted(self.storage.entries(_FOLDER)) if releases.source else []:
            content = self.storage.read(entry.key)
            try:
                task = json.loads(content or b"{}")
                is_published = releases.source and task.get("translog", 0) <= releases.source.translogs[""]
            except (ValueError, AttributeError, TypeError):
                raise Damaged(self.storage.uri, {entry.key: "is no task (if you remove it, index all anew)"}) from None
            is_free = "seconds" not in task or (
                now > entry.modified + task["seconds"] and self.storage.stat(entry.key) == entry
            )
            claimed = to_json(task | {"claim": uuid4().hex, "seconds": seconds})
            if content and is_published and is_free and self.storage.swap(entry.key, content, claimed):
                version = releases.all[-1].version
                return IndexTask(entry.name.removesuffix(".json"), version, task.get("ids", []), "reload" in task)
        return None

    def acknowledge(self, id_: str) -> None:
        if not re.fullmatch(r"\d{20}-[0-9a-f]{8}", id_):
            raise InvalidInput(f"{id_[:80]!r} is not the id of a task: give the one that `lakehouse claim` showed.")
        key = f"{_FOLDER}/{id_}.json"
        # A plain delete could be undone by a claim that is under way.
        while not self.storage.swap(key, self.storage.read(key), None):
            pass

    def replace_all(self) -> None:
        """Tasks name entities, so a purge leaves just one, which names none."""
        earlier = self.waiting()
        self.put(reload=True)
        self.storage.delete(earlier)
