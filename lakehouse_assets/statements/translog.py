"""The translog: a Delta table that says which statements exist, and since when."""

import json
import re
import time
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from deltalake import CommitProperties, DeltaTable, Field, Schema, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from lakehouse_assets.errors import Conflict, Damaged, NotFound, StorageError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import CHANGED, MISSING, Manifest, Recorded
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint

COLUMNS: dict[str, Any] = {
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
ORPHANED = "orphaned"
"""An editor's correction of an entity that no source has any more."""

_SETTINGS = {"delta.enableExpiredLogCleanup": "false", "delta.checkpointInterval": "20"}
_SCHEMA = Schema([Field(name, kind) for name, kind in {"origin": "string", **COLUMNS}.items()])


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


def _first_commit() -> bytes:
    """The empty table, made elsewhere: deltalake notes a table's absolute path, which a lake must not hold."""
    with Scratch() as scratch:
        DeltaTable.create(scratch.path, _SCHEMA, partition_by=["origin"], configuration=_SETTINGS)
        actions = [json.loads(line) for line in next(scratch.path.glob("_delta_log/*.json")).read_bytes().splitlines()]
    for action in actions:
        action.get("commitInfo", {}).pop("operationParameters", None)
    return "\n".join(map(json.dumps, actions)).encode()


def _actions(added: Sequence[Part], removed: Sequence[Part]) -> list[Any]:
    now = int(time.time() * 1000)
    return [
        *(AddAction(part.path, part.size, {"origin": part.origin}, now, True, part.statistics()) for part in added),
        *(RemoveAction(part.path, True, now, part.size, {"origin": part.origin}) for part in removed),
    ]


def new_start(parts: Sequence[Part]) -> tuple[bytes, bytes]:
    """A commit and its checkpoint that hold just these parts. Neither says which version it is."""
    with Scratch() as scratch:
        (log := scratch.path / "_delta_log").mkdir()
        (log / f"{0:020}.json").write_bytes(_first_commit())
        if parts:
            DeltaTable(scratch.path).create_write_transaction(_actions(parts, []), "append", _SCHEMA, ["origin"])
        DeltaTable(scratch.path).create_checkpoint()
        return max(log.glob("*.json")).read_bytes(), max(log.glob("*.checkpoint.parquet")).read_bytes()


def checksum_of(parts: Iterable[Part]) -> str:
    return fingerprint(sorted(tuple(vars(part).values()) for part in parts))


def numbered(keys: Iterable[str]) -> list[tuple[int, str]]:
    """Those of the keys that are commits or checkpoints, each with its version, in order."""
    matches = (re.match(rf"{layout.DELTA_LOG}/(\d{{20}})\.(json$|checkpoint)", key) for key in keys)
    return sorted((int(match[1]), match.string) for match in matches if match)


def added_by(storage: Storage, version: int) -> list[str]:
    """The parts that a commit added."""
    key = layout.translog_commit(version)
    content = storage.read(key)
    try:
        actions = [json.loads(line) for line in (content or b"").splitlines()]
        if any(action.keys() & {"add", "remove", "metaData"} for action in actions):
            return [f"{layout.TRANSLOG}/{unquote(action['add']['path'])}" for action in actions if "add" in action]
    except (ValueError, KeyError, AttributeError, TypeError):
        pass
    raise Damaged(storage.uri, {key: MISSING if content is None else CHANGED})


def log_faults(manifest: Manifest, keys: Iterable[str], *, thorough: bool) -> dict[str, str]:
    """What is wrong with those of these recorded files that lie in the log."""
    keys = [key for key in keys if key.startswith(layout.DELTA_LOG)]
    listed = {entry.key: entry for entry in manifest.storage.entries(layout.DELTA_LOG)} if keys else {}
    return manifest.faults({key: listed.get(key) for key in keys}, thorough=thorough)


class Translog:
    """One version of a dataset's translog, checked against its manifest. Version -1 is the table that doesn't exist."""

    def __init__(self, dataset: DatasetFolder, version: int | None = None) -> None:
        self.dataset, self.storage = dataset, dataset.storage
        self._uri = self.storage.locate(layout.TRANSLOG)
        self._table: DeltaTable | None = None
        self._options: dict[str, str] = {}
        self.parts: list[Part] = []
        # Read before the log, so that it is never the newer of the two.
        self.manifest = Manifest(self.storage, "statements")
        head = self.manifest.notes.get("version", -1)
        if version not in (None, -1):
            key = layout.translog_commit(version)
            if key not in self.manifest.files and not (version > head and self.storage.stat(key)):
                raise NotFound(
                    f"That state of {dataset.name} is no longer kept: `compact`, `purge` or `repair` removed it."
                )
        if version != -1 and (version is not None or next(self.storage.keys(layout.DELTA_LOG), None)):
            self.parts = self._open(version)
        self.version: int = self._table.version() if self._table else -1
        self.checksum = checksum_of(self.parts)
        if self.version == head and self.checksum == self.manifest.notes.get("checksum", self.checksum):
            return
        if version is None and self.version <= head:
            self._check(self.manifest.files)
            raise Damaged(self.storage.uri, {layout.DELTA_LOG: f"does not give version {head} as it was committed"})
        log = [(number, key) for number, key in numbered(self.manifest.files) if number <= self.version]
        start = max((number for number, key in log if "checkpoint" in key), default=0)
        self._check([key for number, key in log if number >= start])

    def _open(self, version: int | None) -> list[Part]:
        self._options = self.storage.delta_options()
        try:
            with self._errors():
                self._table = DeltaTable(self._uri, version, self._options)
                return self.read_parts(self._table)
        except (StorageError, KeyError, TypeError, ValueError) as error:
            self._check(self.manifest.files)
            listed = [number for number, _ in numbered(self.storage.keys(layout.DELTA_LOG))]
            for number in range(listed[0], listed[-1] + 1) if listed else []:
                added_by(self.storage, number)
            if isinstance(error, StorageError):
                raise
            raise Damaged(self.storage.uri, {layout.DELTA_LOG: "names its files without their statistics"}) from None

    def _check(self, keys: Iterable[str]) -> None:
        if faults := log_faults(self.manifest, keys, thorough=True):
            raise Damaged(self.storage.uri, faults)

    def _fresh(self) -> DeltaTable:
        """The table under keys that are valid now: those that it was opened with may have expired."""
        if self._table is None or self._options != self.storage.delta_options():
            self._open(max(self.version, 0))
        assert self._table is not None
        return self._table

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except CommitFailedError:
            raise Conflict(f"Another process wrote to {self.dataset.name} first: run this again.") from None
        except (DeltaError, OSError) as error:
            cause = " ".join(str(error).split())
            if self.storage.is_remote:
                from lakehouse_assets.lake.storage.aws import redact

                cause = redact(cause)
            raise StorageError(f"The translog at {self._uri} can't be used: {cause}") from None

    @staticmethod
    def read_parts(table: DeltaTable) -> list[Part]:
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

    def fingerprint(self) -> str:
        return fingerprint([part.path for part in self.parts])

    def only(self, origins: Container[str]) -> "Translog":
        """The same, as far as these origins wrote it."""
        narrowed = copy(self)
        narrowed.parts = [part for part in self.parts if part.origin in origins]
        return narrowed

    def history(self) -> Iterator[tuple[int, datetime]]:
        """Each version that is still kept with its time, the latest first."""
        with self._errors():
            for commit in self._fresh().history() if self._table else []:
                yield commit["version"], datetime.fromtimestamp(commit["timestamp"] / 1000, UTC).replace(tzinfo=None)

    def record_log(self, version: int) -> None:
        """Add the log's files for one version to the manifest."""
        self.manifest.record(layout.translog_commit(version))
        if self.storage.stat(checkpoint := layout.translog_checkpoint(version)):
            for key in filter(self.storage.stat, (checkpoint, layout.LAST_CHECKPOINT)):
                self.storage.flush(key)
                self.manifest.record(key)

    def checkpoint(self, manifest: Manifest) -> None:
        """Make this version readable without the commits before it."""
        # Readers find the latest checkpoint without this hint, which may name one that is about to go.
        manifest.forget([layout.LAST_CHECKPOINT])
        manifest.save()
        if (key := layout.translog_checkpoint(self.version)) not in manifest.files:
            with self._errors():
                self._fresh().create_checkpoint()
            self.storage.flush(key)
            manifest.record(key)
            manifest.save()
        self.storage.delete([layout.LAST_CHECKPOINT])

    def commit(self, added: Sequence[Part], removed: Sequence[Part], job: str, written: Mapping[str, Recorded]) -> int:
        """Make the next version, or raise `Conflict` if someone else already has. `written` has its new files."""
        actions = _actions(added, removed)
        with self._errors():
            if self._table is None:
                self.storage.swap(layout.translog_commit(0), None, _first_commit())
                self.record_log(0)
            table = self._fresh()
            version = table.version() + 1
            properties = CommitProperties(
                custom_metadata={"job": job},
                # No blind retry: what this commit adds was worked out against this very version.
                max_commit_retries=0,
                app_transactions=[Transaction(name, version) for name in {part.origin for part in [*added, *removed]}],
            )
            table.create_write_transaction(actions, "append", _SCHEMA, ["origin"], commit_properties=properties)
            self.storage.flush(layout.translog_commit(version))
        if not self.storage.stat(layout.translog_commit(version - 1)):
            # The log was cut past this version while the writer was paused, so nobody will read it.
            raise Conflict(f"{self.dataset.name} was compacted during this write: run this again.")
        self.manifest.files |= written
        self.record_log(version)
        prefixes = [*self.manifest.notes["prefixes"], uuid4().hex[:8]]
        checksum = checksum_of({*self.parts, *added}.difference(removed))
        self.manifest.notes |= {"version": version, "checksum": checksum, "prefixes": prefixes}
        # If a successor has saved it first, that one has recorded this commit.
        self.manifest.save()
        return version
