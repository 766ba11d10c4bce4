"""Mailboxes, one message at a time: mbox, and Outlook's PST and OST with their folders."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pypff

from lakehouse_assets import limits
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Unreadable
from lakehouse_assets.sources.ingest.formats import mapi
from lakehouse_assets.sources.ingest.reading import Reading, flat

_ENVELOPE = rb"From \S*\s*|From .*(?:\d\d:\d\d:\d\d|\d\d:\d\d .*\d{4}).*\n"
_SERVERS_HEADER = rb"(?i:return-path|received|delivered-to|message-id|mime-version|x-[\w-]+):"
_BEGINNING = re.compile(rb"(?:%s)(?<=\n)[!-9;-~]+:|From .*\n%s" % (_ENVELOPE, _SERVERS_HEADER))
_ATTACHED_MESSAGE = 5
_LIBPFF = ctypes.CDLL(pypff.__file__)


def _messages(reading: Reading) -> Iterator[bytes]:
    """Not every program escapes "From " in a mail's text, where it may even stand above a line like "Note: ..."."""
    lines: list[bytes] = []
    has_begun = False
    with reading.path.open("rb") as stream:
        for line in stream:
            last = lines[-1].removeprefix(b"\xef\xbb\xbf") if lines else b""
            if last.startswith(b"From ") and (not has_begun or _BEGINNING.match(last + line)):
                if has_begun:
                    yield b"".join(lines[: -2 if lines[-2:-1] == [b"\n"] else -1])
                lines, has_begun = [], True
            lines.append(line)
    yield b"".join(lines[:-1] if lines[-1] == b"\n" else lines)


def _properties(record_set: Any) -> mapi.Properties:
    entries = (entry for entry in record_set.entries if entry.entry_type is not None)
    return mapi.typed((entry.entry_type, entry.value_type, entry.data or b"") for entry in entries)


def _handle(item: Any) -> ctypes.c_void_p:
    """The first field of each of pypff's objects is libpff's own item."""
    return ctypes.c_void_p.from_address(id(item) + object.__basicsize__)


@contextmanager
def _as_attached(message: Any, attachment: Any) -> Iterator[None]:
    """Makes `message` stand for the one that is attached to it. libpff can open that, but pypff lacks the method."""
    handle, inner = _handle(message), ctypes.c_void_p()
    if _LIBPFF.libpff_attachment_get_item(_handle(attachment), ctypes.byref(inner), None) != 1:
        raise ValueError("the attached message can't be opened")
    own, handle.value = handle.value, inner.value
    try:
        yield
    finally:
        handle.value = own
        _LIBPFF.libpff_item_free(ctypes.byref(inner), None)


def _attachment(reading: Reading, message: Any, number: int, label: str, depth: int) -> tuple[mapi.Properties, Any]:
    properties = {}
    with reading.part(f"Attachment {number + 1} of {label}"):
        attachment = message.get_attachment(number)
        properties = _properties(attachment.get_record_set(0))
        if properties.get(mapi.METHOD) != _ATTACHED_MESSAGE:
            return properties, attachment.read_buffer(attachment.size) if attachment.size else properties.get(mapi.DATA)
        if depth < limits.PACKAGE_DEPTH:
            with _as_attached(message, attachment):
                return properties, _item(reading, message, label, depth + 1)
    return properties, None


def _item(reading: Reading, message: Any, label: str, depth: int = 0) -> mapi.Item:
    item = mapi.Item(_properties(message.get_record_set(0)))
    # Without the table of recipients, their names are still in the item itself.
    with suppress(OSError):
        item.recipients = list(map(_properties, message.recipients.record_sets)) if message.recipients else []
    with reading.part(f"The list of attachments of {label}"):
        for number in range(message.number_of_attachments):
            item.attachments.append(_attachment(reading, message, number, label, depth))
    return item


def _add(reading: Reading, message: Any, folder: str) -> None:
    item = _item(reading, message, f'"{folder}{message.identifier}.eml"')
    if card := mapi.as_card(item):
        reading.add_member(f"{folder}{message.identifier}.vcf", card)
    else:
        reading.add_member(f"{folder}{message.identifier}.eml", mapi.as_mail(item))


def _pst(reading: Reading) -> None:
    with closing(pypff.file()) as store:
        try:
            store.open(str(reading.path))
        except OSError:
            raise Unreadable("The mailbox is broken or cut short, and its index can't be read.") from None
        waiting, seen = [(store.root_folder, "")], set()
        while waiting:
            folder, path = waiting.pop()
            with reading.part(f'The folder "{path}"'):
                for number in range(folder.number_of_sub_folders):
                    with reading.part(f'Folder {number + 1} in "{path}"'):
                        if (inner := folder.get_sub_folder(number)).identifier not in seen:
                            seen.add(inner.identifier)
                            waiting.append((inner, f"{path}{flat(inner.name or 'unnamed')}/"))
                for number in range(folder.number_of_sub_messages):
                    with reading.part(f'Message {number + 1} in "{path}"'):
                        _add(reading, folder.get_sub_message(number), path)
        for number in range(store.number_of_orphan_items):
            with reading.part(f"Message {number + 1} outside the folders"):
                if isinstance(orphan := store.get_orphan_item(number), pypff.message):
                    _add(reading, orphan, "Outside the folders/")


def read(reading: Reading) -> None:
    # A mailbox is not compressed, so one that is larger than the limit is no bomb.
    reading.spend(-limits.MAILBOX_EXPANSION * reading.path.stat().st_size)
    if reading.content.mime_type == kinds.PST:
        _pst(reading)
        return
    for number, message in enumerate(_messages(reading), 1):
        reading.add_member(f"{number}.eml", message)
