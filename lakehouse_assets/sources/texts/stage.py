"""What the stages have in common that config.yml turns on, and that wait for a model: translation and vectors."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from lakehouse_assets.lake import names
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check


def _identity(name: str) -> str | None:
    return model.identity if (model := installed.find(name)) and not installed.obstacle([name]) else None


@dataclass
class Outcome:
    """What one run leaves for the next."""

    textless: list[str] = field(default_factory=list)
    """The parts of the translog that need not be read again."""
    documents: int = 0
    pending: int = 0
    models: dict[str, str | None] = field(default_factory=dict)
    """The identity of each model that was needed, if it was there."""
    warnings: list[str] = field(default_factory=list)

    def note_models(self, wanted: Iterable[str]) -> None:
        self.models = {name: _identity(name) for name in wanted}


class Work(Protocol):
    def plan(self) -> Iterable[Any]: ...
    def work(self, task: Any) -> None: ...
    def build(self) -> None: ...


class TextStage(BuiltIn):
    tag: str
    """Also the name of its settings."""
    folder: str
    is_distributed = True

    def is_on(self, run: Run) -> bool:
        raise NotImplementedError

    def begin(self, run: Run) -> Work:
        raise NotImplementedError

    def is_used(self, run: Run) -> bool:
        """Once it is off, it still drops the results of texts that are gone."""
        return self.is_on(run) or bool(self.output(run))

    def _last(self, run: Run) -> Outcome:
        return run.dataset.tags.load(self.tag, Outcome)

    def _sources(self, run: Run) -> object:
        origins = {name: value for name, value in run.readable().items() if name != names.ANALYZE}
        return origins, getattr(run.dataset.config(), self.tag)

    def fingerprint(self, run: Run) -> object:
        """A machine that lacks a model could do no better than the last run, so that is no change."""
        if not self.is_used(run):
            return None
        return self._sources(run), {name: _identity(name) or last for name, last in self._last(run).models.items()}

    def has_work(self, run: Run) -> bool:
        return self.is_used(run) and super().has_work(run)

    def plan(self, run: Run) -> Iterable[Any]:
        return self.begin(run).plan()

    def work(self, run: Run, task: Any) -> None:
        self.begin(run).work(task)

    def build(self, run: Run) -> None:
        sources = self._sources(run)
        self.begin(run).build()
        run.settle((sources, self._last(run).models))

    def describe(self, run: Run) -> dict[str, Any]:
        if not self.is_on(run):
            return {"off": f"until `{self.tag}` in config.yml turns it on"}
        last = self._last(run)
        return {"documents": last.documents, "pending": last.pending, "path": self.folder}

    def evaluate(self, run: Run) -> Iterable[Check]:
        warnings = self._last(run).warnings
        return (Check(name, warnings, " ".join(warnings)) for name in self.checks)
