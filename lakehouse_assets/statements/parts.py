"""The files of the translog, and their columns."""

from collections.abc import Iterable
from dataclasses import dataclass

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.statements.deletion_vectors import Vector

COLUMNS = {
    "source": "string",
    "entity_id": "string",
    "canonical_id": "string",
    "file": "string",
    "row": "integer",
    "size": "integer",
    "first_seen": "timestamp",
    "last_seen": "timestamp",
    "deleted_at": "timestamp",
    "state": "string",
}
"""A statement's id is in its file alone. Here it would be nine tenths of the bytes, in every version."""
COUNTED = ("deleted_at", "state", "canonical_id")


@dataclass(frozen=True)
class Part:
    """One file of the translog, sorted by entity id. No count includes the rows that its `vector` takes out."""

    path: str
    origin: str
    size: int
    rows: int
    first: str
    last: str
    deleted: int
    edited: int
    merged: int
    """How many rows have a `deleted_at`, a `state` and a `canonical_id`."""
    vector: Vector | None = None

    @property
    def key(self) -> str:
        return f"{layout.TRANSLOG}/{self.path}"

    @property
    def keys(self) -> list[str]:
        return [self.key, self.vector.key] if self.vector else [self.key]

    @property
    def identity(self) -> str:
        """Changes with its rows."""
        return f"{self.path} {self.vector.file}" if self.vector else self.path

    @property
    def stored_rows(self) -> int:
        return self.rows + (self.vector.rows if self.vector else 0)


def checksum_of(parts: Iterable[Part]) -> str:
    return fingerprint(sorted([value for value in vars(part).values() if value is not None] for part in parts))
