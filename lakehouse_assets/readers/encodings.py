"""Which encoding a text has, the same for a table as for a document."""

import re
from collections.abc import Iterable

import chardet

# Among all that chardet knows, a short text often fits a rare code page better than its own.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{number}" for number in (*range(1250, 1257), 866, 874, 932, 949)),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "koi8-u", "gb18030", "big5", "euc-jp", "iso-2022-jp"),
]
_OF_NAMES = [f"cp{number}" for number in (437, 850, 852, 866, 737, 857, 862, 720, 932, 949, 1251, 1252)]
_OF_NAMES += ["gb18030", "big5"]
_SAMPLE_BYTES = 200_000


def encoding_of(data: bytes) -> str | None:
    """None for bytes that are not text."""
    return chardet.detect(data, include_encodings=_ENCODINGS, compat_names=False, max_bytes=len(data) or 1)["encoding"]


def encoding_of_lines(content: Iterable[bytes], declared: str | None = None) -> str:
    """Judged from the first line on that says anything about it."""
    for block in content:
        if (not block.isascii() or b"\0" in block) and (first := re.search(rb"[\x00\x80-\xff]", block)):
            start = block.rfind(b"\n", 0, first.start()) + 1
            found = encoding_of(block[start : first.start() + _SAMPLE_BYTES])
            # A publisher may change to Unicode at any time, and no code page passes for that by chance.
            return found if found and (found.startswith("utf") or not declared) else declared or "utf-8"
    return declared or "utf-8"


def encoding_of_names(names: Iterable[bytes]) -> str:
    """Of the members of an archive. Windows writes these in the code page that DOS had for its language."""
    found = chardet.detect(b" ".join(names), include_encodings=_OF_NAMES, compat_names=False, no_match_encoding="cp437")
    return found["encoding"] or "cp437"
