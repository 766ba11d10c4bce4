"""Internet mail, also as Apple Mail keeps it: headers, bodies and attachments."""

import binascii
import email
import email.policy
import json
import mimetypes
import re
from collections.abc import Iterator
from email.message import Message
from typing import cast

from lakehouse_assets.lake.archive import guess_type
from lakehouse_assets.readers.encodings import text_of
from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.content import Party
from lakehouse_assets.sources.ingest.formats import mail_headers, markup
from lakehouse_assets.sources.ingest.formats.mail_headers import decoded, unfolded
from lakehouse_assets.sources.ingest.reading import Reading
from lakehouse_assets.sources.ingest.text import with_new_lines

_PLAIN = {"subject": "subject", "message-id": "messageId", "thread-topic": "threadTopic", "keywords": "keywords"}
_PLAIN |= {"x-mailer": "generator", "user-agent": "generator"}
_ROLES = {"from": "emitters", "sender": "emitters", "to": "recipients", "cc": "recipients", "bcc": "recipients"}
_TELLING = re.compile(
    r"reply-to|return-path|(?:delivered|x-original|x-outlook|resent|disposition-notification)-(?:to|from|cc)|organization"
)
_BODIES = (kinds.TEXT, kinds.HTML, "text/rtf", "text/enriched", "message/delivery-status")
# An attached message is written out again, and must keep its lines as they were.
_AS_IT_WAS = email.policy.default.clone(refold_source="none")
_UUENCODED = re.compile(r"^begin [0-7]{3,4} (.+?)\r?\n((?:[ -`]*\r?\n)+)end\s*?$", re.M)
_APPLES_SETTINGS = re.compile(rb"<\?xml[^>]*>\s*(?:<!DOCTYPE plist[^>]*>\s*)?<plist(?:(?!<plist).)*\Z", re.S)
_BASE64 = re.compile(rb"(?:\s*+(?:[A-Za-z0-9+/=]{4})+[ \t\r]*(?:\n|\Z))*+")
_DAMAGE = {"CloseBoundaryNotFoundDefect": "The mail is cut short.", "InvalidBase64LengthDefect": "A part is cut short."}


def _headers(reading: Reading, message: Message, charset: str | None) -> list[str]:
    """Gives the lines of other headers that name someone else."""
    content, found = reading.content, dict[str, list[str]]()
    for key, raw in message.raw_items():
        found.setdefault(key.lower(), []).append(unfolded(raw, charset))
    for key, prop in _PLAIN.items():
        content.add(**{prop: list(map(decoded, found.get(key, [])))})
    for key, role in _ROLES.items():
        values = found.get(key) or found.get("from" if key == "sender" else "", [])
        parties = [Party(role, *pair) for value in values for pair in mail_headers.mailboxes(value)]
        content.add(**{key: parties})
        content.parties += [party for party in parties if party.address]
    # The first server's time stands in for a date that is absent, or that can't be read.
    received = [value.rpartition(";")[2].strip() for value in found.get("received", [])[-1:]]
    content.dates = list(map(mail_headers.date, [*found.get("date", []), *received]))
    answered = found.get("in-reply-to") or re.findall(r"<[^<>]+>", " ".join(found.get("references", [])))[-1:]
    content.add(inReplyTo=answered, ipMentioned=re.findall(r"[\d.]{7,}", " ".join(found.get("x-originating-ip", []))))
    content.add(headers=json.dumps({key: list(map(decoded, it)) for key, it in found.items()}, ensure_ascii=False))
    known = set(re.findall(r"\w+", " ".join(map(str, content.parties)).lower()))
    telling = ((key, decoded(value)) for key, values in found.items() if _TELLING.fullmatch(key) for value in values)
    return [f"{key.title()}: {value}" for key, value in telling if set(re.findall(r"\w+", value.lower())) - known]


def _leaves(part: Message, is_alternative: bool = False) -> Iterator[tuple[Message, bool]]:
    """Each with whether it is one of several ways to say the same."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for child in part.get_payload():
            yield from _leaves(cast(Message, child), is_alternative or part.get_content_subtype() == "alternative")
    else:
        yield part, is_alternative


def _file_name(part: Message, charset: str | None) -> str | None:
    # Asked for one of its headers, a message would replace the bytes beyond ASCII.
    plain = Message()
    for key, raw in part.raw_items():
        if key.lower() in ("content-type", "content-disposition"):
            plain[key] = unfolded(raw, charset)
    return (name := plain.get_filename()) and decoded(name)


def _encoding(part: Message) -> str:
    return str(part.get("content-transfer-encoding")).strip().lower()


def _bytes(part: Message) -> bytes:
    if not part.is_multipart():
        return cast(bytes | None, part.get_payload(decode=True)) or b""
    data = b"".join(cast(Message, inner).as_bytes(policy=_AS_IT_WAS) for inner in part.get_payload())
    # The standard forbids these for an attached message, so the parser leaves them.
    if _encoding(part) == "base64" and re.fullmatch(rb"[\w+/=\s]*", data):
        return binascii.a2b_base64(data + b"==")
    return binascii.a2b_qp(data) if _encoding(part) == "quoted-printable" else data


def _bytes_of_body(part: Message) -> bytes:
    """Mailing lists append their footers to base64, as plain text or as more base64."""
    if part.is_multipart() or _encoding(part) != "base64":
        return _bytes(part)
    raw = str(part.get_payload()).encode(errors="surrogateescape")
    end = found.end() if (found := _BASE64.match(raw)) else 0
    if not re.search(rb"[^\w+/=\s]|\w \w", raw[end:]) and raw[end:].strip():
        return _bytes(part)
    return b"\n".join([*map(binascii.a2b_base64, re.findall(rb"[^=]*[^=\s]=*", raw[:end])), raw[end:]])


def _without_uuencoded(reading: Reading, text: str) -> str:
    def attach(found: re.Match[str]) -> str:
        with reading.part(f'The attachment "{found[1]}"'):
            reading.add_member(found[1], b"".join(map(binascii.a2b_uu, filter(None, found[2].splitlines()))))
        return ""

    return _UUENCODED.sub(attach, text) if "begin " in text else text


def _body(reading: Reading, part: Message) -> tuple[str, str]:
    """Its text, and its HTML if it has any."""
    data, kind = _bytes_of_body(part), part.get_content_type()
    if kind == "text/rtf":
        return formats.tika.text_of(reading.write(data).path), ""
    text = text_of(data, part.get_content_charset())
    if kind == kinds.HTML:
        return markup.text_of(markup.parse(text)), text
    if str(part.get_param("delsp")).lower() == "yes":
        text = re.sub(r" \r?\n", "", text)
    return _without_uuencoded(reading, text).strip(), ""


def _attach(reading: Reading, name: str, part: Message) -> None:
    data, charset, kind = _bytes(part), part.get_content_charset(), guess_type(name)
    if part.get_content_type() == "message/external-body" or ("x-apple-content-length" in part and not data.strip()):
        reading.content.lose(f'The attachment "{name}" is not in the mail itself.')
    else:
        is_labelled = charset and kind.startswith("text/") and not data.isascii()
        reading.add_member(name, data, f"{kind}{kinds.CHARSET}{charset}" if is_labelled else None)


def fill(reading: Reading, data: bytes) -> None:
    content, message = reading.content, email.message_from_bytes(data)
    parts = list(_leaves(message))
    charset = next(filter(None, (part.get_content_charset() for part, _ in parts)), None)
    others, text, shown, attachments = _headers(reading, message, charset), "", "", list[tuple[str, Message]]()
    for part, is_alternative in parts:
        name, kind = _file_name(part, charset), part.get_content_type()
        is_text = kind in _BODIES or part.get_content_maintype() == "multipart"
        if is_text and not name and part.get_content_disposition() != "attachment":
            with reading.part("The body"):
                said, html = _body(reading, part)
                # Alternatives should say the same, but one is often only a stub.
                text, shown = (
                    with_new_lines(text, said) if is_alternative else f"{text}\n\n{said}".strip(),
                    shown + html,
                )
        else:
            made_up = f"attachment-{len(attachments) + 1}{mimetypes.guess_extension(kind) or ''}"
            attachments.append((name or made_up, part))
    # Before the parts mostly stands a note that they are MIME, and after them may stand a list's footer.
    around = (it for part in message.walk() for it in (part.preamble, part.epilogue) if it and "MIME" not in it)
    others += filter(None, (text_of(it.encode(errors="surrogateescape"), charset).strip() for it in around))
    content.pages = ["\n\n".join(filter(None, [text, "\n".join(others)]))]
    content.add(bodyHtml=markup.sanitised(shown) if shown else markup.from_text(text))
    markup.add_inline_pictures(reading, shown)
    if message.get_content_type() == "multipart/encrypted" or "-----BEGIN PGP MESSAGE-----" in text:
        content.lose("The mail is encrypted with PGP.")
    for name, part in attachments:
        _attach(reading, name, part)
    for defect in (type(defect).__name__ for part in message.walk() for defect in part.defects):
        if defect in _DAMAGE:
            content.lose(_DAMAGE[defect])


def read(reading: Reading) -> None:
    data = reading.path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16", errors="replace").encode()
    data = (data if b"\n" in data[:10_000] else data.replace(b"\r", b"\n")).lstrip(b"\r\n")
    if reading.content.mime_type == kinds.EMLX:
        # The mail's length comes first, and a list of Apple's own settings last.
        data = _APPLES_SETTINGS.sub(b"", data.partition(b"\n")[2])
    fill(reading, data)
