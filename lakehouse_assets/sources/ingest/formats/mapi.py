"""Outlook's items are lists of numbered properties, whichever file holds them. Here they become mail or vCards."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from typing import Any
from urllib.parse import quote

import compressed_rtf

from lakehouse_assets.readers.encodings import text_of

Properties = dict[int, Any]

CLASS, SUBJECT, HEADERS, SENT, BODY, RTF, HTML = 0x1A, 0x37, 0x7D, 0x39, 0x1000, 0x1009, 0x1013
NAME, ADDRESS, SENDER_NAME, SENDER_ADDRESS, DATA, METHOD = 0x3001, 0x3003, 0x0C1A, 0x0C1F, 0x3701, 0x3705
_RECEIVED, _CREATED, _ROLE, _SMTP_ADDRESS = 0x0E06, 0x3007, 0x0C15, 0x39FE
_INTERNET_CODE_PAGE, _CODE_PAGE = 0x3FDE, 0x3FFD
_PARTIES = {"From": (0x42, 0x5D02, 0x65), "Sender": (SENDER_NAME, 0x5D01, SENDER_ADDRESS)}
_RECIPIENTS = {"To": (1, 0x0E04), "Cc": (2, 0x0E03), "Bcc": (3, 0x0E02)}
_SAID = {"Subject": SUBJECT, "Message-ID": 0x1035, "In-Reply-To": 0x1042, "References": 0x1039, "Reply-To": 0x50}
_FILE_NAMES = (0x3707, 0x3704, NAME)
_OF_CARD = [("FN", NAME), ("ORG", 0x3A16), ("TITLE", 0x3A17), ("TEL", 0x3A08), ("TEL", 0x3A09), ("TEL", 0x3A1C)]
_HEADER = re.compile(r"^([!-9;-~]+):.*(?:\n[ \t].*)*", re.M)
_TECHNICAL = re.compile(r"|EX|SMTP|(?i:/o=).*|[\[{<].*|[\w+/=-]{30,}")
_BOUNDARY, _INNER_BOUNDARY = "=_part", "=_way"
_NUMBER, _TIME, _NARROW, _WIDE, _MANY = 0x03, 0x40, 0x1E, 0x1F, 0x1000


@dataclass
class Item:
    properties: Properties
    recipients: list[Properties] = field(default_factory=list)
    attachments: "list[tuple[Properties, bytes | Item | None]]" = field(default_factory=list)
    """None where an attachment is only a link, or can't be read."""


def typed(stored: Iterable[tuple[int, int, bytes]]) -> Properties:
    """From each property's number, type and bytes."""
    found, narrow = Properties(), []
    for number, kind, data in stored:
        if kind & ~_MANY == _WIDE:
            found[number] = data.decode("utf-16-le", errors="replace").rstrip("\0")
        elif kind == _NUMBER:
            found[number] = int.from_bytes(data[:4], "little")
        elif kind == _TIME:
            with suppress(OverflowError):
                since = timedelta(seconds=int.from_bytes(data[:8], "little") // 10**7)
                found[number] = datetime(1601, 1, 1, tzinfo=UTC) + since
        else:
            found[number] = data
            narrow += [number] if kind == _NARROW else []
    label = f"cp{found.get(_CODE_PAGE) or found.get(_INTERNET_CODE_PAGE)}"
    return found | {number: text_of(found[number].rstrip(b"\0"), label) for number in narrow}


def _text(properties: Properties, *numbers: int) -> str:
    found = next((value for value in map(properties.get, numbers) if value and isinstance(value, str)), "")
    # A subject may begin with the length of its prefix.
    return " ".join((found[2:] if found.startswith("\x01") else found).split())


def _mailbox(properties: Properties, name: int, *addresses: int) -> str:
    """Inside an organisation, Exchange has addresses of its own, which are no email addresses."""
    address = next((found for found in (_text(properties, it) for it in addresses) if "@" in found), "")
    quoted = re.sub(r'["\\]', r"\\\g<0>", _text(properties, name))
    return " ".join(filter(None, [quoted and f'"{quoted}"', address and f"<{address}>"]))


def _headers(item: Item) -> Iterator[str]:
    """Mail that came through the internet keeps its headers, which say more than Outlook's own fields."""
    properties = item.properties
    own = {key: _mailbox(properties, *numbers) for key, numbers in _PARTIES.items()}
    own["From"] = own["From"] if "@" in own["From"] else own["Sender"] or own["From"]
    own["Sender"] = "" if own["Sender"] == own["From"] else own["Sender"]
    for key, (role, listed) in _RECIPIENTS.items():
        chosen = (each for each in item.recipients if each.get(_ROLE, 1) & 3 == role)
        own[key] = "; ".join(_mailbox(each, NAME, _SMTP_ADDRESS, ADDRESS) for each in chosen) or _text(
            properties, listed
        )
    own |= {key: _text(properties, number) for key, number in _SAID.items()}
    times = (time for time in map(properties.get, (SENT, _RECEIVED, _CREATED)) if isinstance(time, datetime))
    own["Date"] = next(map(format_datetime, times), "")
    given = properties.get(HEADERS)
    for found in _HEADER.finditer(given.replace("\r", "") if isinstance(given, str) else ""):
        if not re.match(r"(?i)content-|mime-", found[1]) and found[0].partition(":")[2].strip():
            # Outlook's address book may have fuller names.
            key = next((key for key in own if key.lower() == found[1].lower()), "")
            if (value := own.pop(key, "")) and key in (*_PARTIES, *_RECIPIENTS):
                own[f"X-Outlook-{key}"] = value
            yield found[0]
    yield from (f"{key}: {value}" for key, value in own.items() if value)


def _other_texts(properties: Properties) -> list[str]:
    """An appointment, a task or a contact has its words in hundreds of properties, many without a fixed number."""
    values = (value for number, value in properties.items() if number not in (CLASS, HEADERS, HTML, BODY))
    texts = (" ".join(value.replace("\0", " ").split()) for value in values if isinstance(value, str))
    return list(dict.fromkeys(text for text in texts if not _TECHNICAL.fullmatch(text)))


def _part(kind: str, data: bytes, name: str | None = None, boundary: str = _BOUNDARY) -> bytes:
    named = f"Content-Disposition: attachment; filename*=utf-8''{quote(name, errors='replace')}\n" if name else ""
    head = f"--{boundary}\nContent-Type: {kind}\n{named}Content-Transfer-Encoding: base64\n\n"
    return head.encode() + base64.encodebytes(data)


def _rtf_body(packed: bytes) -> bytes:
    """It begins with its size, and some readers have cut off the zeros at its end."""
    with suppress(Exception):
        size = min(4 + int.from_bytes(packed[:4], "little"), len(packed) + 4)
        return _part("text/rtf", compressed_rtf.decompress(packed.ljust(size, b"\0")).rstrip(b"\0"))
    return _part("message/external-body", b"", "body.rtf")


def _bodies(properties: Properties) -> Iterator[bytes]:
    label = f"cp{properties.get(_INTERNET_CODE_PAGE)}"
    plain, html = (it if isinstance(it, str) else text_of(it or b"", label) for it in map(properties.get, (BODY, HTML)))
    if not (plain.strip() or html.strip()) and (rtf := properties.get(RTF)):
        yield _rtf_body(rtf)
    if not _text(properties, CLASS).startswith(("IPM.Note", "REPORT")) and _text(properties, CLASS):
        times = (
            properties[number].isoformat() for number in (0x60, 0x61) if isinstance(properties.get(number), datetime)
        )
        plain = "\n".join([plain, *times, *_other_texts(properties)])
    texts = (("text/plain", plain), ("text/html", html))
    ways = b"".join(
        _part(f"{kind}; charset=utf-8", text.encode(errors="replace"), boundary=_INNER_BOUNDARY)
        for kind, text in texts
        if text.strip()
    )
    if ways:
        head = f'--{_BOUNDARY}\nContent-Type: multipart/alternative; boundary="{_INNER_BOUNDARY}"\n\n'
        yield head.encode() + ways + f"--{_INNER_BOUNDARY}--\n".encode()


def as_mail(item: Item) -> bytes:
    """The same item always gives the same bytes."""
    head = [*_headers(item), "MIME-Version: 1.0", f'Content-Type: multipart/mixed; boundary="{_BOUNDARY}"', "", ""]
    parts = list(_bodies(item.properties)) or [_part("text/plain", b"")]
    for number, (properties, data) in enumerate(item.attachments, 1):
        name = _text(properties, *_FILE_NAMES) or f"attachment-{number}"
        if isinstance(data, Item):
            name, data = f"{name}.eml", as_mail(data)
        parts.append(_part("message/external-body" if data is None else "application/octet-stream", data or b"", name))
    return "\n".join(head).encode(errors="replace") + b"".join(parts) + f"--{_BOUNDARY}--\n".encode()


def as_card(item: Item) -> bytes | None:
    """For a contact that has nothing attached."""
    properties = item.properties
    if item.attachments or not _text(properties, CLASS).startswith("IPM.Contact"):
        return None
    texts = [*_other_texts(properties), _text(properties, BODY)]
    lines = [(key, _text(properties, number)) for key, number in _OF_CARD]
    lines += [("EMAIL", text) for text in texts if re.fullmatch(r"[^\s@]+@[^\s@]+", text)]
    lines += [("X-OUTLOOK", text) for text in texts]
    escaped = "".join(key + ":" + re.sub(r"[,;\\]", r"\\\g<0>", text) + "\n" for key, text in lines if text)
    return f"BEGIN:VCARD\nVERSION:3.0\n{escaped}END:VCARD\n".encode(errors="replace")
