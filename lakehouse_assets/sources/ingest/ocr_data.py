"""Finding the language data that Tesseract needs."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

_SYSTEM = [
    "/usr/share/tesseract-ocr/5/tessdata",
    "/usr/share/tesseract-ocr/4.00/tessdata",
    "/usr/share/tesseract/tessdata",
    "/usr/share/tessdata",
    "/usr/local/share/tessdata",
    "/opt/homebrew/share/tessdata",
]


def own_folder() -> Path:
    return Path(os.environ.get("TESSDATA_PREFIX") or Path(sys.prefix, "share", "tessdata"))


def absent(place: Path | None, languages: Iterable[str]) -> list[str]:
    return [code for code in languages if place is None or not (place / f"{code}.traineddata").is_file()]


def folder(languages: Iterable[str] = ()) -> Path | None:
    """Tesseract reads one folder: TESSDATA_PREFIX if it is set, else the one with most of these languages."""
    wanted = list(languages)
    places = [own_folder(), *([] if os.environ.get("TESSDATA_PREFIX") else map(Path, _SYSTEM))]
    filled = [place for place in places if any(place.glob("*.traineddata"))]
    return min(filled, key=lambda place: len(absent(place, wanted)), default=None)


def missing(languages: Iterable[str]) -> list[str]:
    wanted = list(dict.fromkeys(languages))
    return absent(folder(wanted), wanted)
