"""The stage that translates documents and pages."""

from collections.abc import Iterable
from typing import Any

from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources import translation
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.sources.texts.outcome import Outcome

TAG = "translate"


def wanted(dataset: DatasetFolder) -> list[str]:
    """The models for the languages that the last run has met."""
    return list(dataset.tags.load(TAG, Outcome).models)


class Translated(BuiltIn):
    """Documents and pages in the language that config.yml names under `translate`."""

    name, follows, tag = "translated", ["analyzed"], TAG
    origin, lock = names.TRANSLATION, TAG
    writes_statements = is_distributed = True
    checks = {"pending_translations": "No document waits for a translation model."}

    def _sources(self, run: Run) -> object:
        origins = {name: value for name, value in run.readable().items() if name != names.ANALYZE}
        return origins, run.dataset.config().translate

    def _is_used(self, run: Run) -> bool:
        return bool(run.dataset.config().translate.to or self.output(run))

    def fingerprint(self, run: Run) -> object:
        return self._is_used(run) and (self._sources(run), run.dataset.tags.load(TAG, Outcome).models_here())

    def has_work(self, run: Run) -> bool:
        return super().has_work(run) and self._is_used(run)

    def plan(self, run: Run) -> Iterable[Any]:
        return translation.translation.Translation(run).plan()

    def work(self, run: Run, task: Any) -> None:
        translation.translation.Translation(run).work(task)

    def build(self, run: Run) -> None:
        sources = self._sources(run)
        translation.translation.Translation(run).build()
        run.settle((sources, run.dataset.tags.load(TAG, Outcome).models))

    def erase(self, run: Run, ids: object) -> None:
        if next(run.dataset.storage.keys(layout.TRANSLATIONS), None):
            translation.translation.forget(run.dataset)

    def describe(self, run: Run) -> dict[str, Any]:
        if not run.dataset.config().translate.to:
            return {"off": "until config.yml sets translate.to"}
        last = run.dataset.tags.load(TAG, Outcome)
        return {"documents": last.documents, "pending": last.pending, "path": layout.TRANSLATIONS}

    def evaluate(self, run: Run) -> Iterable[Check]:
        warnings = run.dataset.tags.load(TAG, Outcome).warnings
        yield Check("pending_translations", warnings, " ".join(warnings))
