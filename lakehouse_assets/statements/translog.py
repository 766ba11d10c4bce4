"""The translog: a Delta table that says which statements exist, and since when."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import UTC, datetime
from uuid import uuid4

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from lakehouse_assets.errors import Conflict, Damaged, NotFound, StorageError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import Manifest, Recorded
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.statements import commits
from lakehouse_assets.statements.parts import Part, checksum_of

WITHHELD = "withheld"
"""The source still says this, but an edit keeps it out."""
SUPPRESSION = "suppression"
"""Not a statement: an edit that keeps this value, or with prop `id` this entity, out."""
LIFTED = "lifted"
"""A suppression that has ended."""
ORPHANED = "orphaned"
"""An editor's correction of an entity that no source has any more."""


def numbered(keys: Iterable[str]) -> list[tuple[int, str]]:
    """Those of the keys that are commits or checkpoints, each with its version, in order."""
    matches = (re.match(rf"{layout.DELTA_LOG}/(\d{{20}})\.(json$|checkpoint)", key) for key in keys)
    return sorted((int(match[1]), match.string) for match in matches if match)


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
                return commits.parts_of(self._table)
        except (StorageError, KeyError, TypeError, ValueError) as error:
            self._check(self.manifest.files)
            listed = [number for number, _ in numbered(self.storage.keys(layout.DELTA_LOG))]
            for number in range(listed[0], listed[-1] + 1) if listed else []:
                commits.added_by(self.storage, number)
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
        except (DeltaError, OSError) as error:
            cause = " ".join(str(error).split())
            if self.storage.is_remote:
                from lakehouse_assets.lake.storage.aws import redact

                cause = redact(cause)
            raise StorageError(f"The translog at {self._uri} can't be used: {cause}") from None

    @property
    def origins(self) -> list[str]:
        return sorted({part.origin for part in self.parts})

    @property
    def live(self) -> int:
        return sum(part.rows - part.deleted for part in self.parts)

    def fingerprint(self) -> str:
        return fingerprint([part.identity for part in self.parts])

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
        if self._table is None:
            self.storage.swap(layout.translog_commit(0), None, commits.commit(None, [], [], "create"))
            self.record_log(0)
        version = max(self.version, 0) + 1
        content = commits.commit(self._table or self._fresh(), added, removed, job)
        # No blind retry: what this commit adds was worked out against this very version.
        if not self.storage.swap(layout.translog_commit(version), None, content):
            raise Conflict(f"Another process wrote to {self.dataset.name} first: run this again.")
        if not self.storage.stat(layout.translog_commit(version - 1)):
            # The log was cut past this version while the writer was paused, so nobody will read it.
            raise Conflict(f"{self.dataset.name} was compacted during this write: run this again.")
        if (version + 1) % commits.CHECKPOINT_INTERVAL == 0:
            with self._errors():
                DeltaTable(self._uri, version, self.storage.delta_options()).create_checkpoint()
        self.manifest.files |= written
        self.record_log(version)
        prefixes = [*self.manifest.notes["prefixes"], uuid4().hex[:8]]
        checksum = checksum_of({*self.parts, *added}.difference(removed))
        self.manifest.notes |= {"version": version, "checksum": checksum, "prefixes": prefixes}
        # If a successor has saved it first, that one has recorded this commit.
        self.manifest.save()
        return version
