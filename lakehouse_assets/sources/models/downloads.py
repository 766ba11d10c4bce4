"""Fetching the models and the OCR data from their publishers, and saying which are there."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pooch

from lakehouse_assets.errors import InvalidInput, LakeError, NotFound
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.progress import log
from lakehouse_assets.sources.ingest import ocr_data
from lakehouse_assets.sources.models import copies, installed
from lakehouse_assets.sources.translation import stage as translation

OCR = "ocr-"
_SPACY = "https://github.com/explosion/spacy-models/releases/download"
_FASTTEXT = "https://dl.fbaipublicfiles.com/fasttext/supervised-models"
_TESSERACT = "https://github.com/tesseract-ocr/tessdata_fast/raw/4.1.0"
# Pipelines are made for one minor version of spaCy, which pyproject.toml pins.
_VERSION = "3.8.0"
_SHA256 = {
    "lid.176.ftz": "8f3472cfe8738a7b6099e8e999c3cbfae0dcd15696aac7d7738a8039db603e83",
    "xx_ent_wiki_sm-3.8.0-py3-none-any.whl": "6f3c4b853852ea9e9d2dc76cc950dddb10a7e4c42d813308caefe6c5e8be2f0a",
    "eng.traineddata": "7d4322bd2a7749724879683fc3912cb542f19906c83bcc1a52132556427170b2",
}


@dataclass
class Listed:
    name: str
    use: str
    installed: bool
    licence: str
    path: Path | None


def describe(name: str) -> Listed:
    if name.startswith(OCR):
        languages = [name.removeprefix(OCR)]
        path = None if ocr_data.missing(languages) else ocr_data.folder(languages)
        return Listed(name, "OCR", path is not None, "Apache-2.0", path)
    if model := installed.find(name):
        return Listed(name, model.card.use, True, model.card.licence, model.path)
    use = installed.LANGUAGES if name == installed.DETECTOR else installed.NAMES * installed.is_spacy_name(name)
    return Listed(name, use, False, "", None)


def wanted_by(lake: LakeFolder) -> Iterator[str]:
    """The defaults, and what the datasets of the lake ask for."""
    yield from (*installed.REQUIRED, *installed.BY_LANGUAGE.values(), *(OCR + script for script in ocr_data.SCRIPTS))
    for name in lake.names():
        try:
            config = (dataset := lake.dataset(name)).config()
            translators = (
                [*config.translate.models.values(), *translation.wanted(dataset)] if config.translate.to else []
            )
        except InvalidInput as error:
            log.warning("%s", error)
            continue
        yield from config.analyze.models.values() if config.analyze.enabled else []
        yield from translators
        yield from [config.embed.model] if config.embed.enabled else []
        yield from (OCR + language for language in config.ingest.ocr_languages or [] if config.ingest.extract)


@contextmanager
def _downloaded(publisher: str, file: str, target: Path) -> Iterator[Path]:
    url = f"{os.environ.get('LAKEHOUSE_MODELS_MIRROR', publisher).rstrip('/')}/{file}"
    pooch.get_logger().setLevel("ERROR")
    with Scratch(target.parent) as work:
        try:
            yield Path(
                pooch.retrieve(
                    url, _SHA256.get(file), file, work.path, downloader=pooch.HTTPDownloader(timeout=(4, 30))
                )
            )
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            cause = "can't be fetched" if isinstance(error, OSError) else "is not the file that was published"
            raise NotFound(f"{url} {cause}: check the name, or copy the model to {target}.") from None


def _install(name: str, languages: Sequence[str]) -> None:
    """Whole or not at all."""
    target, release = installed.folder() / name, f"{name}-{_VERSION}"
    if re.fullmatch(rf"{OCR}[A-Za-z_]+", name):
        # Tesseract needs a dataset's languages in one folder, so those that the system has are fetched too.
        is_script = (code := name.removeprefix(OCR))[0].isupper()
        for file in (
            f"{it}.traineddata" for it in ocr_data.absent(ocr_data.own_folder(), [code] if is_script else languages)
        ):
            with _downloaded(_TESSERACT + "/script" * is_script, file, target := ocr_data.own_folder() / file) as path:
                path.replace(target)
    elif name == installed.DETECTOR:
        with _downloaded(_FASTTEXT, name, target) as path:
            path.replace(target)
    elif installed.is_spacy_name(name):
        with _downloaded(f"{_SPACY}/{release}", f"{release}-py3-none-any.whl", target) as path:
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(path.parent)
            shutil.rmtree(target, ignore_errors=True)
            (path.parent / name / release).replace(target)
    else:
        installed.check_name(name, "")
        copies.install(name)


def _install_all(names: Sequence[str]) -> None:
    """Fetch those that are missing. One that fails does not keep the others from being installed."""
    failures = []
    languages = [name.removeprefix(OCR) for name in names if re.fullmatch(rf"{OCR}[a-z_]+", name)]
    for name in (name for name in names if not describe(name).installed or copies.has_changed(name)):
        log.info("Installing %s.", name)
        try:
            _install(name, languages)
        except LakeError as error:
            failures.append(str(error))
    if failures:
        raise LakeError("\n".join(dict.fromkeys(failures)))


def listed(lake: LakeFolder, names: Sequence[str], *, install: bool) -> list[Listed]:
    wanted = list(dict.fromkeys(names or wanted_by(lake)))
    if install:
        _install_all(wanted)
    if obstacle := installed.lacking("documents"):
        log.warning("Texts can't be analysed, as %s.", obstacle)
    return list(map(describe, dict.fromkeys([*wanted, *([] if names else installed.names())])))
