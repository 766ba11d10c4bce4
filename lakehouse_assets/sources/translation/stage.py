"""The stage that translates documents and pages."""

from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources import translation
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.texts.stage import Outcome, TextStage, Work

TAG = "translate"


def wanted(dataset: DatasetFolder) -> list[str]:
    """The models for the languages that the last run has met."""
    return list(dataset.tags.load(TAG, Outcome).models)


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
