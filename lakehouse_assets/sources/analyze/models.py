"""Which models the analyzer uses, and where they are on this machine."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

LANGUAGE = "lid.176.ftz"
MULTILINGUAL = "xx_ent_wiki_sm"
DEFAULTS = (LANGUAGE, MULTILINGUAL)
_LIBRARIES = ("spacy", "fasttext", "phonenumbers", "schwifty")


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    version: str
    licence: str

    @property
    def identity(self) -> str:
        """The same on every machine that has this model, wherever it lies."""
        return f"{self.name}-{self.version}"


def folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LAKEHOUSE_MODELS") or cache / "lakehouse" / "models").expanduser()


def pipeline_in(place: Path) -> Path | None:
    """A saved spaCy pipeline: the folder itself, or the one inside an unpacked package."""
    found = [path.parent for pattern in ("config.cfg", "*/config.cfg") for path in sorted(place.glob(pattern))]
    return next((path for path in found if (path / "meta.json").is_file()), None)


def is_name(name: str) -> bool:
    """A config.yml is data from the lake, so it can name a model but not point at a path."""
    return name == LANGUAGE or (name.isascii() and name.isidentifier())


def find(name: str) -> Model | None:
    """Look in the models folder, then among the installed Python packages."""
    if not is_name(name):
        return None
    if name == LANGUAGE:
        file = folder() / name
        return Model(name, file, str(file.stat().st_size), "CC BY-SA 3.0") if file.is_file() else None
    path = pipeline_in(folder() / name)
    if path is None and (package := find_spec(name)) and package.origin:
        path = pipeline_in(Path(package.origin).parent)
    if path is None:
        return None
    meta = json.loads((path / "meta.json").read_bytes())
    return Model(name, path, str(meta.get("version", "")), str(meta.get("license", "")))


def installed() -> list[str]:
    """The names of the models in the folder."""
    return [path.name for path in sorted(folder().glob("*")) if find(path.name)]


def obstacle(names: Iterable[str] = DEFAULTS) -> str | None:
    """What keeps the analyzer from running here, with the command that mends it."""
    if libraries := [name for name in _LIBRARIES if find_spec(name) is None]:
        return f"this Python lacks {', '.join(libraries)}: run `pip install '.[documents]'` in the project's folder"
    if absent := [name for name in names if find(name) is None]:
        return f"{folder()} lacks {' and '.join(absent)}: run `lakehouse models --install {' '.join(absent)}`"
    return None
