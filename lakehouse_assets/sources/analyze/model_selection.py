"""Which model reads which language, given config.yml and what is installed."""

from collections.abc import Mapping
from functools import cached_property

from lakehouse_assets.errors import NotFound
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.models.installed import BY_LANGUAGE, DETECTOR, MULTILINGUAL, REQUIRED, Model
from lakehouse_assets.sources.texts import codes
from lakehouse_assets.sources.texts.codes import DEFAULT, language_code

RULES = 2
"""Raise this with any change to what is found in a text, so that stored findings are made again."""
_TRAINED_ON = {"deu", "eng", "fra", "ita", "nld", "pol", "por", "rus", "spa"}


class ModelSelection:
    def __init__(self, configured: Mapping[str, str], label: str = "config.yml") -> None:
        self.configured, self._place = dict(configured), f"{label}: analyze.models: "
        wanted = (MULTILINGUAL, *BY_LANGUAGE.values(), *configured.values())
        self.found = {DETECTOR: installed.find(DETECTOR)}
        self.found |= {name: installed.usable(name, installed.NAMES, self._place) for name in wanted}
        self.obstacle = installed.obstacle(REQUIRED)

    @property
    def identity(self) -> list[object]:
        return [RULES, self.configured, [model and model.identity for model in self.found.values()], self.obstacle]

    @property
    def has_neural(self) -> bool:
        return any(model and model.card.is_neural for model in self.found.values())

    def _require(self, name: str) -> Model:
        model = self.found[name]
        if model is None or self.obstacle:
            raise NotFound(f"Texts can't be analysed, as {self.obstacle}.")
        return model

    @property
    def detector(self) -> Model:
        return self._require(DETECTOR)

    @cached_property
    def _by_code(self) -> dict[str, str]:
        own = codes.by_code(self.configured, self._place)
        return own if DEFAULT in own else {**BY_LANGUAGE, DEFAULT: MULTILINGUAL, **own}

    def _wanted(self, language: str | None) -> str:
        return self._by_code.get((language and language_code(language)) or DEFAULT, self._by_code[DEFAULT])

    def model(self, language: str | None) -> Model:
        return self.found[self._wanted(language)] or self._require(MULTILINGUAL)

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
            return f"as {installed.obstacle([wanted])}"
        code = language_code(language) if language else None
        if wanted == MULTILINGUAL and code and code not in _TRAINED_ON and code not in self._by_code:
            return "which was not trained on that: name a model under analyze.models in config.yml"
        return None
