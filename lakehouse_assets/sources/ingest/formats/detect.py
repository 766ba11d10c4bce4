"""Telling a file's type by its bytes, since names in a leak are often wrong or absent."""

import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

import filetype
import olefile

from lakehouse_assets.lake.archive import UNKNOWN_TYPE
from lakehouse_assets.readers.encodings import encoding_of
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Unreadable
from lakehouse_assets.sources.ingest.text import COLOUR_CODE

_SIGNATURES = {
    re.compile(signature, re.S): kind
    for signature, kind in {
        rb".{257}ustar[\x00 ]": kinds.TAR,
        rb"\x1f\x8b\x08": kinds.GZIP,
        rb"BZh\d1AY&SY": kinds.BZIP2,
        rb"\xfd7zXZ\x00": kinds.XZ,
        rb"\x28\xb5\x2f\xfd": kinds.ZSTD,
        rb"7z\xbc\xaf\x27\x1c": kinds.SEVEN_ZIP,
        rb"Rar!\x1a\x07": kinds.RAR,
        rb"MSCF\x00{4}": kinds.CAB,
        rb".{32768}\x01CD001": kinds.ISO,
        rb"!BDN.{4}S[MO]": kinds.PST,
        rb"\x78\x9f\x3e\x22": kinds.TNEF,
        rb"\s*%PDF-|.{0,1024}?%PDF-\d\.\d\s+(?:%[\x80-\xff]|\d+ 0 obj)": kinds.PDF,
        rb"\s*\{\\rt": kinds.RTF,
        rb"AT&TFORM": kinds.DJVU,
        rb"\x00\x01\x00\x00Standard (?:Jet|ACE) DB": kinds.ACCESS,
        rb"SQLite format 3\x00": kinds.SQLITE,
        rb"\x01\x00\x00\x00.{36} EMF": kinds.EMF,
        rb"\xd7\xcd\xc6\x9a|[\x01\x02]\x00\x09\x00\x00[\x01\x03]": kinds.WMF,
    }.items()
}
_OLE_STREAMS = {
    "__properties_version1.0": kinds.OUTLOOK,
    "WordDocument": kinds.DOC,
    "Workbook": kinds.XLS,
    "Book": kinds.XLS,
    "PowerPoint Document": kinds.PPT,
}
_ZIP_PARTS = {
    r"word/document\d*\.xml": kinds.DOCX,
    r"xl/workbook\.xml": kinds.XLSX,
    r"xl/workbook\.bin": kinds.XLSB,
    r"ppt/presentation\.xml": kinds.PPTX,
}
_PROLOGUE = r"\s*(?:<\?xml[^>]*>\s*)?(?:(?><!--.*?-->)\s*)*+"
_STARTS = {
    re.compile(start, re.I | re.S): kind
    for start, kind in {
        _PROLOGUE + r"<(?:(?:!doctype html|html|head|body)\b|table\b.*<t[dh]\b)": kinds.HTML,
        r"\s*<\?xml[^>]*>\s*<\?mso-application progid=.Word": kinds.WORD_XML,
        _PROLOGUE + r"<(?:!doctype svg|svg)\b": kinds.SVG,
        r"\s*BEGIN:VCARD": kinds.VCARD,
        r"\s*BEGIN:VCALENDAR": kinds.CALENDAR,
    }.items()
}
_HEADERS = re.compile(r"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+")
_TRANSPORT = re.compile(r"^(?:message-id|mime-version|received|return-path):", re.I | re.M)
_SENT = re.compile(r"^from:|^content-type: *multipart/", re.I | re.M)
# Programs save plain text under these endings, too.
_MAY_BE_TEXT = {kinds.DOC, kinds.XLS, kinds.RTF, kinds.OUTLOOK, kinds.MBOX, kinds.SVG}
_PLAIN_READERS = ("plain", "markup", "tables")


class Encrypted(Exception):
    """An Office file, whose type may show only once it is decrypted."""


def excel_records(workbook: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind of each record of an .xls file's stream, and where its data starts and ends."""
    place = 0
    while place + 4 <= len(workbook):
        kind, size = struct.unpack_from("<HH", workbook, place)
        yield kind, place + 4, (place := place + 4 + size)


def _has_excel_password(container: olefile.OleFileIO) -> bool:
    """The record FILEPASS is among the first."""
    start = container.openstream("Workbook").read(200) if container.exists("Workbook") else b""
    return any(kind == 0x2F for kind, _, _ in excel_records(start))


def _of_ole(path: Path, is_decrypted: bool) -> str:
    with olefile.OleFileIO(str(path)) as container:
        # Bit 0 of byte 11 is the flag with which Word marks an encrypted document.
        is_locked = container.exists("WordDocument") and container.openstream("WordDocument").read(12)[11] & 1
        is_locked = is_locked or container.exists("EncryptedPackage") or container.exists("EncryptedSummary")
        if not is_decrypted and (is_locked or _has_excel_password(container)):
            raise Encrypted
        return next((kind for name, kind in _OLE_STREAMS.items() if container.exists(name)), UNKNOWN_TYPE)


def _of_zip(path: Path) -> str:
    if not zipfile.is_zipfile(path):
        return kinds.ZIP
    try:
        with zipfile.ZipFile(path) as package:
            names = [name.lower().replace("\\", "/") for name in package.namelist()]
            declared = package.open("mimetype").read(100).decode().strip() if "mimetype" in names else ""
    except (zipfile.BadZipFile, RuntimeError, ValueError, KeyError):
        return kinds.ZIP
    if (declared := declared.removesuffix("-template")) in (kinds.ODT, kinds.ODS, kinds.ODP, kinds.ODG, kinds.EPUB):
        return declared
    parts = names if "[content_types].xml" in names else []
    return next((kind for part, kind in _ZIP_PARTS.items() for name in parts if re.fullmatch(part, name)), kinds.ZIP)


def _is_dbf(head: bytes) -> bool:
    """It has no signature, but a header whose list of fields adds up to the size of a record."""
    if len(head) < 65 or head[0] & 7 > 5:
        return False
    header_size, record_size = struct.unpack_from("<HH", head, 8)
    total = 1
    for place in range(32, min(header_size, len(head)), 32):
        if head[place] == 0x0D:
            return bool(total == record_size > 1)
        total += int.from_bytes(
            head[place + 16 : place + (18 if head[place + 11 : place + 12] == b"C" else 17)], "little"
        )
    return False


def _is_mail(text: str) -> bool:
    headers = _HEADERS.match(text)
    return bool(headers and _TRANSPORT.search(headers[0]) and _SENT.search(headers[0]))


def _of_text(text: str, claimed: str) -> str:
    first, _, rest = (text := re.sub(r"\r\n?", "\n", text).lstrip("\ufeff\n")).partition("\n")
    if text.startswith("From ") and (claimed in (kinds.MBOX, kinds.MAIL) or _is_mail(rest)):
        has_more = re.search(r"\n\nFrom \S+ +\w{3} \w{3} .*\n[!-9;-~]+:", rest)
        return kinds.MAIL if claimed == kinds.MAIL and not has_more else kinds.MBOX
    if first.strip().isdigit() and (_is_mail(rest) or (claimed == kinds.EMLX and _HEADERS.match(rest))):
        return kinds.EMLX
    if _is_mail(text) or (claimed == kinds.MAIL and _HEADERS.match(text)):
        return kinds.MAIL
    for start, kind in _STARTS.items():
        if start.match(text):
            return kind
    schema, reader = kinds.kind_of(claimed)
    if reader in _PLAIN_READERS:
        return claimed
    if schema in ("Pages", "Workbook", "Package", "Image") and claimed not in _MAY_BE_TEXT:
        raise Unreadable(f"The file is broken: its content is not the {claimed} that its name promises.")
    return kinds.TEXT


def signed_as(head: bytes) -> str | None:
    return next((kind for signature, kind in _SIGNATURES.items() if signature.match(head)), None)


def detect(path: Path, claimed: str, *, is_decrypted: bool = False) -> str:
    if claimed == kinds.SHEET:
        return claimed
    with path.open("rb") as stream:
        head = stream.read(1 << 16)
    if not head:
        if kinds.schema_of(claimed) in ("PlainText", "Document"):
            return kinds.TEXT
        raise Unreadable("The file is empty.")
    if head.startswith(olefile.MAGIC):
        return _of_ole(path, is_decrypted)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _of_zip(path)
    if kind := signed_as(head):
        return kind
    if _is_dbf(head):
        return kinds.DBF
    # Short signatures also begin words, but a text has no control codes.
    guess: str = (re.search(rb"[\x00-\x08]", head[:256]) and filetype.guess_mime(head)) or ""
    if guess.startswith(("image/", "audio/", "video/")) and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return guess
    if encoding := encoding_of(re.sub(COLOUR_CODE.encode(), b"", head)):
        return _of_text(head.decode(encoding, errors="replace"), claimed)
    # Mail may hold attachments that are not encoded.
    if (kind := _of_text(head.decode("latin-1"), UNKNOWN_TYPE)) in (kinds.MAIL, kinds.MBOX):
        return kind
    return claimed if kinds.kind_of(claimed).reader in ("media", "databases", "packages", "pdf") else UNKNOWN_TYPE
