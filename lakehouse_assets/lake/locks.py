"""Leases: locks that pass to someone else when their owner dies or stops answering."""

import json
import os
import threading
import time
from contextlib import suppress
from typing import Self
from uuid import uuid4

from lakehouse_assets import clock
from lakehouse_assets.errors import Conflict, LakeError
from lakehouse_assets.lake import process
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.progress import log


def lease_seconds() -> float:
    return float(os.environ.get("LAKEHOUSE_LEASE_SECONDS", "60"))


class Lease:
    """A lock file with an owner and a heartbeat. As a context, it waits its turn."""

    def __init__(self, storage: Storage, key: str) -> None:
        self.storage, self.key = storage, key
        self._token = uuid4().hex
        self._written: bytes | None = None
        self._guard = threading.Lock()
        self._released = threading.Event()

    def _write(self, over: bytes | None) -> bool:
        record = {"owner": process.identity(), "token": self._token, "heartbeat": clock.now().isoformat()}
        content = json.dumps(record).encode()
        taken = self.storage.swap(self.key, over, content)
        # A renewal whose answer was lost in an outage may have been stored all the same.
        if not taken and over is not None and self._token.encode() in (found := self.storage.read(self.key) or b""):
            taken = self.storage.swap(self.key, found, content)
        self._written = content if taken else None
        return taken

    def _is_abandoned(self, content: bytes) -> bool:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            record = json.loads(content)
            if process.is_dead(record["owner"]) or record["token"] in _unreleased:
                return True
        entry = self.storage.stat(self.key)
        return entry is None or self.storage.now() - entry.modified > lease_seconds()

    def is_held(self) -> bool | None:
        """Whether a live owner has it, or None if there is no such lease."""
        current = self.storage.read(self.key)
        return None if current is None else not self._is_abandoned(current)

    def try_acquire(self) -> bool:
        current = self.storage.read(self.key)
        if (current is not None and not self._is_abandoned(current)) or not self._write(current):
            return False
        threading.Thread(target=self._beat, daemon=True).start()
        return True

    def _beat(self) -> None:
        while not self._released.wait(lease_seconds() / 4):
            # An outage may pass before the lease runs out; `confirm` has the last word.
            with suppress(LakeError, OSError):
                self.confirm()

    def confirm(self) -> None:
        """Renew the lease, or raise if it went to someone else. Call this before a final write."""
        with self._guard:
            if self._written is None or not self._write(self._written):
                raise Conflict(
                    f"{self.storage.locate(self.key)} was taken over while this process was paused, "
                    "so it stopped short of overwriting anything: run it again."
                )

    def release(self) -> None:
        self._released.set()
        with self._guard:
            written, self._written = self._written, None
            with suppress(LakeError, OSError):
                if written is None or self.storage.swap(self.key, written, None):
                    return
            _unreleased.add(self._token)

    def __enter__(self) -> Self:
        waits = 0
        while not self.try_acquire():
            waits += 1
            if waits == 20:
                log.warning("Waiting for another process that holds %s.", self.storage.locate(self.key))
            time.sleep(min(0.02 * waits, 0.5))
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


# Leases that this process gave up while the store was down, and need not wait for.
_unreleased: set[str] = set()
