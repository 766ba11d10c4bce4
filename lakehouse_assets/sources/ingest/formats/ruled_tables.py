"""Finding the ruled tables in a scan. Tesseract would read the ruling as letters, or take a table for a picture."""

from typing import Any

import numpy as np
from PIL import Image, ImageStat
from scipy import ndimage

_LEAST_WIDTH, _LEAST_HEIGHT, _MOST_THICKNESS = 4, 1.6, 0.45
"""Of a rule, in heights of a letter."""
_LEAST_LETTER = 8
"""In pixels. Anything lower is a dot or grain."""
_LEAST_RULES, _LEAST_ACROSS, _LEAST_LETTERS = 3, 0.1, 8
"""A table has so many level rules, each over such a share of its width, and so many letters. A mere border has not."""


def _runs(ink: Any, length: float, axis: int) -> Any:
    """The ink that goes on for so long along this axis."""
    size = int(length) | 1
    return ndimage.maximum_filter1d(ndimage.minimum_filter1d(ink, size, axis), size, axis)


def _rules(ink: Any, length: float, thickness: float, axis: int) -> Any:
    # Widened, so that one which lies askew is still one run.
    found = _runs(ndimage.maximum_filter1d(ink, 3, 1 - axis), length, axis)
    return found & ~_runs(found, thickness + 2, 1 - axis)


def parted(image: Image.Image) -> tuple[Image.Image, Image.Image] | None:
    """What stands around its tables, and the tables without their ruling. None if it has no ruled table."""
    paper = ImageStat.Stat(image).median[0]
    ink = np.asarray(image) < paper * 0.7
    shapes, count = ndimage.label(ink, np.ones((3, 3)))
    boxes = ndimage.find_objects(shapes)
    if not (heights := [height for rows, _ in boxes if (height := rows.stop - rows.start) >= _LEAST_LETTER]):
        return None
    # Arabic and Chinese have many dots and strokes that stand apart.
    letter = np.percentile(heights, 75)
    level = _rules(ink, _LEAST_WIDTH * letter, _MOST_THICKNESS * letter, 1)
    if not level.any():
        return None
    straight = level | _rules(ink, _LEAST_HEIGHT * letter, _MOST_THICKNESS * letter, 0)
    size, lying, ruled = (np.bincount(shapes[part & ink], minlength=count + 1) for part in (ink, level, straight))
    # An underlined word, or one in Devanagari, has a long stroke too, but is mostly curves.
    is_ruling = (lying > 0) & (ruled * 2 > size)
    ruling, inside = is_ruling[shapes], np.zeros_like(ink)
    # The cells of a form may each have a frame of their own.
    for box in ndimage.find_objects(ndimage.label(ndimage.maximum_filter(ruling, int(letter) // 2))[0]):
        across = (level[box] & ruling[box]).mean(axis=1) > _LEAST_ACROSS
        inside[box] |= ndimage.label(across)[1] >= _LEAST_RULES and len(np.unique(shapes[box])) > _LEAST_LETTERS
    if not inside.any():
        return None
    erased = ndimage.maximum_filter(ruling, 5) & ndimage.maximum_filter(straight, 3)
    around, tables = (np.where(gone | erased, np.uint8(paper), np.asarray(image)) for gone in (inside, ~inside))
    return Image.fromarray(around), Image.fromarray(tables)
