"""PDF, Word, Excel, PowerPoint and OpenDocument, read by kreuzberg without OCR."""

import mmap
import re
from pathlib import Path
from typing import Any

import kreuzberg

from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Unreadable
from lakehouse_assets.sources.ingest.formats.detect import ENCRYPTED

# Letterheads and footers name companies and accounts, so nothing is tidied away. The cache would keep copies.
SETTINGS = kreuzberg.ExtractionConfig(  # type: ignore[call-arg]
    use_cache=False,
    disable_ocr=True,
    enable_quality_processing=False,
    pages=kreuzberg.PageConfig(extract_pages=True),
    pdf_options=kreuzberg.PdfConfig(top_margin_fraction=0.0, bottom_margin_fraction=0.0),
    content_filter=kreuzberg.ContentFilterConfig(
        include_headers=True, include_footers=True, strip_repeating_text=False, include_watermarks=True
    ),
)
_PROPERTIES = {"title": "title", "authors": "author", "created_at": "authoredAt", "modified_at": "modifiedAt"}
_STAMP_LENGTH = 100


def is_garbage(text: str) -> bool:
    """A font without a character map gives glyph numbers, which read as control codes and punctuation."""
    marks = re.sub(r"[\s._\-–—…·=*|]", "", text)
    unmapped = len(re.findall("[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]", marks))
    punctuation = len(re.findall(r"[!-/:-@\[-`{-~]", marks))
    return unmapped * 5 > len(marks) or punctuation * 3 > len(marks) * 2


def _has_images(path: Path) -> bool:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return re.search(rb"/Subtype\s*/Image", data) is not None


def read(path: Path, content: Content) -> None:
    try:
        result = kreuzberg.extract_bytes_sync(path.read_bytes(), content.mime_type, SETTINGS)
    except kreuzberg.KreuzbergError as error:
        raise Unreadable(ENCRYPTED if "password" in str(error).lower() else f"The file is broken: {error}") from None
    metadata: dict[str, Any] = dict(result.metadata)
    for key, name in _PROPERTIES.items():
        if value := metadata.get(key):
            content.properties[name] = list(map(str, value)) if isinstance(value, list) else [str(value)]
    pages = [page["content"] for page in result.pages or []]
    if content.mime_type == kinds.PDF:
        content.pages = ["" if is_garbage(page) else page for page in pages]
        # A scan may carry a line of real text, such as a stamp or a page number.
        least = _STAMP_LENGTH if _has_images(path) else 1
        content.scans = [number for number, page in enumerate(content.pages) if len(page.strip()) < least]
        return
    content.text = result.content
    if kinds.schema_of(content.mime_type) == "Pages":
        content.pages = pages if any(pages) else [content.text]
