"""Which model translates which language, given config.yml and what is installed."""

from functools import cache, cached_property
from typing import NamedTuple

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.models.installed import Model
from lakehouse_assets.sources.texts import codes


class Pair(NamedTuple):
    model: Model
    prefix: list[str]
    """The tokens that ask the model for this pair of languages."""
    identity: str


class Pairs:
    """Languages are given in three letters."""

    def __init__(self, dataset: DatasetFolder) -> None:
        from followthemoney import registry

        settings, self._place = dataset.config().translate, f"{dataset.label}: translate."
        self.to = settings.to and codes.checked(settings.to, f"{self._place}to: ")
        if self.to and self.to not in registry.language.codes:
            raise InvalidInput(f'{self._place}to: followthemoney has no language "{settings.to}": choose another.')
        self.kept = {self.to, *(codes.checked(language, f"{self._place}keep: ") for language in settings.keep)}
        self._configured = codes.by_code(settings.models, f"{self._place}models: ")
        self._model = cache(lambda name: installed.usable(name, installed.TRANSLATION, f"{self._place}models: "))
        for name in settings.models.values():
            self._model(name)
        self.of = cache(self._pair)

    @cached_property
    def detector(self) -> Model:
        if model := installed.find(installed.DETECTOR):
            return model
        raise NotFound(f"Languages can't be told apart, as {installed.obstacle([installed.DETECTOR])}.")

    def name(self, language: str) -> str:
        from rigour.langs import iso_639_alpha2

        default = "-".join(iso_639_alpha2(code) or code for code in (language, self.to or ""))
        return self._configured.get(language) or self._configured.get(codes.DEFAULT, f"Helsinki-NLP/opus-mt-{default}")

    def _pair(self, language: str) -> Pair | None:
        if model := self._model(self.name(language)):
            for pair in (f"{source}>{target}" for source in (language, "*") for target in (self.to, "*")):
                if (prefix := model.card.pairs.get(pair)) is not None:
                    return Pair(model, prefix, fingerprint(model.identity, prefix)[:12])
        return None

    def obstacle(self, language: str) -> str:
        """Why `of` gives nothing, and the remedy."""
        name = self.name(language)
        remedy = f"in config.yml, name another model under translate.models or add {language} to translate.keep"
        if reason := installed.obstacle([name]):
            return f"{reason}, or {remedy}"
        return f"{name} does not translate {language} into {self.to}: {remedy}"
