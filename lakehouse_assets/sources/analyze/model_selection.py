"""Which model reads which language, given config.yml and what is installed."""

from collections.abc import Mapping
from functools import cache, cached_property

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.sources.analyze import models
from lakehouse_assets.sources.analyze.models import Model

RULES = 1
"""Raise this with any change to what is found in a text, so that stored findings are made again."""
DEFAULT = "default"
_TRAINED_ON = {"deu", "eng", "fra", "ita", "nld", "pol", "por", "rus", "spa"}


@cache
def language_code(language: str) -> str | None:
    """followthemoney's three letters, for a code of two or three."""
    from rigour.langs import iso_639_alpha3

    return iso_639_alpha3(language)


def check(configured: Mapping[str, str], label: str) -> None:
    for language, name in configured.items():
        if language != DEFAULT and language_code(language) is None:
            raise InvalidInput(f'{label}: analyze.models: "{language}" is no language: use a code such as de or deu.')
        if not models.is_name(name) or name == models.LANGUAGE:
            raise InvalidInput(
                f'{label}: analyze.models: "{name}" is no spaCy model: name one such as de_core_news_sm.'
            )


class ModelSelection:
    def __init__(self, configured: Mapping[str, str]) -> None:
        self.configured = dict(configured)
        self.found = {name: models.find(name) for name in (*models.DEFAULTS, *configured.values())}
        self.obstacle = models.obstacle()

    @property
    def identity(self) -> list[object]:
        return [RULES, self.configured, [model and model.identity for model in self.found.values()], self.obstacle]

    def _require(self, name: str) -> Model:
        model = self.found[name]
        if model is None or self.obstacle:
            raise NotFound(f"Texts can't be analysed, as {self.obstacle}.")
        return model

    @property
    def detector(self) -> Model:
        return self._require(models.LANGUAGE)

    @cached_property
    def _by_code(self) -> dict[str | None, str]:
        return {language_code(key): name for key, name in self.configured.items() if key != DEFAULT}

    def _wanted(self, language: str | None) -> str:
        own = self._by_code.get(language_code(language)) if language and self.configured else None
        return own or self.configured.get(DEFAULT, models.MULTILINGUAL)

    def model(self, language: str | None) -> Model:
        return self.found[self._wanted(language)] or self._require(models.MULTILINGUAL)

    @property
    def method(self) -> str:
        return f" {self.detector.identity} rules-{RULES}"

    def recipe(self, model: Model) -> str:
        """Findings are kept under this: all that decides them, beside the text."""
        return model.identity + self.method

    def fallback(self, language: str | None) -> str | None:
        """Why the multilingual model is only second best for this language, and the remedy."""
        wanted = self._wanted(language)
        if self.found[wanted] is None:
            return f"as {wanted} is not installed: run `lakehouse models --install {wanted}`"
        code = language_code(language) if language else None
        if wanted == models.MULTILINGUAL and code and code not in _TRAINED_ON and code not in self._by_code:
            return "which was not trained on that: name a model under analyze.models in config.yml"
        return None
