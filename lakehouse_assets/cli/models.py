"""The command that shows and installs the models of the analyzer and the data of OCR."""

from collections.abc import Iterator
from typing import Any

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, open_lake
from lakehouse_assets.errors import InvalidInput, LakeError

_OCR = "ocr-"


def _configured() -> Iterator[str]:
    """What the datasets of the lake ask for, if there is a lake."""
    lake = open_lake().folder
    for name in lake.names():
        try:
            config = lake.dataset(name).config()
        except InvalidInput as error:
            output.say(str(error))
            continue
        yield from config.analyze.models.values() if config.analyze.enabled else []
        yield from (_OCR + language for language in config.ingest.ocr_languages if config.ingest.extract)


def _describe(name: str) -> dict[str, Any]:
    from lakehouse_assets.sources.analyze import models
    from lakehouse_assets.sources.ingest import ocr_data

    if name.startswith(_OCR):
        languages = [name.removeprefix(_OCR)]
        use, licence, path = "OCR", "Apache-2.0", None if ocr_data.missing(languages) else ocr_data.folder(languages)
    else:
        model = models.find(name)
        use = "language" if name == models.LANGUAGE else "names"
        licence, path = (model.licence, model.path) if model else ("", None)
    return {"name": name, "use": use, "installed": path is not None, "licence": licence, "path": path}


def _install(names: list[str]) -> None:
    """One that fails does not keep the others from being installed."""
    from lakehouse_assets.sources.analyze.install import install
    from lakehouse_assets.sources.ingest import ocr_data

    failures = []
    languages = [name.removeprefix(_OCR) for name in names if name.startswith(_OCR)]
    for name in [name for name in names if not _describe(name)["installed"]]:
        output.say(f"Installing {name}.")
        try:
            # Tesseract needs all its languages in one folder, so they are asked for together.
            ocr_data.install(languages) if name.startswith(_OCR) else install(name)
        except LakeError as error:
            failures.append(str(error))
    if failures:
        raise LakeError("\n".join(dict.fromkeys(failures)))


@command("models", "lakehouse models --install", "lakehouse models --install de_core_news_sm ocr-deu")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--install", is_flag=True, help="Fetch those that are missing.")
def models_(names: tuple[str, ...], install: bool) -> None:
    """Show or install the analyzer's models and the OCR data.

    A NAME is a spaCy model, lid.176.ftz, or ocr- and a Tesseract language. Without one: the defaults, and
    all that the lake's datasets ask for. Models are kept in $LAKEHOUSE_MODELS, else in your cache folder.
    """
    from lakehouse_assets.sources.analyze import models

    wanted = list(dict.fromkeys(names or [*models.DEFAULTS, f"{_OCR}eng", *_configured()]))
    if install:
        _install(wanted)
    rows = [_describe(name) for name in dict.fromkeys([*wanted, *([] if names else models.installed())])]
    output.records(rows)
    if absent := [row["name"] for row in rows if not row["installed"]]:
        output.say(f"`lakehouse models --install {' '.join(absent)}` fetches what is missing.")
    if obstacle := models.obstacle([]):
        output.say(f"Texts can't be analysed, as {obstacle}.")
