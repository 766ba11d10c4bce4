"""Which encoding a text has, the same for a table as for a document."""

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress

import chardet

# Among all that chardet knows, a short text often fits a rare code page better than its own.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{number}" for number in (*range(1250, 1258), 866, 874, 932, 949)),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "koi8-u", "gb18030", "big5", "euc-jp", "iso-2022-jp"),
]
_OF_NAMES = [f"cp{number}" for number in (437, 850, 852, 866, 737, 857, 862, 720, 932, 949, 1251, 1252)]
_OF_NAMES += ["gb18030", "big5"]
# Programs name these, and write the larger sets that Windows has for them.
_WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932", "big5": "cp950"}
_WIDER |= {"iso8859-1": "cp1252", "iso8859-9": "cp1254", "tis-620": "cp874", "iso2022_jp": "iso2022_jp_ext"}
_SEVEN_BIT = ("iso2022", "utf-7", "hz", "utf-16", "utf-32")
_DECLARED = re.compile(rb"""(?i)<(?:meta[^>]*charset|\?xml[^>]*encoding)=["']?([\w-]+)""")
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


def _codec(label: str | None) -> str | None:
    plain = re.sub(r"^x-|-[ie]$|\*.*", "", (label or "").lower().strip()).replace("windows-", "cp")
    with suppress(LookupError, ValueError):
        name = codecs.lookup(plain).name
        "a".encode(name)  # Some codecs, such as zlib, are not for text.
        return _WIDER.get(name, name)
    return None


def labelled_encoding(data: bytes, label: str | None = None) -> str | None:
    """The character set that a mail or the markup itself names, unless the bytes say otherwise."""
    if not label and (declared := _DECLARED.search(data[:2000])) and not declared[1].lower().startswith(b"utf"):
        label = declared[1].decode()
    codec = _codec(label)
    # No other encoding passes for UTF-8 by chance.
    for name in filter(None, [codec] if codec and codec.startswith(_SEVEN_BIT) else ["utf-8", codec]):
        with suppress(UnicodeError):
            data.decode(name)
            return name
    # A few wrong bytes don't overrule the label.
    text = data.decode(codec or "ascii", errors="replace")
    return codec if text.count("\ufffd") * 10 < len(re.findall(r"[^\x00-\x7f]", text)) else None


def text_of(data: bytes, label: str | None = None) -> str:
    return data.decode(labelled_encoding(data, label) or encoding_of(data) or "cp1252", errors="replace")
