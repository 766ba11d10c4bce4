"""The stage that finds languages, names and accounts in the text of entities."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import layout, names, visibility
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import Releases, Source
from lakehouse_assets.resolver.canonical import judged
from lakehouse_assets.sources import analyze
from lakehouse_assets.sources.analyze.model_selection import RULES, ModelSelection
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check

TAG = "analyze"


@dataclass
class Progress:
    """What one run of the analyzer leaves for the next."""

    textless: list[str] = field(default_factory=list)
    """The parts of the translog that need not be read again."""
    documents: int = 0
    models: list[object] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def known_from(dataset: DatasetFolder) -> tuple[dict[str, Source], list[str]]:
    """The releases that known names come from, and why other datasets in `known_from` are passed over."""
    settings, found, passed_over = dataset.config().analyze, {}, []
    for name in settings.known_from if settings.enabled else []:
        if not (names.is_dataset(name) and (other := dataset.lake.dataset(name)).exists()):
            raise InvalidInput(
                f'{dataset.label}: analyze.known_from names "{name}", which is not in this lake: '
                "import it or remove it."
            )
        # A link publishes the other's id, and even a mere mention shows whom it lists.
        if visibility.declared(dataset) and not visibility.is_public(other):
            passed_over.append(f'analyze.known_from passes over "{name}", which is private while this is not.')
        elif source := Releases(other.storage).source:
            found[name] = source
        else:
            passed_over.append(f'analyze.known_from passes over "{name}" until that is published.')
    return found, passed_over


class Analyzed(BuiltIn):
    """The people, organisations, countries and accounts that texts mention, linked to known entities."""

    name, follows, version, tag = "analyzed", ["dropped", "sourced", "mapped", "ingested"], str(RULES), TAG
    origin = lock = names.ANALYZE
    writes_statements = is_distributed = True
    checks = {"models": "Every text had a model that suits it."}

    def _sources(self, run: Run) -> object:
        return run.readable(), judged(run.dataset).fingerprint, known_from(run.dataset), run.dataset.config().analyze

    def fingerprint(self, run: Run) -> object:
        """A machine that lacks the models could do no better than the last run, so that is no change."""
        last, selection = (
            run.dataset.tags.load(TAG, Progress),
            ModelSelection(run.dataset.config().analyze.models, run.dataset.label),
        )
        return self._sources(run), selection.identity if last.documents and not selection.obstacle else last.models

    def has_work(self, run: Run) -> bool:
        return super().has_work(run) and bool(run.dataset.config().analyze.enabled or self.output(run))

    def plan(self, run: Run) -> Iterable[Any]:
        return analyze.tasks.plan(run.translog())

    def work(self, run: Run, task: Any) -> None:
        analyze.tasks.work(run.dataset, task)

    def build(self, run: Run) -> None:
        sources = self._sources(run)
        run.commit(analyze.analysis.Analysis(run).batches())
        run.settle((sources, run.dataset.tags.load(TAG, Progress).models))

    def erase(self, run: Run, ids: object) -> None:
        analyze.tasks.forget(run.dataset)

    def describe(self, run: Run) -> dict[str, Any]:
        return {"documents": run.dataset.tags.load(TAG, Progress).documents, "path": layout.FINDINGS}

    def evaluate(self, run: Run) -> Iterable[Check]:
        warnings = run.dataset.tags.load(TAG, Progress).warnings
        yield Check("models", warnings, " ".join(warnings))
