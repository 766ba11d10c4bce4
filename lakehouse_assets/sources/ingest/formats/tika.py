"""Apache Tika, as a native library: for the older Office formats, and for every file that has no other reader."""

import os
import re
from pathlib import Path

import iscc_tika

from lakehouse_assets import limits
from lakehouse_assets.sources.ingest.content import LOCKED, Hindered, Unreadable
from lakehouse_assets.sources.ingest.formats import markup, plain
from lakehouse_assets.sources.ingest.reading import Reading

_OFFICE = iscc_tika.OfficeParserConfig().set_include_deleted_content(True).set_include_headers_and_footers(True)
_EXTRACTOR = (
    iscc_tika.Extractor()
    .set_xml_output(True)
    .set_extract_string_max_length(2 * limits.TEXT_BYTES)
    .set_ocr_config(iscc_tika.TesseractOcrConfig().set_skip_ocr(True))
    .set_pdf_config(iscc_tika.PdfParserConfig().set_ocr_strategy(iscc_tika.PdfOcrStrategy.NO_OCR))
    .set_office_config(_OFFICE)
)
_PROPERTIES = {"dc:title": "title", "dc:creator": "author", "meta:last-author": "author", "meta:keyword": "keywords"}
_PROPERTIES |= {"dc:description": "summary", "cp:subject": "summary", "w:Comments": "summary"}
_PROPERTIES |= {"dcterms:created": "authoredAt", "dcterms:modified": "modifiedAt"}
_JAVA = re.compile(r'^\w+\("|"\)$|@[0-9a-f]+|Parse error occurred : |(?:[a-z]+\.){2,}|\w+Exception: ')
PAGE_MARK = "\ue000"
"""Tika drops the page breaks of a text, but not a character that is put in their place."""
_PICTURE_NAME = re.compile(r"(?:image|file_)?\d+\.(?:png|jpe?g|[ew]mf|bmp|dib|pict|tiff?|unknown)")


def _plain(message: str) -> str:
    """Without the names and addresses of Java's classes."""
    return _JAVA.sub("", message.partition("\n")[0])


def _extract(path: Path) -> tuple[str, dict[str, list[str]]]:
    # Tika would start Tesseract for each file, only to see that it is there.
    programs, os.environ["PATH"] = os.environ.get("PATH", ""), os.devnull
    try:
        xhtml, metadata = _EXTRACTOR.extract_file_to_string(str(path))
    except TypeError as error:  # The binding raises every error as this.
        raise ValueError(_plain(str(error))) from None
    finally:
        os.environ["PATH"] = programs
    plain.check_size(len(xhtml))
    # An HTML parser would take <div/> for the start of an element.
    return re.sub(r"<(\w+)([^<>]*)/>", r"<\1\2></\1>", xhtml), metadata


def text_of(path: Path) -> str:
    return markup.text_of(markup.parse(_extract(path)[0]))


def fill(reading: Reading, path: Path) -> str:
    """Gives the type that Tika takes the file for."""
    content, (xhtml, metadata) = reading.content, _extract(path)
    for key, prop in _PROPERTIES.items():
        content.add(**{prop: metadata.get(key)})
    root = markup.parse(xhtml.replace("\ufffd", ""))
    # It lists the pictures, under names that it makes up.
    for heading in root.xpath("//div[@class='package-entry']/h1"):
        if _PICTURE_NAME.fullmatch(heading.text or ""):
            heading.text = ""
    for picture in root.iter("img"):
        if _PICTURE_NAME.fullmatch(picture.get("alt", "")):
            picture.set("alt", "")
    text = markup.text_of(root, lambda element: element.get("class") == "slide").replace(PAGE_MARK, markup.PAGE_BREAK)
    content.pages = text.removeprefix(markup.PAGE_BREAK).split(markup.PAGE_BREAK)
    for warning in metadata.get("X-TIKA:warning", []):
        raise Hindered(LOCKED) if "Encrypted" in warning else ValueError(_plain(warning))
    for error in metadata.get("X-TIKA:EXCEPTION:embedded_exception", []):
        # Pictures are not left to Tika.
        if not re.search(r"parser\.image|ZeroByte|[EW]MF", error):
            content.lose(f"An embedded object is broken: {_plain(error)}.")
    return metadata.get("Content-Type", [content.mime_type])[0].partition(";")[0]


def read(reading: Reading) -> None:
    # The signature of a mail has no text.
    if reading.name.endswith(".p7s"):
        return
    content, found = reading.content, fill(reading, reading.path)
    content.mime_type = found
    if not content.text.strip():
        raise Unreadable(f"There is no reader for {found}.")
