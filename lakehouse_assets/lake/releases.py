"""The published versions of a dataset, oldest first, in one file."""

import json
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from string import ascii_lowercase
from typing import Any, Literal

from lakehouse_assets import clock
from lakehouse_assets.errors import Conflict, Damaged
from lakehouse_assets.lake import layout, manifest, sealed
from lakehouse_assets.lake.storage import Storage, to_json
from lakehouse_assets.lake.tags import Tags

REPORT_TAG, PUBLISHED_TAG = "exports/report", "exports/entities"
_STAMP = "%Y%m%d%H%M%S"


@dataclass
class Source:
    """A state of all that exports are made from."""

    translogs: dict[str, int]
    judgements: str
    checksums: dict[str, Any] = field(default_factory=dict)
    """Of the files of each translog, and of each store of judgements. Format 1 recorded none."""

    def checksum(self, name: str = "") -> str | None:
        """Of the dataset's own translog, or of a child's."""
        found: str | None = self.checksums.get("translogs", {}).get(name)
        return found


@dataclass
class Release:
    version: str
    checksum: str
    """Of the entities as they were last built, by which an unchanged dataset keeps its version."""
    translogs: dict[str, int]
    """The translog version of the dataset, and of each child if it is a collection, when it was first built."""
    judgements: str
    """The name of the last judgement file."""
    changes: dict[str, int] = field(default_factory=dict)
    has_delta: bool = True
    source: Source | None = None
    """What it was last built from: a compaction gives the same entities from a later translog."""
    voided_by: Literal["purge", "repair"] | None = None
    """What has since made that state unreadable on purpose."""
    waived: dict[str, float] = field(default_factory=dict)
    """The measures that a purge took below their minimums, with what it left of each."""
    is_private: bool = False
    """Whether the dataset was kept out of the catalog when this was last built."""
    has_documents: bool = False

    @property
    def time(self) -> datetime:
        return datetime.strptime(self.version[:14], _STAMP)


def _parse(content: bytes) -> list[Release]:
    items = json.loads(content)
    # Format 1 has no seal, and no `source`.
    if (seal := items[-1].pop("seal", None)) != (sealed.seal_of(items) if seal or "source" in items[-1] else None):
        raise ValueError
    return [Release(**item | {"source": item.get("source") and Source(**item["source"])}) for item in items]


class Releases:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._content = storage.read(layout.RELEASES)
        if self._content is None and Tags(storage).get(REPORT_TAG):
            # The first release may have been recorded between these two reads.
            self._content = storage.read(layout.RELEASES)
            if self._content is None:
                raise Damaged(storage.uri, {layout.RELEASES: manifest.MISSING})
        try:
            self.all = [] if self._content is None else _parse(self._content)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Damaged(storage.uri, {layout.RELEASES: manifest.CHANGED}) from None

    @property
    def latest(self) -> Release | None:
        return self.all[-1] if self.all else None

    @property
    def source(self) -> Source | None:
        """The dataset as it was last released, unless it never was or that state is void."""
        latest = self.latest
        if latest is None or latest.voided_by:
            return None
        if latest.source:
            return latest.source
        report = Tags(self.storage).get(REPORT_TAG)
        if report.get("built", [None])[-1] == latest.version and "source" in report:
            return Source(report["source"]["translogs"], report["source"]["judgements"])
        return Source(latest.translogs, latest.judgements)

    def next_version(self) -> str:
        """YYYYMMDDHHMMSS-abc, above every earlier one even if the clock went back."""
        moment, number = clock.now().replace(microsecond=0), 0
        if self.latest and self.latest.time >= moment:
            letters = reversed(self.latest.version[-3:])
            number = sum(ascii_lowercase.index(letter) * 26**power for power, letter in enumerate(letters)) + 1
            moment = self.latest.time + timedelta(seconds=number // 26**3)
        return f"{moment:{_STAMP}}-" + "".join(ascii_lowercase[number // 26**power % 26] for power in (2, 1, 0))

    def save(self) -> None:
        items = [asdict(release) for release in self.all]
        content = to_json([*items[:-1], items[-1] | {"seal": sealed.seal_of(items)}])
        if content != self._content and not self.storage.swap(layout.RELEASES, self._content, content):
            raise Conflict(f"Another process published {self.storage.uri} first: run this again.")
        self._content = content
