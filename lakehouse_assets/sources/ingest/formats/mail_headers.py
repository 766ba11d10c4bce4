"""The headers of internet mail, as mail programs write them and not only as the standard has them."""

import binascii
import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from lakehouse_assets.readers.encodings import encoding_of

# Programs name these, and write the larger sets that Windows has for them.
_WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932", "big5": "cp950"}
_WIDER |= {"iso8859-1": "cp1252", "iso8859-9": "cp1254", "tis-620": "cp874", "iso2022_jp": "iso2022_jp_ext"}
_SEVEN_BIT = ("iso2022", "utf-7", "hz", "utf-16", "utf-32")
_WORD = r"=\?([^?\s]+)\?([bBqQ])\?([^?]*)\?="
_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")
_TOKEN = re.compile(rf'{_WORD}|"(?:\\.|[^"\\])*"|\([^()]*\)|<[^<>]*>|[^,;"(<=]+|.', re.S)
_ADDRESS = re.compile(r"""(?<![^\s<>()\[\],;:"])[^\s<>()\[\],;:"@]+@[\w-]+(?:\.[\w-]+)*""")


def _codec(label: str | None) -> str | None:
    plain = re.sub(r"^x-|-[ie]$|\*.*", "", (label or "").lower().strip()).replace("windows-", "cp")
    with suppress(LookupError, ValueError):
        name = codecs.lookup(plain).name
        "".encode(name) + "a".encode(name)  # Some codecs, such as zlib, are not for text.
        return _WIDER.get(name, name)
    return None


def text_of(data: bytes, label: str | None = None) -> str:
    """In the character set that it is labelled with, unless its bytes say otherwise."""
    codec = _codec(label)
    # No other encoding passes for UTF-8 by chance.
    for name in [codec] if codec and codec.startswith(_SEVEN_BIT) else ["utf-8", codec]:
        with suppress(UnicodeError):
            if name:
                return data.decode(name)
    # A few wrong bytes don't overrule the label.
    text = data.decode(codec or "ascii", errors="replace")
    is_near = codec not in (None, "ascii") and text.count("\ufffd") * 10 < len(re.findall(r"[^\x00-\x7f]", text))
    return text if is_near else data.decode(encoding_of(data) or "cp1252", errors="replace")


def unfolded(raw: str, charset: str | None) -> str:
    """The parser hands over bytes beyond ASCII as surrogates."""
    line = " ".join(re.split(r"\s*\n\s*", raw.strip()))
    is_plain = line.isascii() and "\x1b" not in line
    return line if is_plain else text_of(line.encode(errors="surrogateescape"), charset)


def _decode_words(run: re.Match[str]) -> str:
    """A character may be cut in two by the end of a word."""
    pieces: list[tuple[str, bytes]] = []
    for label, kind, text in re.findall(_WORD, run[0]):
        data = text.encode()
        with suppress(binascii.Error):
            data = binascii.a2b_base64(data + b"==") if kind in "bB" else binascii.a2b_qp(data, header=True)
        if pieces and pieces[-1][0] == label.lower():
            data = pieces.pop()[1] + data
        pieces.append((label.lower(), data))
    return "".join(text_of(data, label) for label, data in pieces)


def decoded(value: str) -> str:
    return _WORDS.sub(_decode_words, value) if "=?" in value else value


def _entries(value: str) -> Iterator[str]:
    """A comma parts two entries only after an address, since "Lee, Ann" often comes without its quotes."""
    entry, has_address = "", False
    for token in (found[0] for found in _TOKEN.finditer(value)):
        if token == ";" or (token == "," and has_address):
            yield entry
            entry, has_address = "", False
        else:
            entry += token
            has_address = has_address or "@" in (decoded(token) if token[0] != '"' else "")
    yield entry


def mailboxes(value: str) -> Iterator[tuple[str, str]]:
    """The name and the address of each. One of the two may be empty."""
    for entry in _entries(value):
        # A group's name ends with a colon.
        entry = decoded(re.sub(r'(?i)^[^"<(@=\[]*:|\bmailto:|\bsmtp:', "", entry))
        angled = "".join(re.findall(r"<[^<>]*@[^<>]*>", entry)[-1:])
        addresses = [found.strip("'") for found in _ADDRESS.findall(angled or entry)]
        rest = entry.replace(angled, " ") if angled else _ADDRESS.sub(" ", entry)
        name = " ".join(re.sub(r'\\(.)|"|\[\s*\]|<\s*>', r"\1", rest).split()).strip(" ,'")
        name = name[1:-1] if re.fullmatch(r"\([^()]*\)", name) else name
        if addresses[1:]:
            yield from [(name, ""), *(("", address) for address in addresses)]
        elif name or addresses:
            yield name, "".join(addresses)


def date(value: str) -> str:
    """In ISO form. A spelling that is not mail's own stays, for the cleaning of dates to try."""
    if not re.search(r"(?i)\d [AP]M\b", value):
        with suppress(ValueError, OverflowError):
            moment = parsedate_to_datetime(re.sub(r"(?i)(?:GMT|UTC)?([+-]\d\d):?(\d\d)\b", r"\1\2", value))
            return moment.isoformat()
    return re.sub(r"\s*\(.*\)$", "", value)
