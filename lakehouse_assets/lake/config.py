"""config.yml of a lake and of a dataset: our settings, and metadata that passes through."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lakehouse_assets.errors import InvalidInput

M = TypeVar("M", bound=BaseModel)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Bounds(_Section):
    entity_count: int | None = None
    countries: int | None = None
    schema_entities: dict[str, int] = {}
    country_entities: dict[str, int] = {}
    entities_with_prop: dict[str, dict[str, int]] = {}
    property_fill_rate: dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]] = {}


class Assertions(_Section):
    min: Bounds = Field(default_factory=Bounds)
    max: Bounds = Field(default_factory=Bounds)


class Publish(_Section):
    catalog: bool = True
    graph: bool = False
    compression: Literal["gzip", "zstd"] | None = None


class Ingest(_Section):
    extract: bool = True
    ocr_languages: list[Annotated[str, Field(pattern=r"^[a-z_]+$")]] = ["eng"]
    timeout: float = Field(default=300, gt=0)


class Analyze(_Section):
    enabled: bool = True
    models: dict[str, str] = {}
    known_from: list[str] = []


class Search(_Section):
    url: str | None = None
    index: str | None = None


class _Config(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    public_url: Annotated[str, Field(pattern=r"^https?://[^@]+$")] | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        """What the file says beside our settings: title, publisher and so on."""
        return dict(self.model_extra or {})


class LakeConfig(_Config):
    shared_judgements: bool = False


class DatasetConfig(_Config):
    assertions: Assertions = Field(default_factory=Assertions)
    publish: Publish = Field(default_factory=Publish)
    ingest: Ingest = Field(default_factory=Ingest)
    analyze: Analyze = Field(default_factory=Analyze)
    search: Search = Field(default_factory=Search)
    history_days: float | None = Field(default=None, ge=0)


def suggestion(word: str, choices: Any) -> str:
    by_case = {str(choice).lower(): choice for choice in choices}
    close = get_close_matches(word.lower()[:100], by_case, 1)
    return f' (did you mean "{by_case[close[0]]}"?)' if close else ""


def explain(error: ValidationError, name: str) -> InvalidInput:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"].rstrip(".")
    return InvalidInput(f"{name}: {place + ': ' if place else ''}{cause}.")


def parse(kind: type[M], data: Mapping[Any, Any], name: str) -> M:
    for key in data:
        # A misspelt `assertions` or `publish` would pass as metadata, and guard nothing.
        if key not in kind.model_fields and (close := get_close_matches(str(key).lower(), kind.model_fields, 1, 0.89)):
            raise InvalidInput(f'{name}: there is no setting "{key}": write "{close[0]}".')
    try:
        return kind.model_validate({key: value for key, value in data.items() if value is not None})
    except ValidationError as error:
        raise explain(error, name) from None
