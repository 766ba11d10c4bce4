"""OCR of images and PDF pages, one page at a time."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import kreuzberg
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Unreadable

# Pillow would hand some others, such as EPS, to outside programs.
_FORMATS = ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP", "JPEG2000", "ICO"]
_PAGE_DPI = 250
_SMALL_SIDE, _LARGEST_SIDE = 1500, 4096
_FAINTEST_INK = 32
_DOUBTFUL, _CLEAR_GAIN = 55, 20


def read(path: Path, content: Content) -> None:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    except UnidentifiedImageError:
        raise Unreadable(f"The image is broken, or there is no reader for {content.mime_type}.") from None
    content.pages, content.scans = [""] * count, list(range(count))


def _dark_on_light(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value * (1 / 256))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    grey = image.convert("L")
    darkest, lightest = ImageStat.Stat(grey).extrema[0]
    return ImageOps.invert(grey) if ImageStat.Stat(grey).median[0] * 2 < darkest + lightest else grey


def _page(path: Path, mime_type: str, number: int) -> Image.Image:
    if mime_type == kinds.PDF:
        return _dark_on_light(Image.open(io.BytesIO(kreuzberg.render_pdf_page(path, number, dpi=_PAGE_DPI))))
    with Image.open(path, formats=_FORMATS) as image:
        image.seek(number)
        return _dark_on_light(ImageOps.exif_transpose(image))


def _tesseract(page: Image.Image, languages: Sequence[str]) -> tuple[int, str]:
    """Tesseract's confidence in per cent, and the text."""
    encoded = io.BytesIO()
    page.save(encoded, "PNG", compress_level=1)
    language = "+".join(languages)
    # kreuzberg takes every image for 72 dpi, and would enlarge it fourfold.
    as_it_is = kreuzberg.ImagePreprocessingConfig(target_dpi=72, auto_rotate=False, deskew=False)
    tesseract = kreuzberg.TesseractConfig(
        language=language, output_format="text", enable_table_detection=False, use_cache=False, preprocessing=as_it_is
    )
    settings = kreuzberg.ExtractionConfig(
        use_cache=False,
        enable_quality_processing=False,
        ocr=kreuzberg.OcrConfig(backend="tesseract", language=language, tesseract_config=tesseract),
    )
    result = kreuzberg.extract_bytes_sync(encoded.getvalue(), "image/png", settings)
    measures: dict[str, Any] = dict(result.metadata)
    return (measures.get("mean_text_conf", 0) if result.content.strip() else 0), result.content


def recognise(path: Path, mime_type: str, number: int, languages: Sequence[str]) -> str | None:
    """The text of one page. Without languages, None for any page that is not blank."""
    page = _page(path, mime_type, number)
    darkest, lightest = ImageStat.Stat(page).extrema[0]
    if lightest - darkest < _FAINTEST_INK:
        return ""
    if not languages:
        return None
    side = max(page.size)
    if not _SMALL_SIDE <= side <= _LARGEST_SIDE:
        scale = min(2, _LARGEST_SIDE / side)
        page = page.resize((round(page.width * scale) or 1, round(page.height * scale) or 1), Image.Resampling.LANCZOS)
    confidence, text = _tesseract(page, languages)
    # Tesseract sets a sideways page straight, but can't tell its head from its foot.
    if text.strip() and confidence < _DOUBTFUL:
        turned_confidence, turned = _tesseract(page.rotate(180), languages)
        if turned_confidence >= confidence + _CLEAR_GAIN and len(turned) * 2 > len(text):
            return turned
    return text
