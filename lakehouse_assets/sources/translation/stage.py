"""The stage that translates documents and pages."""

from dataclasses import dataclass, field

from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources import translation
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.texts.stage import Outcome, TextStage, Work
from lakehouse_assets.sources.translation.pairs import Pairs

TAG = "translate"


@dataclass
class Met(Outcome):
    languages: list[str] = field(default_factory=list)
    """All that the texts are in, whether or not they need translating."""


def wanted(dataset: DatasetFolder) -> list[str]:
    """The models that config.yml now asks for, given the languages that the last run has met."""
    pairs = Pairs(dataset)
    return [pairs.name(language) for language in dataset.tags.load(TAG, Met).languages if language not in pairs.kept]


class Translated(TextStage):
    """Documents and pages in the language that config.yml names under `translate`."""

    name, follows, tag, folder = "translated", ["analyzed"], TAG, layout.TRANSLATIONS
    origin, lock = names.TRANSLATION, TAG
    writes_statements = True
    checks = {"pending_translations": "No document waits for a translation model."}

    def is_on(self, run: Run) -> bool:
        return bool(run.dataset.config().translate.to)

    def begin(self, run: Run) -> Work:
        return translation.translation.Translation(run)

    def erase(self, run: Run, ids: object) -> None:
        if next(run.dataset.storage.keys(self.folder), None):
            translation.translation.forget(run.dataset)
