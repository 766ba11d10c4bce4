"""Word, PowerPoint and Excel files before 2007, RTF and EPUB. Tika gives their text, but not what lies in them."""

import base64
import re
import struct
import zipfile
import zlib
from pathlib import Path

import olefile

from lakehouse_assets import limits
from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.formats import detect, embedded, tika
from lakehouse_assets.sources.ingest.reading import Reading
from lakehouse_assets.sources.ingest.text import with_new_lines, without_header_codes

_MACROS = "_VBA_PROJECT".encode("utf-16-le")
_WITH_PICTURES = {"data", "pictures", "worddocument", "0table", "1table"}
_DRAWINGS, _CONTINUED = 0xEB, 0x3C
# PowerPoint's record for an embedded object: its size in the file, its size when inflated, and its deflated bytes.
_SLIDE_OBJECT = re.compile(rb"\x10\x00\x11\x10.{8}(?=\x78)", re.S)
_RTF_DATA = re.compile(
    rb"\\(objdata|pngblip|jpegblip|emfblip|wmetafile\d|dibitmap\d)(?:\\[a-z]+-?\d*|\{[^{}]*\}|\s)*+([0-9a-fA-F\s]+)"
)


def _drawings(workbook: bytes) -> bytes:
    """Excel cuts its pictures into records of 8 KB."""
    is_drawing, found = False, []
    for kind, start, end in detect.excel_records(workbook):
        if is_drawing := kind == _DRAWINGS or (is_drawing and kind == _CONTINUED):
            found.append(workbook[start:end])
    return b"".join(found)


def _slide_objects(reading: Reading, stream: bytes) -> None:
    for number, found in enumerate(_SLIDE_OBJECT.finditer(stream), 1):
        with reading.part(f"The embedded object {number}"):
            data = zlib.decompressobj().decompress(memoryview(stream)[found.end() :], limits.TEXT_BYTES)
            if _MACROS not in data:
                embedded.add(reading, f"embedded-{number}", [data])


def _in_compound_file(reading: Reading) -> None:
    with olefile.OleFileIO(str(reading.path)) as container:
        for path in container.listdir():
            if (name := path[-1].lower()) in _WITH_PICTURES:
                formats.pictures.carve(reading, container.openstream(path).read())
            elif name == "workbook":
                formats.pictures.carve(reading, _drawings(container.openstream(path).read()))
            elif name == "powerpoint document":
                _slide_objects(reading, container.openstream(path).read())
        for file in embedded.files_in(container, "embedded"):
            reading.add_member(*file)


def _in_rtf(reading: Reading) -> None:
    for number, found in enumerate(_RTF_DATA.finditer(reading.path.read_bytes()), 1):
        digits = b"".join(found[2].split())
        data = bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
        if found[1] != b"objdata":
            formats.pictures.carve(reading, data)
            continue
        with reading.part(f"The embedded object {number}"):
            # After a version and a type come its class, two more names, and its bytes, each after its length.
            place, fields = 8, []
            for _ in range(4):
                size = struct.unpack_from("<I", data, place)[0]
                fields.append(data[place + 4 : (place := place + 4 + size)])
            if fields[0].startswith(b"Package") and not fields[3].startswith(olefile.MAGIC):
                reading.add_member(*embedded.unwrapped(fields[3]))
            elif data[4] == 2:  # and not a link
                embedded.add(reading, f"embedded-{number}", [fields[3]])


def _in_xml(reading: Reading) -> None:
    for found in re.finditer(rb"<\w+:bin(?:ary)?Data\b[^>]*>([\w+/=\s]+)", reading.path.read_bytes()):
        formats.pictures.carve(reading, base64.b64decode(found[1] + b"=="))


def _in_epub(reading: Reading) -> None:
    with zipfile.ZipFile(reading.path) as package:
        embedded.check_package(reading, package)
        for name in (name for name in package.namelist() if re.search(r"(?i)\.(?:png|jpe?g|gif|webp)$", name)):
            with reading.part(label := f'The picture "{name}"'):
                formats.pictures.add(reading, package.read(name), label)


def _prepared_rtf(reading: Reading) -> Path:
    """With its page breaks marked. Tika drops text until a table of fonts or a paragraph ends the header."""
    mark = rb"{\\uc0\\u%d}" % (ord(tika.PAGE_MARK) - 65536)
    data = re.sub(rb"(?<!\\)\\page(?:bb)?(?![a-z0]) ?", mark, reading.path.read_bytes().lstrip())
    return reading.write(data if rb"\fonttbl" in data else re.sub(rb"^\{\\rtf\d?", rb"\g<0>\\pard", data)).path


def read(reading: Reading) -> None:
    content = reading.content
    with reading.part("The part with comments and drawings" if content.mime_type == kinds.XLS else "The file"):
        tika.fill(reading, _prepared_rtf(reading) if content.mime_type == kinds.RTF else reading.path)
    if content.mime_type == kinds.XLS:
        content.pages = [without_header_codes(content.text)]
        with reading.part("The file"):
            content.pages = [with_new_lines(formats.sheets.add(reading), content.text)]
    ways = {kinds.RTF: _in_rtf, kinds.EPUB: _in_epub, kinds.WORD_XML: _in_xml}
    ways.get(content.mime_type, _in_compound_file)(reading)
