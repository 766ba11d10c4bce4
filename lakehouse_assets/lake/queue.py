"""Task queues: a file for each task, claimed with a lease and removed when done."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from lakehouse_assets import clock
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.storage import Storage


class Queue:
    def __init__(self, storage: Storage, name: str) -> None:
        self.storage, self.name = storage, name

    def put(self, payload: dict[str, Any]) -> None:
        key = f"{layout.queue(self.name)}/{clock.now():%Y%m%d%H%M%S%f}-{uuid4().hex[:8]}.json"
        self.storage.write_json(key, payload)

    def waiting(self) -> list[str]:
        return sorted(self.storage.keys(layout.queue(self.name)))

    @contextmanager
    def claim(self, key: str) -> Iterator[dict[str, Any] | None]:
        """Yield the task, or None if another worker has it. It is done when the block ends well."""
        lease = Lease(self.storage, layout.lock(f"{self.name}-{key.rpartition('/')[2]}"))
        if not lease.try_acquire():
            yield None
            return
        try:
            yield self.storage.read_json(key)
            lease.confirm()
            self.storage.delete([key])
        finally:
            lease.release()
