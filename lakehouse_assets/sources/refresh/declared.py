"""A source as the project file declares it."""

import re
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator
from pydantic_core import PydanticCustomError

_KINDS = ("url", "path", "database", "python")
_CRON = r"@(hourly|daily|weekly|monthly|yearly|annually|midnight)|([\w*/,#?-]+ +){4}[\w*/,#?-]+"


class Source(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    url: str | None = None
    path: str | None = None
    database: str | None = None
    python: str | None = None
    mapping: str | None = None
    records: str | None = None
    member: str | None = None
    headers: dict[str, str] = {}
    timeout: float = Field(default=60, gt=0, le=86_400)
    retries: int = Field(default=3, ge=0, le=20)
    schedule: str | None = None
    _folder: Path = PrivateAttr(default_factory=Path)

    @property
    def folder(self) -> Path:
        """What its paths are relative to."""
        return self._folder

    def within(self, folder: Path) -> Self:
        self._folder = folder
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        faults = {
            "a source needs exactly one of url, path, database and python": sum(
                bool(getattr(self, it)) for it in _KINDS
            )
            != 1,
            "a database or `records` needs a `mapping`": (self.database or self.records) and not self.mapping,
            "`records` and `member` are not for a database": self.database and (self.records or self.member),
            "`headers` are only for a url": self.headers and not self.url,
            'write `python` as FILE:FUNCTION, such as "crawler.py:crawl"': self.python
            and not re.fullmatch(r".+:\w+", self.python),
            'write `schedule` as for cron, such as "0 4 1 * *"': self.schedule
            and not re.fullmatch(_CRON, self.schedule.strip()),
        }
        for fault in filter(faults.get, faults):
            raise PydanticCustomError("source", fault)
        return self
