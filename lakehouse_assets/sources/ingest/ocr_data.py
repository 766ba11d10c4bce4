"""Finding and installing the language data that Tesseract needs."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from lakehouse_assets.errors import InvalidInput, LakeError
from lakehouse_assets.lake.scratch import Scratch

PUBLISHER = "https://github.com/tesseract-ocr/tessdata_fast/raw/4.1.0"
_SYSTEM = [
    "/usr/share/tesseract-ocr/5/tessdata",
    "/usr/share/tesseract-ocr/4.00/tessdata",
    "/usr/share/tesseract/tessdata",
    "/usr/share/tessdata",
    "/usr/local/share/tessdata",
    "/opt/homebrew/share/tessdata",
]


def _own_folder() -> Path:
    return Path(os.environ.get("TESSDATA_PREFIX") or Path(sys.prefix, "share", "tessdata"))


def _absent(place: Path | None, languages: Iterable[str]) -> list[str]:
    return [code for code in languages if place is None or not (place / f"{code}.traineddata").is_file()]


def folder(languages: Iterable[str] = ()) -> Path | None:
    """Tesseract reads one folder: TESSDATA_PREFIX if it is set, else the one with most of these languages."""
    wanted = list(languages)
    places = [_own_folder(), *([] if os.environ.get("TESSDATA_PREFIX") else map(Path, _SYSTEM))]
    filled = [place for place in places if any(place.glob("*.traineddata"))]
    return min(filled, key=lambda place: len(_absent(place, wanted)), default=None)


def missing(languages: Iterable[str]) -> list[str]:
    wanted = list(dict.fromkeys(languages))
    return _absent(folder(wanted), wanted)


def _packages(languages: Iterable[str]) -> list[str]:
    return [f"tesseract-ocr-{code.replace('_', '-')}" for code in languages]


def _download(language: str, target: Path) -> None:
    import requests

    response = requests.get(f"{PUBLISHER}/{language}.traineddata", timeout=(10, 120))
    response.raise_for_status()
    with Scratch(target) as scratch:
        staged = scratch.file()
        staged.write_bytes(response.content)
        staged.replace(target / f"{language}.traineddata")


def install(languages: Iterable[str]) -> None:
    """Take what is missing from Debian's packages when run as root, else from Tesseract's publisher."""
    wanted = list(dict.fromkeys(languages))
    for code in wanted:
        if not re.fullmatch(r"[a-z_]+", code):
            raise InvalidInput(f'"{code[:40]}" is not a Tesseract language: use codes such as eng, deu or chi_sim.')
    uses_apt = bool(shutil.which("apt-get")) and not os.environ.get("TESSDATA_PREFIX")
    if uses_apt and os.geteuid() == 0 and missing(wanted):
        command = ["apt-get", "install", "-y", "--no-install-recommends", *_packages(wanted)]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if not (lacking := missing(wanted)):
        return
    target = _own_folder()
    try:
        for code in _absent(target, wanted):
            _download(code, target)
    except OSError as error:
        remedy = (
            f"run `sudo apt-get install {' '.join(_packages(lacking))}`"
            if uses_apt
            else f"put {', '.join(f'{code}.traineddata' for code in wanted)} from {PUBLISHER} there"
        )
        raise LakeError(
            f"The OCR data for {', '.join(lacking)} could not be fetched into {target} "
            f"({type(error).__name__}): {remedy}."
        ) from None
