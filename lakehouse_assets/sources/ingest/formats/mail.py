"""Internet mail and Outlook messages: headers, body and attachments."""

import codecs
import email
import email.policy
import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from email.message import EmailMessage
from pathlib import Path
from typing import Any, cast

import kreuzberg
from oxmsg import Message
from oxmsg.attachment import Attachment
from oxmsg.storage import Storage

from lakehouse_assets.readers.encodings import encoding_of
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.formats import office, plain
from lakehouse_assets.sources.ingest.formats.packages import Members

_HEADERS = {"subject": "subject", "message-id": "messageId", "in-reply-to": "inReplyTo"}
_ADDRESSES = ["from", "sender", "to", "cc", "bcc"]
# An attached message is written out again, and must keep its lines as they were.
_POLICY = email.policy.default.clone(refold_source="none")
_SHORT_FILE_NAME, _RTF_BODY = 0x3704, 0x1009
_RECIPIENT_TYPE, _RECIPIENT_TYPES = 0x0C15, {1: "to", 2: "cc", 3: "bcc"}


def _address(name: str, address: str) -> str:
    return f"{name} <{address}>" if name and address and name != address else address or name


def _unescaped(text: str) -> str:
    """The email package hands over raw UTF-8 in addresses as surrogates."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _headers(message: EmailMessage) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, raw in message.raw_items():
        key = key.lower()
        if key not in (*_HEADERS, *_ADDRESSES, "date"):
            continue
        try:
            header = _POLICY.header_fetch_parse(key, raw)
        except (ValueError, IndexError, AttributeError, TypeError):
            # The parser trips over some malformed headers, which must not cost the whole mail.
            header = str(raw)
        if key == "date":
            values = [moment.isoformat()] if (moment := getattr(header, "datetime", None)) else []
        elif getattr(header, "addresses", None) and all(item.domain for item in header.addresses):
            values = [_address(item.display_name, item.addr_spec) for item in header.addresses]
        else:
            values = [str(header)]
        found.setdefault(_HEADERS.get(key, key), []).extend(map(_unescaped, values))
    return {"sender": found.get("from", [])} | found


def _leaves(part: EmailMessage) -> Iterator[EmailMessage]:
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    groups = [list(_leaves(cast(EmailMessage, child))) for child in part.get_payload()]
    if part.get_content_subtype() == "alternative":
        # Each says the same, so one body is enough, but any of them may bring attachments.
        bodies = [[leaf for leaf in group if _is_body(leaf) and _bytes(leaf).strip()] for group in groups]
        yield from next(filter(None, bodies), [])
        groups = [[leaf for leaf in group if not _is_body(leaf)] for group in groups]
    for group in groups:
        yield from group


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in (kinds.TEXT, kinds.HTML) or part.get_content_maintype() == "multipart"
    return is_text and not part.is_attachment() and not part.get_filename()


def _bytes(part: EmailMessage) -> bytes:
    if part.is_multipart():
        return b"".join(cast(EmailMessage, inner).as_bytes(policy=_POLICY) for inner in part.get_payload())
    return cast(bytes | None, part.get_payload(decode=True)) or b""


def _declared_encoding(part: EmailMessage) -> str | None:
    with suppress(LookupError):
        name = codecs.lookup(part.get_content_charset() or "ascii").name
        return {"ascii": None, "iso8859-1": "cp1252"}.get(name, name)
    return None


def _body(part: EmailMessage) -> str:
    data = _bytes(part)
    text = data.decode(_declared_encoding(part) or encoding_of(data) or "utf-8", errors="replace")
    return plain.from_html(text)[1] if part.get_content_type() == kinds.HTML else text.strip()


def read(path: Path, members: Members) -> None:
    message = email.message_from_bytes(path.read_bytes(), policy=_POLICY)
    parts = list(_leaves(message))
    members.content.properties = _headers(message)
    members.content.text = "\n\n".join(_body(part) for part in parts if _is_body(part))
    for number, part in enumerate((part for part in parts if not _is_body(part)), 1):
        name = part.get_filename() or f"attachment-{number}{mimetypes.guess_extension(part.get_content_type()) or ''}"
        members.add_bytes(_unescaped(name), _bytes(part))


def _outlook_headers(message: Message) -> dict[str, list[str]]:
    sender = [message.sender or ""]
    found = {"subject": [message.subject], "from": sender, "sender": sender}
    found["date"] = [message.sent_date.isoformat()] if message.sent_date else []
    for recipient in message.recipients:
        role = _RECIPIENT_TYPES.get(recipient.properties.int_prop_value(_RECIPIENT_TYPE) or 1, "to")
        found.setdefault(role, []).append(_address(recipient.name, recipient.email_address))
    # Mail that came through the internet keeps its headers, which say more than Outlook's own fields.
    transport = "".join(f"{key}: {value}\n" for key, value in message.message_headers.items())
    given = _headers(email.message_from_string(transport, policy=_POLICY))
    return found | {name: values for name, values in given.items() if values}


def _embedded(storage: Storage) -> Message:
    """An attached message, whose list of properties lacks the 8 bytes of padding that a file's has."""
    streams = [
        type(stream)(stream.path, stream.bytes_[:24] + bytes(8) + stream.bytes_[24:])
        if stream.name == "__properties_version1.0"
        else stream
        for stream in storage.streams
    ]
    return Message(Storage(storage.path, tuple(streams), storage.storages))


def _attachments(storage: Storage) -> Iterator[tuple[str, bytes | None]]:
    for number, folder in enumerate(storage.iter_attachment_storages(), 1):
        attachment = Attachment(folder)
        name = attachment.file_name or attachment.properties.str_prop_value(_SHORT_FILE_NAME) or f"attachment-{number}"
        inner = [item for item in folder.storages if any(s.name == "__properties_version1.0" for s in item.streams)]
        yield (f"{name}.eml", _as_mail(inner[0])) if inner else (name, attachment.file_bytes)


def _as_mail(storage: Storage) -> bytes:
    """A message inside another is no file of its own, so it is archived as internet mail."""
    message, mail = _embedded(storage), EmailMessage()
    found = _outlook_headers(message)
    for key in ("subject", "from", "to", "cc", "bcc"):
        if any(found.get(key, [])):
            mail[key] = " ".join(", ".join(found[key]).split())
    if message.sent_date:
        mail["date"] = message.sent_date
    mail.set_content(message.body or plain.from_html(message.html_body or "")[1])
    for number, (name, data) in enumerate(_attachments(storage)):
        mail.add_attachment(data or b"", "application", "octet-stream", filename=name)
        # A random boundary would give the same message another checksum each time.
        mail.set_boundary(f"=_attachments_{number}")
    return mail.as_bytes()


def read_outlook(path: Path, members: Members) -> None:
    message, content = Message.load(str(path)), members.content
    content.properties = _outlook_headers(message)
    content.text = message.body or plain.from_html(message.html_body or "")[1]
    if not content.text.strip() and message.properties.binary_prop_value(_RTF_BODY):
        # Only kreuzberg reads a body that is kept as compressed RTF. It puts the headers above it.
        whole = kreuzberg.extract_bytes_sync(path.read_bytes(), kinds.OUTLOOK, office.SETTINGS).content
        content.text = whole.split("\n\n", 1)[-1]
    for name, data in _attachments(cast(Any, message)._storage):
        if data is None:
            content.fail(f'The attachment "{name}" is a link or an embedded object, and was not unpacked.')
        else:
            members.add_bytes(name, data)
