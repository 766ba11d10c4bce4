"""OCR of one image or page. Its script, and which way it lies, are found by trying some of its lines."""

import hashlib
import re
from functools import cache
from heapq import nlargest
from statistics import median
from typing import NamedTuple

from PIL import Image, ImageFilter, ImageOps, ImageStat
from tesserocr import PSM, PT, RIL, PyTessBaseAPI, iterate_level

from lakehouse_assets.sources.ingest import formats
from lakehouse_assets.sources.ingest.content import Scan
from lakehouse_assets.sources.ingest.ocr_data import Model, Models, Recognised
from lakehouse_assets.sources.ingest.text import BREAK, mended

_SMALL_SIDE, _LARGEST_SIDE = 1500, 5000
_FAINTEST_INK = 32
_LEAST_INK_LEFT = 0.1
_SURE, _FAIRLY_SURE, _ILLEGIBLE, _CLEAR_GAIN = 85, 70, 50, 8
"""Tesseract's confidence, in per cent."""
_TRIED_LINES, _TRIED_LENGTH, _ROUNDS = 2, 16, 3
"""How many lines are tried, how much of each in heights of it, and how many scripts one page may have."""
_LEAST_ILLEGIBLE_LENGTH = 15
_TEXT = {PT.FLOWING_TEXT, PT.HEADING_TEXT, PT.PULLOUT_TEXT, PT.TABLE, PT.VERTICAL_TEXT, PT.CAPTION_TEXT}
_NOT_LATIN = re.compile(r"[^\W\d\x00-\u024f]")
_REMEMBERED = 1000
_known: dict[bytes, Recognised] = {}

Box = tuple[int, int, int, int]


class _Line(NamedTuple):
    box: Box
    text: str
    confidence: float

    @property
    def length(self) -> float:
        """In heights of the line, whichever way it lies."""
        short, long = sorted((self.box[2] - self.box[0], self.box[3] - self.box[1]))
        return long / max(short, 1)

    def covers(self, other: "_Line") -> bool:
        left, top, right, bottom = other.box
        return self.box[0] <= (left + right) / 2 <= self.box[2] and self.box[1] <= (top + bottom) / 2 <= self.box[3]


@cache
def _engine(model: Model) -> PyTessBaseAPI:
    # Otherwise Chinese gets a space after each character.
    return PyTessBaseAPI(str(model.folder), model.name, variables={"preserve_interword_spaces": "1"})


def _lines(image: Image.Image, model: Model, layout: PSM = PSM.AUTO) -> list[_Line]:
    """With those in which no word was recognised."""
    engine, found = _engine(model), []
    engine.SetPageSegMode(layout)
    engine.SetImageBytes(image.tobytes(), image.width, image.height, 1, image.width)
    laid_out = engine.AnalyseLayout()
    boxes = (
        [it.BoundingBox(RIL.TEXTLINE) for it in iterate_level(laid_out, RIL.TEXTLINE) if it.BlockType() in _TEXT]
        if laid_out
        else []
    )
    engine.Recognize()
    # Only the text of the whole has right-to-left scripts in the order of reading.
    texts = filter(str.strip, engine.GetUTF8Text().split("\n"))
    for line in iterate_level(words, RIL.TEXTLINE) if (words := engine.GetIterator()) else []:
        if not line.Empty(RIL.TEXTLINE) and (text := " ".join(line.GetUTF8Text(RIL.TEXTLINE).split())):
            found.append(
                _Line(
                    line.BoundingBox(RIL.TEXTLINE), " ".join(next(texts, text).split()), line.Confidence(RIL.TEXTLINE)
                )
            )
    empty = (_Line(box, "", 0) for box in boxes if box)
    return [*found, *(line for line in empty if not any(it.covers(line) or line.covers(it) for it in found))]


def _dark_on_light(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value * (1 / 256))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    grey = image.convert("L")
    darkest, lightest = ImageStat.Stat(grey).extrema[0]
    return ImageOps.invert(grey) if ImageStat.Stat(grey).median[0] * 2 < darkest + lightest else grey


def _prepared(image: Image.Image) -> Image.Image | None:
    """Cut to its ink, and of a size that Tesseract reads well. None if it is blank."""
    grey, side = _dark_on_light(image), max(image.size)
    paper = ImageStat.Stat(grey).median[0]
    if not (ink := grey.point(lambda value: 255 * (value < paper - _FAINTEST_INK)).getbbox()):
        return None
    grey = ImageOps.expand(grey.crop(ink), 20, paper)
    if side >= _SMALL_SIDE and max(grey.size) <= _LARGEST_SIDE:
        return grey
    # A long strip, such as a screenshot of a chat, is not to become too thin.
    scale = min(
        2 if side < _SMALL_SIDE else 1, (_LARGEST_SIDE**2 / grey.width / grey.height) ** 0.5, 30_000 / max(grey.size)
    )
    return grey.resize((round(grey.width * scale) or 1, round(grey.height * scale) or 1), Image.Resampling.LANCZOS)


def _samples(image: Image.Image, lines: list[_Line]) -> tuple[list[Image.Image], int]:
    """The beginning of each line, and the angle that has laid them flat."""
    crops = [image.crop(line.box) for line in lines]
    angle = 90 if crops[0].height > crops[0].width else 0
    flat = (crop.rotate(angle, expand=True) for crop in crops)
    cut = (crop.crop((0, 0, min(crop.width, _TRIED_LENGTH * crop.height), crop.height)) for crop in flat)
    return [ImageOps.expand(crop, 10, ImageStat.Stat(image).median[0]) for crop in cut], angle


def _confidence(sample: Image.Image, model: Model, models: Models) -> float:
    """Every model reads English too, and one that does only that any better does so by luck."""
    lines = _lines(sample, model, PSM.SINGLE_LINE)
    is_own = model == models.first or len(_NOT_LATIN.findall("".join(line.text for line in lines))) >= 2
    # The last word may be cut.
    return float(median(_engine(model).AllWordConfidences() or [0])) * is_own


def _better_way(image: Image.Image, lines: list[_Line], models: Models) -> tuple[Model, int] | None:
    """The model and the angle with which the most doubtful lines are read clearly better."""
    doubtful = [line for line in lines if line.confidence < _SURE and line.length >= 2]
    if not doubtful:
        return None
    tried = nlargest(_TRIED_LINES, doubtful, lambda line: min(line.length, _TRIED_LENGTH) * (_SURE - line.confidence))
    samples, angle = _samples(image, tried)
    so_far = [line.confidence for line in tried]
    ways = [(models.first, 0), (models.first, 180), *((model, 0) for model in models.others)]
    # A page that mostly reads well is not upside down.
    ways += [(model, 180) for model in models.others if len(doubtful) * 2 > len(lines)]
    best, least_gain = None, float(_CLEAR_GAIN)
    for model, turn in ways:
        found = [_confidence(sample.rotate(turn), model, models) for sample in samples]
        if (model, turn, angle) == (models.first, 0, 0):
            so_far = list(map(max, so_far, found))
            continue
        gains = [new - old for new, old in zip(found, so_far, strict=True) if new > max(old, _ILLEGIBLE)]
        if sum(gains) > least_gain:
            best, least_gain = (model, (angle + turn) % 360), sum(gains)
            if min(found) >= _SURE + 5:
                break
    return best


def _worth(lines: list[_Line]) -> float:
    return sum(line.length * (line.confidence - _ILLEGIBLE) for line in lines if line.confidence > _ILLEGIBLE)


def _combined(earlier: list[_Line], later: list[_Line]) -> list[_Line]:
    """Each line as it was read best, in the order of the better reading."""
    main, other = sorted((earlier, later), key=_worth, reverse=True)
    found = []
    for line in main:
        rivals = [it for it in other if line.covers(it) or it.covers(line)]
        other = [it for it in other if it not in rivals]
        found += rivals if _worth(rivals) > _worth([line]) else [line]
    return [*found, *(line for line in other if line.confidence >= _ILLEGIBLE)]


def _without(image: Image.Image, lines: list[_Line]) -> Image.Image:
    rest = image.copy()
    for line in lines:
        rest.paste(image.getpixel((0, 0)) or 0, line.box)
    return rest


def _ink(image: Image.Image) -> int:
    return sum(image.histogram()[:128])


def _page(image: Image.Image, model: Model) -> list[_Line]:
    """Tesseract takes some text for a picture, as in ruled tables and stamps. So what it leaves is looked at again."""
    lines = _lines(image, model)
    rest = _without(image, [line for line in lines if line.text])
    if _ink(rest) > _LEAST_INK_LEFT * _ink(image):
        found = _lines(rest, model, PSM.SPARSE_TEXT)
        found = [line for line in found if line.confidence >= _FAIRLY_SURE and sum(map(str.isalnum, line.text)) >= 3]
        lines = [*(line for line in lines if line.text or not any(map(line.covers, found))), *found]
    return lines


def _read(image: Image.Image, models: Models) -> list[_Line]:
    lines, used = _page(image, models.first), {(models.first, 0)}
    for _ in range(_ROUNDS):
        if not (way := _better_way(image, lines, models)) or way in used:
            break
        model, angle = way
        # Where few lines are sure, those may only look like Latin, as some Cyrillic and Greek words do.
        sure = [line for line in lines if line.confidence >= _SURE]
        turned = (
            image.rotate(angle, expand=True) if angle else _without(image, sure if len(sure) * 2 >= len(lines) else [])
        )
        later = _page(turned, model)
        if not angle:
            lines, used = _combined(lines, later), {*used, way}
        elif _worth(later) > _worth(lines):
            image, lines, used = turned, later, {(model, 0)}
        else:
            # Only a part of the page lies that way, such as a note in its margin.
            return [
                *lines,
                *(line for line in later if line.confidence >= _SURE and line.text not in {it.text for it in lines}),
            ]
    return lines


def recognise(scan: Scan, models: Models) -> Recognised:
    source = formats.pictures if scan.kind == "image" else formats.pdf if scan.kind == "pdf" else formats.djvu
    if not (image := _prepared(source.image_of(scan))):
        return Recognised("")
    # A logo comes on every page, and in every mail.
    if (key := hashlib.sha1(image.tobytes() + repr(models).encode()).digest()) not in _known:
        lines = _read(image, models)
        # Grain hides the lines of a poor scan from Tesseract.
        if not lines:
            lines = _read(ImageOps.autocontrast(image.filter(ImageFilter.GaussianBlur(1.5)), 0.5), models)
        illegible = sum(line.length for line in lines if line.confidence < _ILLEGIBLE and line.length >= 5)
        is_legible = illegible < max(_LEAST_ILLEGIBLE_LENGTH, sum(line.length for line in lines) / 5)
        text = "\n".join(line.text for line in lines if line.text)
        # The Greek model takes the letter for the sign of a millionth.
        text = re.sub("\u00b5(?=[α-ώ])", "μ", text)
        if len(_known) >= _REMEMBERED:
            _known.clear()
        _known[key] = Recognised(mended(re.sub(r"(?<=\w)-\n(?=\w)", BREAK, text)), is_legible)
    return _known[key]
