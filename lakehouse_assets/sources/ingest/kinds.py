"""The formats that the ingestor knows, and the schema that each becomes."""

from pathlib import PurePosixPath

from lakehouse_assets.lake.archive import UNKNOWN_TYPE, File

PDF, RTF, EPUB = "application/pdf", "application/rtf", "application/epub+zip"
DOC, XLS, PPT = "application/msword", "application/vnd.ms-excel", "application/vnd.ms-powerpoint"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
XLSB = "application/vnd.ms-excel.sheet.binary.macroEnabled.12"
ODT, ODS, ODP = (f"application/vnd.oasis.opendocument.{kind}" for kind in ("text", "spreadsheet", "presentation"))
MAIL, OUTLOOK, MBOX = "message/rfc822", "application/vnd.ms-outlook", "application/mbox"
ZIP, TAR = "application/zip", "application/x-tar"
GZIP, BZIP2, XZ = "application/gzip", "application/x-bzip2", "application/x-xz"
TEXT, HTML, CSV, TSV = "text/plain", "text/html", "text/csv", "text/tab-separated-values"

_SCHEMATA = {
    **dict.fromkeys([PDF, RTF, EPUB, DOC, DOCX, PPT, PPTX, ODT, ODP], "Pages"),
    **dict.fromkeys([XLS, XLSX, XLSB, ODS], "Workbook"),
    **dict.fromkeys([MAIL, OUTLOOK], "Email"),
    **dict.fromkeys([ZIP, TAR, GZIP, BZIP2, XZ, MBOX], "Package"),
    **dict.fromkeys([CSV, TSV], "Table"),
    HTML: "HyperText",
    "application/json": "PlainText",
}
_FAMILIES = {"text": "PlainText", "image": "Image", "audio": "Audio", "video": "Video"}
# Python's own table lacks these.
_EXTENSIONS = (
    {"docx": DOCX, "xlsx": XLSX, "xlsm": XLSX, "xlsb": XLSB, "pptx": PPTX, "odt": ODT, "ods": ODS, "odp": ODP}
    | {"rtf": RTF, "epub": EPUB, "msg": OUTLOOK, "mbox": MBOX, "md": "text/markdown", "webp": "image/webp"}
    | {"gz": GZIP, "tgz": GZIP, "bz2": BZIP2, "xz": XZ, "xhtml": HTML}
)


def claimed_type(file: File) -> str:
    """The type that a file's metadata or name gives it, whatever its bytes are."""
    if file.mime_type != UNKNOWN_TYPE:
        return file.mime_type
    return _EXTENSIONS.get(PurePosixPath(file.name).suffix[1:].lower(), UNKNOWN_TYPE)


def schema_of(mime_type: str) -> str:
    return _SCHEMATA.get(mime_type) or _FAMILIES.get(mime_type.partition("/")[0], "Document")
