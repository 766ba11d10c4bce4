"""The headers of internet mail, as mail programs write them and not only as the standard has them."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from lakehouse_assets.readers.encodings import text_of

_WORD = r"=\?([^?\s]+)\?([bBqQ])\?([^?]*)\?="
_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")
_TOKEN = re.compile(rf'{_WORD}|"(?:\\.|[^"\\])*"|\([^()]*\)|<[^<>]*>|[^,;"(<=]+|.', re.S)
# The "Ann Lee/Sales/Acme@Acme" of Lotus Notes is no address.
_ADDRESS = re.compile(r"""(?<![^\s<>()\[\],;:"])(?:[^\s<>()\[\],;:"@]+@[\w-]+(?:\.[\w-]+)+|[\w.+-]+@[\w-]+)""")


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


def _pieces(value: str) -> Iterator[tuple[str, str]]:
    """What stands between commas and semicolons, each with the one before it."""
    before, piece = "", ""
    for token in (found[0] for found in _TOKEN.finditer(value)):
        if token in ",;":
            yield before, piece
            before, piece = token, ""
        else:
            piece += token
    yield before, piece


def _entries(value: str) -> list[str]:
    """A name such as "Lee, Ann" often comes without its quotes. One of its halves is then a single word."""
    entries = [""]
    for before, piece in _pieces(value):
        last, given = entries[-1], re.match(r'[^"<@]*\w[^"<@]*(?=<)', piece)
        is_half = before == "," and not re.search('["<@]', decoded(last))
        if is_half and given and 1 in (len(last.split()), len(given[0].split())):
            entries[-1] += f",{piece}"
        else:
            entries.append(piece)
    return entries


def mailboxes(value: str) -> Iterator[tuple[str, str]]:
    """The name and the address of each. One of the two may be empty."""
    for entry in _entries(value):
        # A group's name ends with a colon, and Exchange has addresses of its own.
        entry = decoded(re.sub(r'(?i)^[^"<(@=\[]*:|\bmailto:|\bsmtp:|</o=[^<>@]*>', "", entry))
        angled = "".join(re.findall(r"<[^<>]*@[^<>]*>", entry)[-1:])
        addresses = [found.strip("'") for found in _ADDRESS.findall(angled or entry)]
        rest = entry.replace(angled, " ") if angled and addresses else _ADDRESS.sub(" ", entry)
        name = " ".join(re.sub(r'\\(.)|"|\[\s*\]|<\s*>', r"\1", rest).split()).strip(" ,'")
        name = name[1:-1] if re.fullmatch(r"\([^()]*\)", name) else name
        if addresses[1:]:
            yield from [(name, "")] * bool(name) + [("", address) for address in addresses]
        elif name or addresses:
            yield name, "".join(addresses)


def date(value: str) -> str:
    """In ISO form. A spelling that is not mail's own stays, for the cleaning of dates to try."""
    if not re.search(r"(?i)\d [AP]M\b", value):
        with suppress(ValueError, OverflowError):
            moment = parsedate_to_datetime(re.sub(r"(?i)(?:GMT|UTC)?([+-]\d\d):?(\d\d)\b", r"\1\2", value))
            return moment.isoformat()
    return re.sub(r"\s*\(.*\)$", "", value)
