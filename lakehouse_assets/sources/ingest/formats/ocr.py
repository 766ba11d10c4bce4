"""OCR of one image or page. Its script, and which way it lies, are found by trying some of its lines."""

import hashlib
import re
from collections.abc import Callable
from heapq import nlargest

from PIL import Image, ImageFilter, ImageOps, ImageStat

from lakehouse_assets.sources.ingest import formats
from lakehouse_assets.sources.ingest.content import Scan
from lakehouse_assets.sources.ingest.formats import ruled_tables, tesseract
from lakehouse_assets.sources.ingest.formats.tesseract import FAIRLY_SURE, ILLEGIBLE, SURE, Line, worth
from lakehouse_assets.sources.ingest.ocr_data import Model, Models, Recognised
from lakehouse_assets.sources.ingest.text import BREAK, mended

_SMALL_SIDE, _MOST_PIXELS, _LONGEST_SIDE = 1500, 25_000_000, 30_000
_FAINTEST_INK = 32
_CLEAR_GAIN, _CERTAIN = 8, 90
_TRIED_LINES, _TRIED_LENGTH, _ROUNDS = 2, 16, 3
"""How many lines are tried, how much of each in heights of it, and how many scripts one page may have."""
_SHORT_LINE, _LONG_LINE = 5, 15
_NOT_LATIN = re.compile(r"[^\W\d\x00-\u024f]")
_REMEMBERED = 1000
_Layout = Callable[[Image.Image, Model], list[Line]]
_known: dict[bytes, Recognised] = {}


def _dark_on_light(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value * (1 / 256))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    grey = image.convert("L")
    shades = ImageStat.Stat(grey)
    darkest, lightest = shades.extrema[0]
    return ImageOps.invert(grey) if shades.median[0] * 2 < darkest + lightest else grey


def _prepared(image: Image.Image) -> Image.Image | None:
    """Cut to its ink, and of a size that Tesseract reads well. None if it is blank."""
    grey = _dark_on_light(image)
    paper = ImageStat.Stat(grey).median[0]
    if not (ink := grey.point(lambda value: 255 * (value < paper - _FAINTEST_INK)).getbbox()):
        return None
    grey, wanted = ImageOps.expand(grey.crop(ink), 20, paper), 2 if max(image.size) < _SMALL_SIDE else 1
    scale = min(wanted, (_MOST_PIXELS / grey.width / grey.height) ** 0.5, _LONGEST_SIDE / max(grey.size))
    return grey.resize((round(grey.width * scale) or 1, round(grey.height * scale) or 1), Image.Resampling.LANCZOS)


def _samples(image: Image.Image, lines: list[Line]) -> tuple[list[Image.Image], int]:
    """The beginning of each line, and the angle that has laid them flat."""
    crops = [image.crop(line.box) for line in lines]
    angle = 90 if crops[0].height > crops[0].width else 0
    flat = (crop.rotate(angle, expand=True) for crop in crops)
    cut = (crop.crop((0, 0, min(crop.width, _TRIED_LENGTH * crop.height), crop.height)) for crop in flat)
    paper = ImageStat.Stat(image).median[0]
    return [ImageOps.expand(crop, 10, paper) for crop in cut], angle


def _confidence(sample: Image.Image, model: Model, models: Models) -> float:
    """Every model reads English too, and one that does only that any better does so by luck."""
    text, confidence = tesseract.sample(sample, model)
    return confidence if model == models.first or len(_NOT_LATIN.findall(text)) >= 2 else 0


def _better_way(image: Image.Image, lines: list[Line], models: Models) -> tuple[Model, int] | None:
    """The model and the angle with which the most doubtful lines are read clearly better."""
    doubtful = [line for line in lines if line.confidence < SURE and line.length >= 2]
    if not doubtful:
        return None
    tried = nlargest(_TRIED_LINES, doubtful, lambda line: min(line.length, _TRIED_LENGTH) * (SURE - line.confidence))
    samples, angle = _samples(image, tried)
    so_far = [line.confidence for line in tried]
    ways = [(models.first, 0), (models.first, 180), *((model, 0) for model in models.others)]
    # A page that mostly reads well is not upside down.
    ways += [(model, 180) for model in models.others if len(doubtful) * 2 > len(lines)]
    best, least_gain = None, float(_CLEAR_GAIN)
    for model, turn in ways:
        found = [_confidence(sample.rotate(turn), model, models) for sample in samples]
        gain = sum(new - old for new, old in zip(found, so_far, strict=True) if new > max(old, ILLEGIBLE))
        if (model, turn, angle) == (models.first, 0, 0):
            # Its doubt may only be about some words, and then no other model is better for being as sure.
            so_far = [max(old, min(new, FAIRLY_SURE)) for new, old in zip(found, so_far, strict=True)]
        elif gain > least_gain:
            best, least_gain = (model, (angle + turn) % 360), gain
            if min(found) >= _CERTAIN:
                break
    return best


def _read(image: Image.Image, models: Models, lines_of: _Layout) -> list[Line]:
    lines, used = lines_of(image, models.first), {(models.first, 0)}
    for _ in range(_ROUNDS):
        if not (way := _better_way(image, lines, models)) or way in used:
            break
        model, angle = way
        if not angle:
            # Where few lines are sure, those may only look like Latin, as some Cyrillic and Greek words do.
            sure = [line for line in lines if line.confidence >= SURE]
            rest = tesseract.without(image, sure if len(sure) * 2 >= len(lines) else [])
            lines, used = tesseract.combined(lines, lines_of(rest, model)), {*used, way}
            continue
        later = lines_of(turned := image.rotate(angle, expand=True), model)
        if worth(later) <= worth(lines):
            # Only a part of the page lies that way, such as a note in its margin.
            known = {line.text for line in lines}
            return [*lines, *(line for line in later if line.confidence >= SURE and line.text not in known)]
        image, lines, used = turned, later, {(model, 0)}
    return lines


def _recognised(image: Image.Image, models: Models, lines_of: _Layout) -> Recognised:
    lines = _read(image, models, lines_of)
    # Grain hides the lines of a poor scan from Tesseract.
    if not any(line.confidence >= FAIRLY_SURE and line.length >= _SHORT_LINE for line in lines):
        smooth = _read(ImageOps.autocontrast(image.filter(ImageFilter.GaussianBlur(1.5)), 0.5), models, lines_of)
        lines = max(lines, smooth, key=worth) if lines else smooth
    illegible = [line.length for line in lines if line.confidence < ILLEGIBLE and line.length >= _SHORT_LINE]
    # Short ones are mostly signatures, stamps and logos.
    allowed = max(_LONG_LINE, sum(line.length for line in lines) / 5)
    is_legible = max(illegible, default=0) < _LONG_LINE and sum(illegible) < allowed
    # The Greek model takes the letter for the sign of a millionth.
    text = re.sub("\u00b5(?=[α-ώ])", "μ", "\n".join(line.text for line in lines if line.text))
    return Recognised(mended(re.sub(r"(?<=\w)-\n(?=\w)", BREAK, text)), is_legible)


def _with_tables(image: Image.Image, models: Models) -> Recognised:
    if not (parts := ruled_tables.parted(image)):
        return _recognised(image, models, tesseract.page)
    pairs = zip(parts, (tesseract.page, tesseract.table), strict=True)
    found = [_recognised(part, models, lines_of) for part, lines_of in pairs]
    return Recognised("\n".join(it.text for it in found).strip(), all(it.is_legible for it in found))


def recognise(scan: Scan, models: Models) -> Recognised:
    source = formats.pictures if scan.kind == "image" else formats.pdf if scan.kind == "pdf" else formats.djvu
    if not (image := _prepared(source.image_of(scan))):
        return Recognised("")
    # A logo comes on every page, and in every mail.
    if (key := hashlib.sha1(image.tobytes() + repr(models).encode()).digest()) not in _known:
        if len(_known) >= _REMEMBERED:
            _known.clear()
        _known[key] = _with_tables(image, models)
    return _known[key]
