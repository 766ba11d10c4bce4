"""config.yml of a lake and of a dataset: our settings, and metadata."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import metadata_keys

M = TypeVar("M", bound=BaseModel)
_GUARDS = ("publish", "catalog", "hidden", "assertions")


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
    catalog: bool | None = None
    graph: bool = False
    compression: Literal["gzip", "zstd"] | None = None


class Ingest(_Section):
    extract: bool = True
    ocr_languages: list[Annotated[str, Field(pattern=r"^[A-Za-z_]+$")]] | None = None
    timeout: float = Field(default=300, gt=0)


class Analyze(_Section):
    enabled: bool = True
    models: dict[str, str] = {}
    known_from: list[str] = []


class Translate(_Section):
    to: str | None = None
    models: dict[str, str] = {}
    keep: list[str] = []

    @model_validator(mode="after")
    def _has_target(self) -> Self:
        if not self.to and (self.models or self.keep):
            raise ValueError("say which language to translate into, as in `to: en`")
        return self


class Embed(_Section):
    enabled: bool = False
    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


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
    translate: Translate = Field(default_factory=Translate)
    embed: Embed = Field(default_factory=Embed)
    search: Search = Field(default_factory=Search)
    lookups: dict[Any, Any] = {}
    history_days: float | None = Field(default=None, ge=0)
    hidden: bool = False


def suggestion(word: str, choices: Any) -> str:
    by_case = {str(choice).lower(): choice for choice in choices}
    close = get_close_matches(word.lower()[:100], by_case, 1)
    return f' (did you mean "{by_case[close[0]]}"?)' if close else ""


def explain(error: ValidationError, name: str) -> InvalidInput:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"].rstrip(".")
    cause = cause.removeprefix("Value error, ")
    return InvalidInput(f"{name}: {place + ': ' if place else ''}{cause}.")


def _places() -> dict[str, str]:
    """How each setting is written, by its name and by the names that people try for it."""
    sections = {name: type(value) for name, value in DatasetConfig() if isinstance(value, _Section)}
    # Words such as "to" and "model" are more likely someone's own metadata.
    del sections["translate"], sections["embed"]
    places = {key: f"`{name}: {{{key}: …}}`" for name, section in sections.items() for key in section.model_fields}
    places |= dict.fromkeys(["private", "public", "catalogue", "unlisted"], "`publish: {catalog: …}`")
    places |= {key: f"`{key}: …`" for key in DatasetConfig.model_fields}
    return {key: f"{text} at the top of a dataset's config.yml" for key, text in places.items()} | {
        "shared_judgements": "`shared_judgements: …` at the top of the lake's config.yml"
    }


def _keys_within(value: Any) -> Iterator[Any]:
    for key, inner in value.items() if isinstance(value, dict) else []:
        yield from (key, *_keys_within(inner))


def _check_stray(kind: type[BaseModel], key: str, value: Any, name: str) -> None:
    """A setting that is misspelt or in the wrong place would be passed over, and guard nothing."""
    if key not in metadata_keys.KNOWN:
        # Text is more likely someone's own metadata than a setting.
        likeness = 0.89 if isinstance(value, str) else 0.8
        if close := get_close_matches(key.lower(), kind.model_fields, 1, likeness):
            raise InvalidInput(f'{name}: there is no setting "{key}": write "{close[0]}".')
        if place := _places().get(key.lower()):
            raise InvalidInput(f'{name}: "{key}" has no effect here: write {place}.')
    for inner in _keys_within(value):
        if inner in _GUARDS:
            raise InvalidInput(f'{name}: "{inner}" has no effect under "{key}": write {_places()[inner]}.')


def parse(kind: type[M], data: Mapping[Any, Any], name: str) -> M:
    for key, value in data.items():
        if key not in kind.model_fields:
            _check_stray(kind, str(key), value, name)
    try:
        return kind.model_validate({key: value for key, value in data.items() if value is not None})
    except ValidationError as error:
        raise explain(error, name) from None
