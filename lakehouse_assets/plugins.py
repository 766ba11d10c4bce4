"""Reading a project file, and loading the modules that it names. Nothing in a lake ever leads here."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.lake import config, yaml_text
from lakehouse_assets.project import Project
from lakehouse_assets.sources.refresh.declared import Source
from lakehouse_assets.sources.stage import Stage
from lakehouse_assets.user_code import load_module

VARIABLE = "LAKEHOUSE_PROJECT"


class _ProjectFile(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    plugins: list[str] | str | None = None
    sources: dict[str, dict[str, Source] | None] | None = None


def load(given: Project | str | os.PathLike[str] | None = None) -> Project:
    """The default is LAKEHOUSE_PROJECT, else no plug-ins and no sources."""
    if isinstance(given := given or os.environ.get(VARIABLE) or Project(), Project):
        return given
    if not (path := Path(given).expanduser().resolve()).is_file():
        raise NotFound(f"The project file {given} does not exist: check --project and {VARIABLE}.")
    try:
        given_file = _ProjectFile.model_validate(yaml_text.load(path.read_bytes(), path.name, as_text=True))
    except ValidationError as error:
        raise config.explain(error, path.name) from None
    named, found = given_file.plugins or [], list[object]()
    for name in dict.fromkeys([named] if isinstance(named, str) else named):
        try:
            module = load_module(name, path.parent)
            own = [*getattr(module, "STAGES", []), *getattr(module, "EXPORTERS", [])]
            found += (own := [each() if isinstance(each, type) else each for each in own])
        except Exception as error:
            raise InvalidInput(f'{path.name}: "{name}" can\'t be loaded: {type(error).__name__}: {error}.') from error
        if not own or not all(isinstance(each, Stage | Exporter) for each in own):
            raise InvalidInput(f'{path.name}: "{name}" must list its stages in STAGES, or its exporters in EXPORTERS.')
    stages, exporters = [it for it in found if isinstance(it, Stage)], [it for it in found if isinstance(it, Exporter)]
    sources = {
        dataset: {name: source.within(path.parent) for name, source in (declared or {}).items()}
        for dataset, declared in (given_file.sources or {}).items()
    }
    project = Project(stages, exporters, sources)
    project.file = path
    return project
