"""Which models are on this machine, and where."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.tags import fingerprint

LANGUAGES, NAMES, TRANSLATION, VECTORS = "language", "names", "translation", "vectors"
"""What a model is for."""
DETECTOR = "lid.176.ftz"
MULTILINGUAL = "xx_ent_wiki_sm"
REQUIRED = (DETECTOR, MULTILINGUAL)
BY_LANGUAGE = {"deu": "de_core_news_lg", "rus": "ru_core_news_lg"}
"""Where another model finds names clearly better than the multilingual one, and as fast."""
CARD = "card.json"
_LIBRARIES = {
    "documents": ("spacy", "fasttext", "phonenumbers", "schwifty", "simplemma"),
    "neural": ("ctranslate2", "tokenizers", "sentencepiece"),
}


@dataclass(frozen=True)
class Card:
    """What is known of a model. One from a hub or a folder has this in a file, written when it was installed."""

    name: str
    use: str
    version: str
    licence: str = ""
    is_neural: bool = False
    """Whether it is a transformer, which CTranslate2 runs."""
    most_tokens: int = 0
    labels: list[str] = field(default_factory=list)
    pooling: str = ""
    prompts: dict[str, str] = field(default_factory=dict)
    """What goes before a query or a passage."""
    pairs: dict[str, list[str]] = field(default_factory=dict)
    """The languages that it translates, as `deu>eng` or `*>eng`, each with the tokens that ask for that."""
    beams: int = 1


@dataclass(frozen=True)
class Model:
    path: Path
    identity: str
    """The same on every machine that has this model, wherever it lies."""
    card: Card = field(compare=False)


def folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LAKEHOUSE_MODELS") or cache / "lakehouse" / "models").expanduser()


def pipeline_in(place: Path) -> Path | None:
    """A saved spaCy pipeline: the folder itself, or the one inside an unpacked package."""
    found = [path.parent for pattern in ("config.cfg", "*/config.cfg") for path in sorted(place.glob(pattern))]
    return next((path for path in found if (path / "meta.json").is_file()), None)


def is_spacy_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def is_hub_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", name, re.ASCII) is not None


def is_path(name: str) -> bool:
    return name.startswith(("/", "./", "../", "~/")) and name.isprintable()


def check_name(name: str, place: str) -> None:
    if not (is_spacy_name(name) or is_hub_name(name) or is_path(name)):
        raise InvalidInput(
            f'{place}"{name[:80]}" is not a model name: give one of spaCy such as de_core_news_sm, '
            "one of Hugging Face such as dslim/bert-base-NER, or a folder that starts with / or ./."
        )


def copy_of(name: str) -> Path:
    """Where a model from a hub or a folder is installed. So no build opens a path that a config.yml gives."""
    whole = os.path.normpath(name)
    return folder() / "converted" / f"{os.path.basename(whole)[:100]}-{fingerprint(whole)[:8]}"


def _model(path: Path, card: Card) -> Model:
    return Model(path, f"{os.path.basename(os.path.normpath(card.name))}-{card.version}", card)


def _from_card(file: Path) -> Model:
    try:
        return _model(file.parent, Card(**json.loads(file.read_bytes())))
    except (ValueError, TypeError):
        raise InvalidInput(f"{file} is damaged: remove its folder, and install the model again.") from None


def find(name: str) -> Model | None:
    """Look in the models folder, then among the installed Python packages."""
    if name == DETECTOR:
        file = folder() / name
        return _model(file, Card(name, LANGUAGES, str(file.stat().st_size), "CC BY-SA 3.0")) if file.is_file() else None
    if not is_spacy_name(name):
        return _from_card(file) if (file := copy_of(name) / CARD).is_file() else None
    path = pipeline_in(folder() / name)
    if path is None and (package := find_spec(name)) and package.origin:
        path = pipeline_in(Path(package.origin).parent)
    if path is None:
        return None
    meta = json.loads((path / "meta.json").read_bytes())
    return _model(path, Card(name, NAMES, str(meta.get("version", "")), str(meta.get("license", ""))))


def usable(name: str, use: str, place: str) -> Model | None:
    """The model, if this Python can run it."""
    check_name(name, place)
    if (model := find(name)) and model.card.use != use:
        raise InvalidInput(f'{place}"{name}" is a model for {model.card.use}: name one for {use}.')
    return None if model and model.card.is_neural and lacking("neural") else model


def names() -> list[str]:
    """Of all models in the folder."""
    converted = (_from_card(file).card.name for file in sorted(folder().glob(f"converted/*/{CARD}")))
    return [*(path.name for path in sorted(folder().glob("*")) if find(path.name)), *converted]


def lacking(extra: str, *others: str) -> str | None:
    """The libraries of an extra that this Python lacks, with the command that mends that."""
    if absent := [name for name in (*_LIBRARIES[extra], *others) if find_spec(name) is None]:
        return f"this Python lacks {', '.join(absent)}: run `pip install '.[{extra}]'` in the project's folder"
    return None


def install_command(wanted: Iterable[str]) -> str:
    """A name comes from a config.yml, and must stay one word when the command is pasted."""
    return f"`lakehouse models --install {shlex.join(wanted)}`"


def obstacle(wanted: Iterable[str]) -> str | None:
    """What keeps these models from running here, with the command that mends it."""
    found = {name: find(name) for name in wanted}
    are_neural = {model.card.is_neural if model else "/" in name for name, model in found.items()}
    for extra in sorted("neural" if is_neural else "documents" for is_neural in are_neural):
        if reason := lacking(extra):
            return reason
    if absent := [name for name, model in found.items() if model is None]:
        return f"{' and '.join(absent)} {'are' if absent[1:] else 'is'} not installed: run {install_command(absent)}"
    return None
