"""The formats that the ingestor knows, with the schema that each becomes and the reader that it has."""

from pathlib import PurePosixPath
from typing import NamedTuple

from lakehouse_assets.lake.archive import UNKNOWN_TYPE, File

PDF, RTF, EPUB, DJVU = "application/pdf", "application/rtf", "application/epub+zip", "image/vnd.djvu"
DOC, XLS, PPT = "application/msword", "application/vnd.ms-excel", "application/vnd.ms-powerpoint"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
XLSB = "application/vnd.ms-excel.sheet.binary.macroEnabled.12"
ODT, ODS, ODP, ODG = (
    f"application/vnd.oasis.opendocument.{kind}" for kind in ("text", "spreadsheet", "presentation", "graphics")
)
MAIL, EMLX, MBOX = "message/rfc822", "message/x-emlx", "application/mbox"
OUTLOOK, PST, TNEF = "application/vnd.ms-outlook", "application/vnd.ms-outlook-pst", "application/vnd.ms-tnef"
ZIP, TAR, SEVEN_ZIP, RAR = "application/zip", "application/x-tar", "application/x-7z-compressed", "application/vnd.rar"
CAB, ISO = "application/vnd.ms-cab-compressed", "application/x-iso9660-image"
GZIP, BZIP2, XZ, ZSTD = "application/gzip", "application/x-bzip2", "application/x-xz", "application/zstd"
TEXT, HTML, CSV, TSV = "text/plain", "text/html", "text/csv", "text/tab-separated-values"
SHEET, CHARSET = "text/csv; source=sheet", "; charset="
DBF, ACCESS, SQLITE = "application/x-dbf", "application/x-msaccess", "application/vnd.sqlite3"
VCARD, CALENDAR, SVG, JSON = "text/vcard", "text/calendar", "image/svg+xml", "application/json"
WORD_XML = "application/vnd.ms-wordml"
EMF, WMF = "image/emf", "image/wmf"

READERS = dict.fromkeys(["cards", "databases", "djvu", "legacy", "mail", "mailboxes", "markup", "media"], 1)
READERS |= dict.fromkeys(["ooxml", "opendocument", "outlook", "packages", "pdf", "pictures", "plain", "tables"], 1)
READERS |= {"tika": 1}
"""The version of each module in `formats`. Raise it when the module reads more, and its documents are read again."""
OCR_VERSION = 1


class Kind(NamedTuple):
    schema: str
    reader: str


_KINDS = {
    mime_type: Kind(schema, reader)
    for schema, reader, mime_types in [
        ("Pages", "pdf", [PDF]),
        ("Pages", "djvu", [DJVU]),
        ("Pages", "ooxml", [DOCX, PPTX]),
        ("Pages", "opendocument", [ODT, ODP, ODG]),
        ("Pages", "legacy", [DOC, PPT, RTF, EPUB, WORD_XML]),
        ("Workbook", "ooxml", [XLSX, XLSB]),
        ("Workbook", "opendocument", [ODS]),
        ("Workbook", "legacy", [XLS]),
        ("Workbook", "databases", [ACCESS, SQLITE]),
        ("Table", "databases", [DBF]),
        ("Table", "tables", [CSV, TSV, SHEET]),
        ("Email", "mail", [MAIL, EMLX]),
        ("Email", "outlook", [OUTLOOK, TNEF]),
        ("Package", "mailboxes", [MBOX, PST]),
        ("Package", "packages", [ZIP, TAR, SEVEN_ZIP, RAR, CAB, ISO, GZIP, BZIP2, XZ, ZSTD]),
        ("HyperText", "markup", [HTML]),
        ("PlainText", "cards", [VCARD, CALENDAR]),
        ("PlainText", "plain", [JSON]),
    ]
    for mime_type in mime_types
}
_FAMILIES = {
    "text": Kind("PlainText", "plain"),
    "image": Kind("Image", "pictures"),
    "audio": Kind("Audio", "media"),
    "video": Kind("Video", "media"),
}
# Python's own table lacks these.
_EXTENSIONS = (
    {"docx": DOCX, "xlsx": XLSX, "xlsm": XLSX, "xlsb": XLSB, "pptx": PPTX, "odt": ODT, "ods": ODS, "odp": ODP}
    | {"rtf": RTF, "epub": EPUB, "msg": OUTLOOK, "mbox": MBOX, "md": "text/markdown", "webp": "image/webp"}
    | {"gz": GZIP, "tgz": GZIP, "bz2": BZIP2, "xz": XZ, "xhtml": HTML, "emlx": EMLX, "pst": PST, "ost": PST}
    | {"7z": SEVEN_ZIP, "rar": RAR, "dbf": DBF, "mdb": ACCESS, "accdb": ACCESS, "djvu": DJVU, "ics": CALENDAR}
)


def claimed_type(file: File) -> str:
    """The type that a file's metadata or name gives it, whatever its bytes are."""
    if file.mime_type != UNKNOWN_TYPE:
        return file.mime_type if file.mime_type == SHEET else file.mime_type.partition(CHARSET)[0]
    return _EXTENSIONS.get(PurePosixPath(file.name).suffix[1:].lower(), UNKNOWN_TYPE)


def kind_of(mime_type: str) -> Kind:
    return _KINDS.get(mime_type) or _FAMILIES.get(mime_type.partition("/")[0], Kind("Document", "tika"))


def schema_of(mime_type: str) -> str:
    return kind_of(mime_type).schema
