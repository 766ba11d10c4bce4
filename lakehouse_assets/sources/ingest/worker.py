"""What runs in a worker process, so that a file that hangs or crashes its reader takes nothing else with it."""

import re

from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.content import Content, Hindered, Record, Scan, Unreadable, reason
from lakehouse_assets.sources.ingest.formats import detect
from lakehouse_assets.sources.ingest.ocr_data import Models, Recognised
from lakehouse_assets.sources.ingest.reading import OverLimit, Reading
from lakehouse_assets.sources.ingest.text import printable

_NAME_LENGTH = 4096


def _read(reading: Reading, has_text: bool) -> None:
    content = reading.content
    try:
        content.mime_type = detect.detect(reading.path, content.mime_type)
    except detect.Encrypted:
        reading.path = formats.encrypted.decrypted(reading)
        content.mime_type = detect.detect(reading.path, content.mime_type, is_decrypted=True)
    schema, content.reader = kinds.kind_of(content.mime_type)
    if not has_text or schema in ("Package", "Email"):
        getattr(formats, content.reader).read(reading)


def _inner_path(name: str) -> str:
    parts = map(printable, re.split(r"[/\\]", name[-_NAME_LENGTH:]))
    return "/".join(part for part in parts if part not in ("", ".", "..")) or "unnamed"


def read(reading: Reading, has_text: bool) -> Content:
    content = reading.content
    try:
        with reading.part("The file"):
            _read(reading, has_text)
    except OverLimit as error:
        content.fail(error)
    # A library's message may have the place of the blob on this machine.
    own = re.compile(f"{re.escape(str(reading.folder))}/\\d+|{re.escape(str(reading.path))}")
    content.losses = [own.sub("the file", loss) for loss in content.losses]
    content.pages, content.dates = list(map(printable, content.pages)), list(map(printable, content.dates))
    content.pages += [""] * (max((scan.page + 1 for scan in content.scans), default=0) - len(content.pages))
    content.members = [member._replace(name=_inner_path(member.name)) for member in content.members]
    owners: list[Content | Record] = [content, *content.records]
    for owner in owners:
        owner.properties = {name: list(map(printable, values)) for name, values in owner.properties.items()}
        owner.parties = [it._replace(name=printable(it.name), address=printable(it.address)) for it in owner.parties]
    return content


def recognise(scan: Scan, models: Models) -> Recognised:
    try:
        found: Recognised = formats.ocr.recognise(scan, models)
    except (ImportError, Hindered):
        raise
    except Exception as error:
        raise Unreadable(reason(error, "It")) from None
    return found._replace(text=printable(found.text))
