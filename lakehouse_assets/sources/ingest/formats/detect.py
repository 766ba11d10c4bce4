"""Telling a file's type by its bytes, since names in a leak are often wrong or absent."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import kreuzberg
import olefile  # type: ignore[import-untyped]

from lakehouse_assets.lake.archive import UNKNOWN_TYPE
from lakehouse_assets.readers.encodings import encoding_of
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Unreadable

ENCRYPTED = "The file is protected by a password."

_SIGNATURES = {
    rb"\s*%PDF-|(?s:.{0,1024}?)%PDF-\d\.\d\s+(?:%[\x80-\xff]|\d+ 0 obj)": kinds.PDF,
    rb"\{\\rtf": kinds.RTF,
    rb"\x1f\x8b\x08": kinds.GZIP,
    rb"BZh\d1AY&SY": kinds.BZIP2,
    rb"\xfd7zXZ\x00": kinds.XZ,
}
_OLE_STREAMS = {
    "__properties_version1.0": kinds.OUTLOOK,
    "WordDocument": kinds.DOC,
    "Workbook": kinds.XLS,
    "Book": kinds.XLS,
    "PowerPoint Document": kinds.PPT,
}
_ZIP_PARTS = {
    "word/document.xml": kinds.DOCX,
    "xl/workbook.xml": kinds.XLSX,
    "xl/workbook.bin": kinds.XLSB,
    "ppt/presentation.xml": kinds.PPTX,
}
_HTML = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)?<(?:!doctype html|html|head|body|table)\b", re.I | re.S)
_HEADERS = re.compile(r"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+")
_TRANSPORT = re.compile(r"^(?:message-id|mime-version|received|return-path):", re.I | re.M)
# Programs save plain text under these endings, too.
_MAY_BE_TEXT = {kinds.DOC, kinds.XLS, kinds.RTF, kinds.OUTLOOK, kinds.MBOX, "image/svg+xml"}


def _of_ole(path: Path, claimed: str) -> str:
    with olefile.OleFileIO(str(path)) as container:
        # Bit 0 of byte 11 is the flag with which Word marks an encrypted document.
        is_locked = container.exists("WordDocument") and container.openstream("WordDocument").read(12)[11] & 1
        if is_locked or container.exists("EncryptedPackage") or container.exists("EncryptedSummary"):
            raise Unreadable(ENCRYPTED)
        return next((kind for name, kind in _OLE_STREAMS.items() if container.exists(name)), claimed)


def _of_zip(path: Path) -> str:
    with zipfile.ZipFile(path) as package:
        names = set(package.namelist())
        if "mimetype" in names:
            declared = package.open("mimetype").read(100).decode(errors="replace").strip().removesuffix("-template")
            if "META-INF/manifest.xml" in names and b"encryption-data" in package.read("META-INF/manifest.xml"):
                raise Unreadable(ENCRYPTED)
            if declared in (kinds.ODT, kinds.ODS, kinds.ODP, kinds.EPUB):
                return declared
    return next((kind for name, kind in _ZIP_PARTS.items() if name in names), kinds.ZIP)


def _is_mail(text: str) -> bool:
    headers = _HEADERS.match(text)
    return bool(headers and _TRANSPORT.search(headers[0]) and re.search(r"^from:", headers[0], re.I | re.M))


def _of_text(text: str, claimed: str) -> str:
    if text.startswith("From ") and (claimed == kinds.MBOX or _is_mail(text.partition("\n")[2])):
        return kinds.MAIL if claimed == kinds.MAIL else kinds.MBOX
    if _is_mail(text) or (claimed == kinds.MAIL and _HEADERS.match(text)):
        return kinds.MAIL
    if _HTML.match(text):
        return kinds.HTML
    schema = kinds.schema_of(claimed)
    if schema in ("PlainText", "HyperText", "Table"):
        return claimed
    if schema in ("Pages", "Workbook", "Package", "Image") and claimed not in _MAY_BE_TEXT:
        raise Unreadable(f"The file is broken: its content is not the {claimed} that its name promises.")
    return kinds.TEXT


def detect(path: Path, claimed: str) -> str:
    with path.open("rb") as stream:
        head = stream.read(1 << 16)
    if not head:
        if kinds.schema_of(claimed) in ("PlainText", "Document"):
            return kinds.TEXT
        raise Unreadable("The file is empty.")
    if head.startswith(olefile.MAGIC):
        return _of_ole(path, claimed)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _of_zip(path)
    if head[257:263] in (b"ustar\x00", b"ustar "):
        return kinds.TAR
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, head):
            return kind
    if encoding := encoding_of(head):
        return _of_text(head.decode(encoding, errors="replace").lstrip("\ufeff"), claimed)
    with suppress(RuntimeError):
        found = kreuzberg.detect_mime_type(head)
        if not found.startswith("text/"):
            return found
    return UNKNOWN_TYPE if claimed.startswith("text/") else claimed
