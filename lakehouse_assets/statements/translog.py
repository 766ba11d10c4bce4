"""The translog: a Delta table that says which statements exist, and since when."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from lakehouse_assets.errors import Conflict, NotFound, StorageError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.tags import fingerprint

if TYPE_CHECKING:
    from deltalake import DeltaTable, Schema

COLUMNS = {
    "source": "string",
    "id": "string",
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
COUNTED = ("deleted_at", "state", "canonical_id")

WITHHELD = "withheld"
"""The source still says this, but an edit keeps it out."""
SUPPRESSION = "suppression"
"""Not a statement: an edit that keeps this value, or with prop `id` this entity, out."""
LIFTED = "lifted"
"""A suppression that has ended."""

_SETTINGS = {"delta.enableExpiredLogCleanup": "false", "delta.checkpointInterval": "20"}


@dataclass(frozen=True)
class Part:
    """One file of the translog, sorted by entity id."""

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

    @property
    def key(self) -> str:
        return f"{layout.TRANSLOG}/{self.path}"

    def statistics(self) -> str:
        filled = (self.deleted, self.edited, self.merged)
        return json.dumps(
            {
                "numRecords": self.rows,
                "minValues": {"entity_id": self.first},
                "maxValues": {"entity_id": self.last},
                "nullCount": {"entity_id": 0}
                | {name: self.rows - count for name, count in zip(COUNTED, filled, strict=True)},
            }
        )


def _first_commit(schema: "Schema") -> bytes:
    """The empty table, made elsewhere: deltalake notes a table's absolute path, which a lake must not hold."""
    from deltalake import DeltaTable

    with Scratch() as scratch:
        DeltaTable.create(scratch.path, schema, partition_by=["origin"], configuration=_SETTINGS)
        actions = [json.loads(line) for line in next(scratch.path.glob("_delta_log/*.json")).read_bytes().splitlines()]
    for action in actions:
        action.get("commitInfo", {}).pop("operationParameters", None)
    return "\n".join(map(json.dumps, actions)).encode()


class Translog:
    """One version of a dataset's translog. Version -1 is the table that doesn't exist yet."""

    def __init__(self, dataset: DatasetFolder, version: int | None = None) -> None:
        from deltalake import DeltaTable

        self.dataset, self.storage = dataset, dataset.storage
        self._uri = self.storage.locate(layout.TRANSLOG)
        self._table: DeltaTable | None = None
        self.parts: list[Part] = []
        if version != -1 and next(self.storage.keys(f"{layout.TRANSLOG}/_delta_log"), None):
            if version is not None and not self.storage.stat(layout.translog_commit(version)):
                raise NotFound(f"That state of {dataset.name} is no longer kept: `compact` or `purge` removed it.")
            with self._errors():
                self._table = DeltaTable(self._uri, version, self.storage.delta_options())
                self.parts = self._read_parts(self._table)
        self.version = self._table.version() if self._table else -1

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from deltalake.exceptions import CommitFailedError, DeltaError

        try:
            yield
        except CommitFailedError:
            raise Conflict(f"Another process wrote to {self.dataset.name} first: run this again.") from None
        except (DeltaError, OSError) as error:
            cause = " ".join(str(error).split())
            if self.storage.is_remote:
                from lakehouse_assets.lake.s3 import redact

                cause = redact(cause)
            raise StorageError(f"The translog at {self._uri} can't be used: {cause}") from None

    @staticmethod
    def _read_parts(table: "DeltaTable") -> list[Part]:
        actions = table.get_add_actions(flatten=True)
        if not actions.num_rows:
            return []
        names = ["path", "partition.origin", "size_bytes", "num_records", "min.entity_id", "max.entity_id"]
        columns = [actions[name].to_pylist() for name in names + [f"null_count.{name}" for name in COUNTED]]
        parts = [
            Part(unquote(path), origin, size, rows, first, last, *(rows - count for count in nulls))
            for path, origin, size, rows, first, last, *nulls in zip(*columns, strict=True)
        ]
        return sorted(parts, key=lambda part: (part.first, part.path))

    @property
    def origins(self) -> list[str]:
        return sorted({part.origin for part in self.parts})

    @property
    def live(self) -> int:
        return sum(part.rows - part.deleted for part in self.parts)

    def fingerprint(self, *, without: str | None = None) -> str:
        return fingerprint([part.path for part in self.parts if part.origin != without])

    def history(self) -> Iterator[tuple[int, datetime]]:
        """Each version that is still kept with its time, the latest first."""
        with self._errors():
            for commit in self._table.history() if self._table else []:
                yield commit["version"], datetime.fromtimestamp(commit["timestamp"] / 1000, UTC).replace(tzinfo=None)

    def checkpoint(self) -> None:
        with self._errors():
            if self._table:
                self._table.create_checkpoint()
        for key in self.storage.keys(f"{layout.TRANSLOG}/_delta_log"):
            if "checkpoint" in key:
                self.storage.flush(key)

    def commit(self, added: Sequence[Part], removed: Sequence[Part], job: str) -> int:
        """Make the next version, or raise `Conflict` if someone else already has."""
        from deltalake import CommitProperties, DeltaTable, Field, Schema, Transaction
        from deltalake.transaction import AddAction, RemoveAction

        columns: dict[str, Any] = {"origin": "string", **COLUMNS}
        schema = Schema([Field(name, kind) for name, kind in columns.items()])
        now = int(time.time() * 1000)
        actions: list[AddAction | RemoveAction] = [
            AddAction(part.path, part.size, {"origin": part.origin}, now, True, part.statistics()) for part in added
        ]
        actions += [RemoveAction(part.path, True, now, part.size, {"origin": part.origin}) for part in removed]
        with self._errors():
            table = self._table
            if table is None:
                self.storage.swap(layout.translog_commit(0), None, _first_commit(schema))
                table = DeltaTable(self._uri, 0, self.storage.delta_options())
            version = table.version() + 1
            properties = CommitProperties(
                custom_metadata={"job": job},
                # No blind retry: what this commit adds was worked out against this very version.
                max_commit_retries=0,
                app_transactions=[Transaction(name, version) for name in {part.origin for part in [*added, *removed]}],
            )
            table.create_write_transaction(actions, "append", schema, ["origin"], commit_properties=properties)
            self.storage.flush(layout.translog_commit(version))
        if not self.storage.stat(layout.translog_commit(version - 1)):
            # The log was cut past this version while the writer was paused, so nobody will read it.
            raise Conflict(f"{self.dataset.name} was compacted during this write: run this again.")
        return version
