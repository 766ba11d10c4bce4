"""Finding the models that Tesseract needs: one for each script, or those of the languages that a dataset names."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

SCRIPTS = ["Latin", "Cyrillic", "Arabic", "HanS", "Greek", "Hebrew", "HanT", "Japanese", "Hangul"]
SCRIPTS += ["Devanagari", "Thai", "Georgian", "Armenian"]
"""They are tried in this order. Each of them reads English too."""
_ENGLISH = "eng"
_SYSTEM = [
    "/usr/share/tesseract-ocr/5/tessdata",
    "/usr/share/tesseract-ocr/4.00/tessdata",
    "/usr/share/tesseract/tessdata",
    "/usr/share/tessdata",
    "/usr/local/share/tessdata",
    "/opt/homebrew/share/tessdata",
]


class Model(NamedTuple):
    folder: Path
    name: str
    """Several are joined by a plus sign."""


class Models(NamedTuple):
    first: Model
    others: list[Model]
    """For the lines that the first can't read."""
    are_all: bool


class Recognised(NamedTuple):
    text: str
    is_legible: bool = True


def own_folder() -> Path:
    return Path(os.environ.get("TESSDATA_PREFIX") or Path(sys.prefix, "share", "tessdata"))


def absent(place: Path | None, languages: Iterable[str]) -> list[str]:
    return [code for code in languages if place is None or not (place / f"{code}.traineddata").is_file()]


def folder(languages: Iterable[str] = ()) -> Path | None:
    """Tesseract reads one folder: below TESSDATA_PREFIX if that is set, else the one with most of these languages."""
    wanted = list(languages)
    places = [own_folder(), *([] if os.environ.get("TESSDATA_PREFIX") else map(Path, _SYSTEM))]
    filled = [inner for place in places if place.is_dir() for inner in (place, place / "script")]
    return min(filled, key=lambda place: len(absent(place, wanted)), default=None)


def missing(languages: Iterable[str]) -> list[str]:
    wanted = list(dict.fromkeys(languages))
    return absent(folder(wanted), wanted)


def _model(*names: str) -> Model | None:
    place = folder(names)
    return Model(place, "+".join(names)) if place and not absent(place, names) else None


def models(languages: list[str] | None) -> Models | None:
    """None if OCR is off, or can't begin."""
    scripts = [model for model in map(_model, SCRIPTS) if model]
    first = (_model(SCRIPTS[0]) or _model(_ENGLISH)) if languages is None else languages and _model(*languages)
    return Models(first, [it for it in scripts if it != first], len(scripts) == len(SCRIPTS)) if first else None
