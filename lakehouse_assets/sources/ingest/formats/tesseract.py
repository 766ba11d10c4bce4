"""Tesseract: the lines of an image, each with its place and with how sure the model is of it."""

from functools import cache
from statistics import median
from typing import NamedTuple

from PIL import Image
from tesserocr import PSM, PT, RIL, PyTessBaseAPI, iterate_level

from lakehouse_assets.sources.ingest.ocr_data import Model

SURE, FAIRLY_SURE, ILLEGIBLE = 85, 70, 50
"""Tesseract's confidence, in per cent."""
_LEAST_INK_LEFT = 0.1
_TEXT = {PT.FLOWING_TEXT, PT.HEADING_TEXT, PT.PULLOUT_TEXT, PT.TABLE, PT.VERTICAL_TEXT, PT.CAPTION_TEXT}


class Line(NamedTuple):
    box: tuple[int, int, int, int]
    text: str
    confidence: float

    @property
    def length(self) -> float:
        """In heights of the line, whichever way it lies."""
        short, long = sorted((self.box[2] - self.box[0], self.box[3] - self.box[1]))
        return long / max(short, 1)

    def _covers(self, other: "Line") -> bool:
        left, top, right, bottom = other.box
        return self.box[0] <= (left + right) / 2 <= self.box[2] and self.box[1] <= (top + bottom) / 2 <= self.box[3]

    def overlaps(self, other: "Line") -> bool:
        return self._covers(other) or other._covers(self)


@cache
def _engine(model: Model) -> PyTessBaseAPI:
    # Otherwise Chinese gets a space after each character.
    return PyTessBaseAPI(str(model.folder), model.name, variables={"preserve_interword_spaces": "1"})


def _lines(image: Image.Image, model: Model, layout: PSM) -> list[Line]:
    """With those in which no word was recognised."""
    engine, found = _engine(model), []
    engine.SetPageSegMode(layout)
    engine.SetImageBytes(image.tobytes(), image.width, image.height, 1, image.width)
    laid_out = iterate_level(start, RIL.TEXTLINE) if (start := engine.AnalyseLayout()) else []
    boxes = [line.BoundingBox(RIL.TEXTLINE) for line in laid_out if line.BlockType() in _TEXT]
    engine.Recognize()
    # Only the text of the whole has right-to-left scripts in the order of reading.
    texts = filter(str.strip, engine.GetUTF8Text().split("\n"))
    for line in iterate_level(words, RIL.TEXTLINE) if (words := engine.GetIterator()) else []:
        if not line.Empty(RIL.TEXTLINE) and line.GetUTF8Text(RIL.TEXTLINE).strip():
            text = " ".join(next(texts, "").split())
            found.append(Line(line.BoundingBox(RIL.TEXTLINE), text, line.Confidence(RIL.TEXTLINE)))
    empty = (Line(box, "", 0) for box in boxes if box)
    return [*found, *(line for line in empty if not any(map(line.overlaps, found)))]


def sample(image: Image.Image, model: Model) -> tuple[str, float]:
    """The text of the beginning of one line, and the confidence in most of its words, since the last may be cut."""
    text = "".join(line.text for line in _lines(image, model, PSM.SINGLE_LINE))
    return text, float(median(_engine(model).AllWordConfidences() or [0]))


def without(image: Image.Image, lines: list[Line]) -> Image.Image:
    rest = image.copy()
    for line in lines:
        rest.paste(image.getpixel((0, 0)) or 0, line.box)
    return rest


def _ink(image: Image.Image) -> int:
    return sum(image.histogram()[:128])


def worth(lines: list[Line]) -> float:
    return sum(line.length * (line.confidence - ILLEGIBLE) for line in lines if line.confidence > ILLEGIBLE)


def combined(one: list[Line], another: list[Line]) -> list[Line]:
    """Each line as it was read best, in the order of the fuller reading."""
    main, other = sorted((one, another), key=lambda lines: (len(lines), worth(lines)), reverse=True)
    found = []
    for line in main:
        rivals = [it for it in other if line.overlaps(it)]
        other = [it for it in other if it not in rivals]
        found += rivals if worth(rivals) > worth([line]) else [line]
    return [*found, *(line for line in other if line.confidence >= ILLEGIBLE)]


def table(image: Image.Image, model: Model) -> list[Line]:
    """Row by row. That drops some words of cells with two lines, so those are looked for as scattered words."""
    rows = _lines(image, model, PSM.SINGLE_BLOCK)
    if sum(row.confidence >= FAIRLY_SURE for row in rows) * 2 <= len(rows):
        # It may lie on its side, which only the lines of a page show.
        return page(image, model)
    known = {word for row in rows for word in row.text.split()}
    cells = _lines(image, model, PSM.SPARSE_TEXT)
    return [*rows, *(cell for cell in cells if cell.confidence >= SURE and not known.issuperset(cell.text.split()))]


def page(image: Image.Image, model: Model) -> list[Line]:
    """Tesseract takes some text for a picture, as in ruled tables and stamps. Where much ink is left, it looks for
    scattered words too.
    """
    lines = _lines(image, model, PSM.AUTO)
    if _ink(without(image, [line for line in lines if line.text])) <= _LEAST_INK_LEFT * _ink(image):
        return lines
    # Whole lines stay out of this, but a piece of one is read again with the rest of it.
    rest = without(image, [line for line in lines if line.text and line.length >= 10])
    found = _lines(rest, model, PSM.SPARSE_TEXT)
    found = [line for line in found if line.confidence >= FAIRLY_SURE and sum(map(str.isalnum, line.text)) >= 3]
    found = [line for line in found if worth([line]) > 1.2 * worth([it for it in lines if line.overlaps(it)])]
    return [*(line for line in lines if not any(map(line.overlaps, found))), *found]
