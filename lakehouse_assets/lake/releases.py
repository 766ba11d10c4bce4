"""The published versions of a dataset, oldest first, in one file."""

import json
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from string import ascii_lowercase

from lakehouse_assets import clock
from lakehouse_assets.errors import Conflict
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.storage import Storage, to_json

_STAMP = "%Y%m%d%H%M%S"


@dataclass
class Release:
    version: str
    checksum: str
    """Of the uncompressed entities, by which an unchanged dataset keeps its version."""
    translogs: dict[str, int]
    """The translog version of the dataset, and of each child if it is a collection."""
    judgements: str
    """The name of the last judgement file."""
    changes: dict[str, int] = field(default_factory=dict)
    has_delta: bool = True

    @property
    def time(self) -> datetime:
        return datetime.strptime(self.version[:14], _STAMP)


class Releases:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._content = storage.read(layout.RELEASES)
        self.all = [Release(**item) for item in json.loads(self._content or b"[]")]

    @property
    def latest(self) -> Release | None:
        return self.all[-1] if self.all else None

    def next_version(self) -> str:
        """YYYYMMDDHHMMSS-abc, above every earlier one even if the clock went back."""
        moment, number = clock.now().replace(microsecond=0), 0
        if self.latest and self.latest.time >= moment:
            letters = reversed(self.latest.version[-3:])
            number = sum(ascii_lowercase.index(letter) * 26**power for power, letter in enumerate(letters)) + 1
            moment = self.latest.time + timedelta(seconds=number // 26**3)
        return f"{moment:{_STAMP}}-" + "".join(ascii_lowercase[number // 26**power % 26] for power in (2, 1, 0))

    def save(self) -> None:
        content = to_json([asdict(release) for release in self.all])
        if not self.storage.swap(layout.RELEASES, self._content, content):
            raise Conflict(f"Another process published {self.storage.uri} first: run this again.")
        self._content = content
