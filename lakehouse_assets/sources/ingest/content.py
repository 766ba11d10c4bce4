"""What was read from one blob."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from lakehouse_assets.sources.ingest.text import printable

SUCCESS, FAILED, PENDING = "success", "failed", "pending"
NEEDS_OCR = "Its pictures or scanned pages wait for OCR."
LOCKED = "The file is protected by a password."

_NAMED_LOSSES, _LOSS_LENGTH = 20, 300


class Unreadable(Exception):
    """Why a file gives no text, or not all of it. This becomes its processingError."""


class Hindered(Unreadable):
    """The cause is not in the file, but in this run: it lacks a password or a program, or a reader has crashed."""


def reason(error: Exception, subject: str = "The file") -> str:
    if isinstance(error, Unreadable):
        return str(error) if subject in ("The file", "The package") else f"{subject}: {error}"
    return f"{subject} is broken: {str(error).rstrip('.') or type(error).__name__}."


class Scan(NamedTuple):
    """An image whose text belongs on a page of the document."""

    page: int
    label: str
    path: Path
    kind: Literal["image", "pdf", "djvu"] = "image"
    frame: int = 0
    offset: int = 0


class Member(NamedTuple):
    name: str
    path: Path
    checksum: str
    mime_type: str | None = None
    """Given if the lake has made the file, and so knows better than its name and bytes."""


class Party(NamedTuple):
    """Someone with an email address, and the property that refers to them."""

    prop: str
    name: str
    address: str

    def __str__(self) -> str:
        has_both = self.name and self.address and self.name.lower() != self.address.lower()
        return f"{self.name} <{self.address}>" if has_both else self.address or self.name


@dataclass
class Record:
    """An entity that a file describes, such as the person of a vCard."""

    schema: str
    properties: dict[str, list[str]]
    parties: list[Party] = field(default_factory=list)


@dataclass
class Content:
    mime_type: str
    reader: str | None = None
    pages: list[str] = field(default_factory=list)
    """All of the text. A format without pages has one."""
    scans: list[Scan] = field(default_factory=list)
    properties: dict[str, list[str]] = field(default_factory=dict)
    dates: list[str] = field(default_factory=list)
    """The first of these that can be read is its date."""
    parties: list[Party] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    table: Member | None = None
    """A table as CSV in UTF-8, unless the file is that itself."""
    unpacked: int = 0
    """The bytes of all that was taken out of the file."""
    losses: list[str] = field(default_factory=list)
    is_hindered: bool = False
    is_pending: bool = False
    has_foreign_text: bool = False

    def lose(self, cause: str, *, is_hindered: bool = False) -> None:
        self.losses.append(" ".join(printable(cause).split())[:_LOSS_LENGTH])
        self.is_hindered |= is_hindered

    def fail(self, error: Exception, subject: str = "The file") -> None:
        self.lose(reason(error, subject), is_hindered=isinstance(error, Hindered))

    def add(self, **properties: object) -> None:
        for name, given in properties.items():
            values = given if isinstance(given, list) else [given]
            self.properties.setdefault(name, []).extend(str(value) for value in values if value is not None)

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, self.pages))

    @property
    def status(self) -> str:
        return PENDING if self.is_pending else FAILED if self.losses else SUCCESS

    @property
    def error(self) -> str:
        losses = list(dict.fromkeys(self.losses))
        more = [f"{len(losses) - _NAMED_LOSSES:,} more parts were not read."] if len(losses) > _NAMED_LOSSES else []
        waiting = [NEEDS_OCR] if self.is_pending and self.scans else []
        return " ".join([*waiting, *losses[:_NAMED_LOSSES], *more])
