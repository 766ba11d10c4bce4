"""PDF: pdfium gives the text and draws the scans, and qpdf gives what lies beside the pages."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import pikepdf
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image

from lakehouse_assets.sources.ingest.content import LOCKED, Hindered, Scan
from lakehouse_assets.sources.ingest.formats import markup
from lakehouse_assets.sources.ingest.reading import Reading, flat
from lakehouse_assets.sources.ingest.text import BREAK, mended, with_new_lines

_INFO = {"/Title": "title", "/Author": "author", "/Subject": "summary", "/Keywords": "keywords"}
_INFO |= {"/Creator": "generator", "/Producer": "generator"}
_DATES = {"/CreationDate": "authoredAt", "/ModDate": "modifiedAt"}
_XMP = {"dc:title": "title", "dc:creator": "author", "dc:description": "summary", "dc:subject": "keywords"}
_LEAST_IMAGE_SHARE = 0.002
"""Of a page. That is a strip of five centimetres with one line of text."""
_BROKEN = "The file is broken in places, so some of its text may be missing."
_MANY_PATHS = 30
_DPI, _LARGEST_SIDE = 250, 5000
_LOST = re.compile(
    r"error decoding stream|unexpected EOF|EOF while|unable to find trailer|unable to recover|object .* not found"
)


def is_garbage(text: str) -> bool:
    """A font without a character map gives glyph numbers, which read as control codes and punctuation."""
    marks = re.sub(rf"[\s._\-–—…·=*|{BREAK}]", "", text)
    unmapped = len(re.findall("[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]", marks))
    punctuation = len(re.findall(r"[!-/:-@\[-`{-~]", marks))
    return unmapped * 5 > len(marks) or punctuation * 3 > len(marks) * 2


def _objects(page: pdfium.PdfPage) -> Iterator[tuple[Any, int, float]]:
    """Each with its type, and the factor by which the forms around it change its area."""
    waiting = [(raw.FPDFPage_GetObject(page, number), 1.0) for number in range(raw.FPDFPage_CountObjects(page))]
    while waiting:
        item, factor = waiting.pop()
        if (kind := raw.FPDFPageObj_GetType(item)) == raw.FPDF_PAGEOBJ_FORM:
            raw.FPDFPageObj_GetMatrix(item, matrix := raw.FS_MATRIX())
            factor *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
            count = raw.FPDFFormObj_CountObjects(item)
            waiting += [(raw.FPDFFormObj_GetObject(item, number), factor) for number in range(count)]
        else:
            yield item, kind, factor


def _area(item: Any) -> float:
    left, bottom, right, top = sides = [ctypes.c_float() for _ in range(4)]
    raw.FPDFPageObj_GetBounds(item, *sides)
    return (right.value - left.value) * (top.value - bottom.value)


def _has_scan(page: pdfium.PdfPage, text: str) -> bool:
    """Whether enough of it is image, or is drawn in so many shapes that those may be its letters."""
    covered, paths = 0.0, 0
    for item, kind, factor in _objects(page):
        covered += _area(item) * factor if kind == raw.FPDF_PAGEOBJ_IMAGE else 0
        paths += raw.FPDFPath_CountSegments(item) // 10 if kind == raw.FPDF_PAGEOBJ_PATH else 0
    width, height = page.get_size()
    return bool(covered > _LEAST_IMAGE_SHARE * width * height) or paths > _MANY_PATHS + len(text)


def _text(page: pdfium.PdfPage) -> str:
    with closing(page.get_textpage()) as layer:
        text: str = layer.get_text_range()
    return text.replace("\x02", BREAK)


def image_of(scan: Scan) -> Image.Image:
    """Without the text that was read already."""
    with closing(pdfium.PdfDocument(scan.path)) as document, closing(document[scan.frame]) as page:
        for item, kind, _ in [] if is_garbage(_text(page)) else _objects(page):
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                raw.FPDFPageObj_SetIsActive(item, False)
        # What is cropped away is still in the file.
        if whole := page.get_mediabox(fallback_ok=False):
            page.set_cropbox(*whole)
        scale = min(_DPI / 72, _LARGEST_SIDE / max(page.get_size()))
        image: Image.Image = page.render(scale, grayscale=True).to_pil().copy()
    return image


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, pikepdf.String):
        yield str(value)
    elif isinstance(value, pikepdf.Stream):
        yield str(pikepdf.String(value.read_bytes()))
    elif isinstance(value, pikepdf.Array):
        yield from (str(item) for item in value.as_list() if isinstance(item, pikepdf.String))


class _Beside:
    """What is no part of a page's own text."""

    def __init__(self, reading: Reading, document: pikepdf.Pdf) -> None:
        self.reading, self.document, self._seen = reading, document, set[tuple[int, int]]()

    def _is_new(self, item: Any) -> bool:
        if not isinstance(item, pikepdf.Dictionary | pikepdf.Stream) or item.objgen in self._seen:
            return False
        self._seen |= {item.objgen} - {(0, 0)}
        return True

    def attach(self, specification: Any) -> None:
        if isinstance(specification, pikepdf.Dictionary) and "/EF" in specification:
            name = flat(str(specification.get("/UF") or specification.get("/F") or "attachment").rpartition("\\")[2])
            with self.reading.part(f'The attachment "{name}"'):
                stream: Any = specification.EF.get("/F", specification.EF.get("/UF"))
                if self._is_new(stream):
                    self.reading.add_member(name, stream.read_bytes())

    def annotation(self, item: Any) -> Iterator[str]:
        """A note with its author, a link's target, or what is filled into a field."""
        is_field = item.get("/Subtype", "/Widget") == "/Widget"
        for key in ("/Contents", "/TU", "/V") if is_field else ("/T", "/Subj", "/Contents"):
            yield from _strings(item.get(key))
        if isinstance(chosen := item.get("/V"), pikepdf.Name) and chosen not in ("/Off", "/Yes", "/On"):
            yield str(chosen)[1:]
        # A list may store another value than it shows.
        options = item.get("/Opt")
        for pair in map(list, map(_strings, options.as_list() if isinstance(options, pikepdf.Array) else [])):
            yield from pair[1:] if pair[:1] and pair[0] in _strings(chosen) else []
        if "/Contents" not in item:
            yield from (markup.text_of(markup.parse(rich)) for rich in _strings(item.get("/RC")))
        if isinstance(signature := item.get("/V"), pikepdf.Dictionary):
            yield from (text for key in ("/Name", "/Reason", "/Location") for text in _strings(signature.get(key)))
        if isinstance(action := item.get("/A"), pikepdf.Dictionary):
            yield from (text for key in ("/URI", "/F") for text in _strings(action.get(key)))
        self.attach(item.get("/FS"))

    def _tree(self, waiting: list[Any], *links: str) -> Iterator[Any]:
        """Each node once, however they refer to each other."""
        waiting.reverse()
        while waiting:
            if isinstance(item := waiting.pop(), pikepdf.Array):
                waiting += reversed(list(item.as_list()))
            elif self._is_new(item):
                yield item
                waiting += [item.get(link) for link in links]

    def draws_more(self, number: int) -> bool:
        """Stamps and patterns show on a page, but are none of its objects."""
        page: Any = self.document.pages[number].obj
        patterns = (page.get("/Resources") or {}).get("/Pattern") or {}
        has_picture = any("/XObject" in (patterns[name].get("/Resources") or {}) for name in patterns.keys())  # noqa: SIM118
        notes = (it for it in page.get("/Annots") or [] if isinstance(it, pikepdf.Dictionary))
        return has_picture or any("/AP" in it and it.get("/Subtype") in ("/Stamp", "/Watermark") for it in notes)

    def of_page(self, number: int) -> Iterator[str]:
        page = self.document.pages[number].obj
        for item in self._tree([page.get("/Annots")], "/Parent"):
            yield from self.annotation(item)
        # pdfium reads as much of a damaged stream as it can, and says nothing.
        for stream in self._tree([page.get("/Contents")]):
            stream.read_bytes()

    def of_document(self) -> Iterator[str]:
        root = self.document.Root
        form = root.get("/AcroForm") or pikepdf.Dictionary()
        for item in self._tree([form.get("/Fields")], "/Kids"):
            yield from self.annotation(item)
        for item in self._tree([root.get("/Outlines")], "/Next", "/First"):
            yield from _strings(item.get("/Title"))
        if packets := b"".join(packet.read_bytes() for packet in self._tree([form.get("/XFA")])):
            parts = markup.parse_xml(packets.strip()).xpath("//*[local-name()='datasets' or local-name()='text']")
            yield from (markup.flattened(part, ()) for part in parts)
        for attached in self.document.attachments.values():
            self.attach(attached.obj)
        for item in self._tree([root.get("/AF")]):
            self.attach(item)

    def describe(self) -> None:
        content, info = self.reading.content, self.document.trailer.get("/Info") or pikepdf.Dictionary()
        for key, prop in _INFO.items():
            content.add(**{prop: list(_strings(info.get(key)))})
        for key, prop in _DATES.items():
            with suppress(ValueError, TypeError, KeyError):
                content.add(**{prop: pikepdf.models.metadata.decode_pdf_date(str(info[key])).isoformat()})
        described = self.document.open_metadata() if "/Metadata" in self.document.Root else {}
        for key, prop in _XMP.items():
            found = described.get(key)
            content.add(**{prop: sorted(found, key=str) if isinstance(found, list | set) else found})


def _rewrite(reading: Reading, document: pikepdf.Pdf) -> None:
    reading.path = reading.new_file()
    document.save(reading.path)


def _opened(reading: Reading, structure: pikepdf.Pdf | None) -> pdfium.PdfDocument:
    """qpdf can mend a file that has lost its table of objects, as one that is cut short has."""
    with suppress(pdfium.PdfiumError):
        return pdfium.PdfDocument(reading.path)
    if structure is not None:
        reading.content.lose(_BROKEN)
        _rewrite(reading, structure)
    return pdfium.PdfDocument(reading.path)


def _unlocked(reading: Reading) -> pikepdf.Pdf:
    for password in ["", *reading.passwords]:
        with suppress(pikepdf.PasswordError):
            document = pikepdf.open(reading.path, password=password)
            if password:
                # So that OCR needs no password.
                _rewrite(reading, document)
            return document
    raise Hindered(LOCKED)


def read(reading: Reading) -> None:
    content, structure = reading.content, None
    try:
        structure = _unlocked(reading)
    except pikepdf.PdfError as error:
        content.fail(error)
    with closing(_opened(reading, structure)) as document:
        content.pages = [""] * len(document)
        for number in range(len(document)):
            with reading.part(label := f"Page {number + 1}"), closing(document[number]) as page:
                is_unmapped = is_garbage(text := _text(page))
                content.pages[number] = "" if is_unmapped else mended(text)
                if is_unmapped or _has_scan(page, text):
                    content.scans.append(Scan(number, label, reading.path, "pdf", number))
    if structure is None:
        return
    with structure:
        beside, scanned = _Beside(reading, structure), {scan.page for scan in content.scans}
        for number in range(min(len(content.pages), len(structure.pages))):
            with reading.part(label := f"Page {number + 1}"):
                if number not in scanned and beside.draws_more(number):
                    content.scans.append(Scan(number, label, reading.path, "pdf", number))
                for text in beside.of_page(number):
                    content.pages[number] += f"\n{text}"
        with reading.part("The form or outline"):
            content.pages[-1] = with_new_lines(content.pages[-1], "\n".join(beside.of_document()))
        with reading.part("The description"):
            beside.describe()
        if len(structure.pages) > len(content.pages) or any(map(_LOST.search, structure.get_warnings())):
            content.lose(_BROKEN)
