"""Reading a project file, and loading the modules that it names. Nothing in a lake ever leads here."""

import os
import sys
from importlib import import_module, util
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel, ConfigDict, ValidationError

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import config, yaml_text
from lakehouse_assets.project import Project
from lakehouse_assets.sources.stage import Stage

VARIABLE = "LAKEHOUSE_PROJECT"


class _ProjectFile(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    plugins: list[str] | str | None = None


def _module(name: str, folder: Path) -> ModuleType:
    """A file beside the project file is loaded under a name of its own, so that it can't hide a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    path = folder / f"{name.removesuffix('.py')}.py"
    spec = util.spec_from_file_location(f"lakehouse_plugin_{path.stem}", path) if path.is_file() else None
    if spec is None or spec.loader is None:
        return import_module(name)
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(given: Project | str | os.PathLike[str] | None = None) -> Project:
    """The default is LAKEHOUSE_PROJECT, else no plug-ins."""
    if isinstance(given := given or os.environ.get(VARIABLE) or Project(), Project):
        return given
    if not (path := Path(given).expanduser().resolve()).is_file():
        raise NotFound(f"The project file {given} does not exist: check --project and {VARIABLE}.")
    try:
        named = _ProjectFile.model_validate(yaml_text.load(path.read_bytes(), path.name)).plugins or []
    except ValidationError as error:
        raise config.explain(error, path.name) from None
    found: list[object] = []
    for name in dict.fromkeys([named] if isinstance(named, str) else named):
        try:
            module = _module(name, path.parent)
            own = [*getattr(module, "STAGES", []), *getattr(module, "EXPORTERS", [])]
            found += (own := [each() if isinstance(each, type) else each for each in own])
        except Exception as error:
            raise InvalidInput(f'{path.name}: "{name}" can\'t be loaded: {type(error).__name__}: {error}.') from error
        if not own or not all(isinstance(each, Stage | Exporter) for each in own):
            raise InvalidInput(f'{path.name}: "{name}" must list its stages in STAGES, or its exporters in EXPORTERS.')
    stages, exporters = [it for it in found if isinstance(it, Stage)], [it for it in found if isinstance(it, Exporter)]
    project = Project(stages, exporters)
    project.file = path
    return project
