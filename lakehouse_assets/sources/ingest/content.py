"""What was read from one blob."""

import re
from dataclasses import dataclass, field

SUCCESS, FAILED, PENDING = "success", "failed", "pending"
NEEDS_OCR = "The OCR data is missing."

_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff\ufeff\ufffe\uffff]")


class Unreadable(Exception):
    """Why a file gives no text, or not all of it. This becomes its processingError."""


@dataclass
class Content:
    mime_type: str
    status: str = SUCCESS
    error: str | None = None
    text: str = ""
    pages: list[str] = field(default_factory=list)
    scans: list[int] = field(default_factory=list)
    """The positions in `pages` that still need OCR."""
    properties: dict[str, list[str]] = field(default_factory=dict)
    members: list[str] = field(default_factory=list)
    """The paths of attachments and members. Each is unpacked under its position in this list."""
    unpacked: int = 0
    """Their bytes."""

    def fail(self, reason: str) -> None:
        if self.status != FAILED:
            self.status, self.error = FAILED, printable(reason)[:500]


def printable(text: str) -> str:
    """Text with plain line ends, and without what UTF-8 or a CSV reader can't take."""
    return re.sub(r"\r+\n?", "\n", _UNPRINTABLE.sub("", text)).strip()
