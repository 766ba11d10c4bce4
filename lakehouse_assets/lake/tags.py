"""Tags: small files of workflow state, under tags/.

A damaged tag reads as an absent one, and the work that it stood for is done again.
"""

import hashlib
import json
from dataclasses import fields
from typing import Any, TypeVar, cast
from uuid import uuid4

from lakehouse_assets.lake import layout, sealed
from lakehouse_assets.lake.storage import Storage

T = TypeVar("T")


def fingerprint(*inputs: Any) -> str:
    return hashlib.sha1(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()


class Tags:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def get(self, name: str) -> dict[str, Any]:
        return sealed.loads(self.storage.read(layout.tag(name)))

    def load(self, name: str, kind: type[T]) -> T:
        """As a dataclass whose fields all have defaults."""
        known = {field.name for field in fields(cast(Any, kind))}
        return kind(**{key: value for key, value in self.get(name).items() if key in known})

    def set(self, name: str, value: dict[str, Any]) -> None:
        # The order of keys counts, since a published file is compared with its tag byte for byte.
        if sealed.dumps(self.get(name)) != sealed.dumps(value):
            self.storage.write(layout.tag(name), sealed.dumps(value))

    def mark(self, name: str) -> None:
        """Say that something changed, to those who can't afford to look at all of it."""
        self.storage.write(layout.tag(f"changed/{name}"), sealed.dumps({"token": uuid4().hex}))

    def marker(self, name: str) -> str:
        return str(self.get(f"changed/{name}").get("token", ""))
