"""Outlook's single messages: .msg files, and the winmail.dat that it attaches to internet mail."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import olefile
import tnefparse

from lakehouse_assets.readers.encodings import text_of
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.formats import mail, mapi
from lakehouse_assets.sources.ingest.reading import Reading

_LISTING, _INNER = "__properties_version1.0", "__substg1.0_3701000D"
_STREAM = re.compile(r"__substg1\.0_([0-9A-F]{4})([0-9A-F]{4})", re.I)
Place = tuple[str, ...]


class _Message:
    def __init__(self, container: olefile.OleFileIO) -> None:
        self._container, self._inside = container, defaultdict[Place, list[str]](list)
        for *folder, name in container.listdir(storages=True):
            self._inside[tuple(folder)].append(name)

    def _read(self, *path: str) -> bytes:
        return bytes(self._container.openstream(list(path)).read())

    def _stored(self, place: Place, header_size: int) -> Iterator[tuple[int, int, bytes]]:
        """Numbers and times are in one list, and all else has a stream of its own."""
        listing = self._read(*place, _LISTING)[header_size:] if _LISTING in self._inside[place] else b""
        for kind, number, data in struct.iter_unpack("<HH4x8s", listing[: len(listing) // 16 * 16]):
            if kind in (0x03, 0x40):
                yield number, kind, data
        for name in self._inside[place]:
            if (found := _STREAM.match(name)) and (*place, name) not in self._inside:
                yield int(found[1], 16), int(found[2], 16), self._read(*place, name)

    def _attachment(self, place: Place) -> tuple[mapi.Properties, bytes | mapi.Item | None]:
        properties, inner = mapi.typed(self._stored(place, 8)), self._inside.get((*place, _INNER), [])
        if _LISTING in inner:
            return properties, self.item((*place, _INNER))
        # An object that was pasted into the text keeps its file in one of these.
        streams = (self._read(*place, _INNER, name) for name in inner if name.lower() in ("contents", "package"))
        return properties, next(streams, properties.get(mapi.DATA))

    def item(self, place: Place = ()) -> mapi.Item:
        def below(prefix: str) -> list[Place]:
            return [(*place, name) for name in sorted(self._inside[place]) if name.startswith(prefix)]

        recipients = [mapi.typed(self._stored(each, 8)) for each in below("__recip")]
        own = mapi.typed(self._stored(place, 24 if place else 32))
        return mapi.Item(own, recipients, list(map(self._attachment, below("__attach"))))


def _of_winmail(packed: Any) -> mapi.Item:
    item = mapi.Item({it.name: it.data for it in packed.mapiprops})
    for subject in (it.data for it in packed.msgprops if it.name == packed.ATTSUBJECT):
        item.properties[mapi.SUBJECT] = subject
    label = packed.codepage
    body = text_of(packed.body.rstrip(b"\0"), label) if isinstance(packed.body, bytes) else packed.body
    item.properties |= {mapi.BODY: body, mapi.HTML: packed.htmlbody, mapi.RTF: packed._rtfbody}
    for table in (it.data for it in packed.msgprops if it.name == packed.ATTRECIPTABLE):
        item.recipients += [{it.name: it.data for it in row} for row in table]
    for attached in packed.attachments:
        short = text_of(attached._name.rstrip(b"\0"), label) if isinstance(attached._name, bytes) else attached._name
        properties = {mapi.NAME: short} | {it.name: it.data for it in attached.mapi_attrs if it.data}
        item.attachments.append(
            (properties, _of_winmail(attached.embed) if hasattr(attached, "embed") else attached.data)
        )
    return item


def read(reading: Reading) -> None:
    if reading.content.mime_type == kinds.TNEF:
        packed = tnefparse.TNEF(reading.path.read_bytes())
        item = _of_winmail(packed)
        if not all(part.good_checksum for part in packed.objects):
            reading.content.lose("The file is broken or cut short, so some of it may be missing.")
    else:
        with olefile.OleFileIO(str(reading.path)) as container:
            item = _Message(container).item()
    mail.fill(reading, mapi.as_mail(item))
