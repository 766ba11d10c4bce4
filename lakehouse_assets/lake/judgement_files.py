"""The files in which judgements are kept: a dataset's own, and those that the lake shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from uuid import uuid4

from lakehouse_assets import clock
from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake import layout, manifest
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.manifest import Manifest, Recorded
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint

STAMP = "%Y%m%dT%H%M%S%f"


@dataclass(frozen=True)
class JudgementFile:
    storage: Storage
    key: str
    size: int
    expected: Recorded | None

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def recorded(self) -> datetime:
        return datetime.strptime(self.name.partition(".")[0], STAMP)

    def read(self) -> bytes:
        content = self.storage.read(self.key)
        fault = manifest.MISSING if content is None else self.expected and self.expected.fault(content, len(content))
        if fault or content is None:
            raise Damaged(self.storage.uri, {self.key: str(fault)})
        return content


class JudgementStore:
    """One folder of judgements, as it is now. What changes it must hold its `lock`."""

    def __init__(self, storage: Storage, is_shared: bool) -> None:
        self.storage, self.label = storage, "shared_judgements" if is_shared else "judgements"

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest(self.storage, "judgements")

    def lock(self) -> Lease:
        return Lease(self.storage, layout.lock("judgements"))

    def _listed(self) -> list[JudgementFile]:
        expected = self.manifest.files
        entries = (entry for entry in self.storage.entries(layout.JUDGEMENTS) if entry.key.endswith(".ijson"))
        return [
            JudgementFile(self.storage, entry.key, entry.size, expected.get(entry.key)) for entry in sorted(entries)
        ]

    def files(self) -> list[JudgementFile]:
        found = self._listed()
        sizes = {file.key: file.size for file in found}
        odd = [key for key, expected in self.manifest.files.items() if sizes.get(key) != expected.size]
        if faults := self.manifest.faults({key: self.storage.stat(key) for key in odd}):
            raise Damaged(self.storage.uri, faults)
        return found

    def write(self, key: str, content: bytes) -> None:
        self.storage.write(key, content)
        self.manifest.record(key, manifest.checksum_of(content))
        self.manifest.save()

    def rewrite(self, contents: dict[str, bytes]) -> None:
        """Change files in place, which only erasing and repairing do. Earlier releases no longer vouch for them."""
        self.manifest.forget(contents)
        self.manifest.notes["rewrite"] = uuid4().hex
        self.manifest.save()
        for key, content in contents.items():
            self.storage.write(key, content)
            self.manifest.record(key, manifest.checksum_of(content))
        self.manifest.save()

    def checksums(self, files: Sequence[JudgementFile]) -> dict[str, Any]:
        """What a release keeps, to tell later whether those of the files that lie here are the same."""
        own = [file for file in files if file.storage is self.storage]
        sums = [
            (file.name, file.expected.checksum if file.expected else manifest.checksum_of(file.read())) for file in own
        ]
        rewrite = self.manifest.notes.get("rewrite")
        return {
            "last": own[-1].name if own else "",
            "count": len(own),
            "rewrite": rewrite,
            "checksum": fingerprint(sums),
        }

    def faults_since(self, kept: dict[str, Any]) -> dict[str, str]:
        """What is wrong by the `checksums` of a release, which outlast the loss of the manifest."""
        if not kept["last"]:
            return {}
        now = self.checksums([file for file in self._listed() if file.name <= kept["last"]])
        if now["last"] != kept["last"]:
            return {f"{layout.JUDGEMENTS}/{kept['last']}": manifest.MISSING}
        # Files that were copied in from another lake are no loss.
        if now["rewrite"] == kept["rewrite"] and now["count"] <= kept["count"] and now["checksum"] != kept["checksum"]:
            return {layout.JUDGEMENTS: f"no longer has the files up to {kept['last']} as they were released"}
        return {}


def stores(dataset: DatasetFolder) -> list[JudgementStore]:
    """Where judgements are read from. New ones go to the last."""
    shared = [JudgementStore(dataset.lake.storage, True)] if dataset.lake.config().shared_judgements else []
    return [JudgementStore(dataset.storage, False), *shared]


def of(dataset: DatasetFolder) -> list[JudgementFile]:
    """In the order in which they were recorded."""
    return sorted((file for store in stores(dataset) for file in store.files()), key=lambda file: file.name)


def next_key(files: Sequence[JudgementFile]) -> str:
    """It sorts after these, whatever the clock says."""
    moment = max([clock.now(), *(file.recorded + timedelta(microseconds=1) for file in files[-1:])])
    return f"{layout.JUDGEMENTS}/{moment:{STAMP}}.ijson"


def fingerprint_of(files: Sequence[JudgementFile]) -> str:
    return fingerprint([(file.name, str(file.size)) for file in files])
