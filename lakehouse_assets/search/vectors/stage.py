"""The stage that keeps a vector for each passage of each document."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.search import vectors
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.sources.texts.outcome import Outcome

TAG = "embed"
VERSION = "1"


@dataclass
class Embedded(Outcome):
    files: int = 0
    stamps: str = ""


def model_of(dataset: DatasetFolder) -> installed.Model | None:
    return installed.usable(dataset.config().embed.model, installed.VECTORS, f"{dataset.label}: embed.model: ")


def stamps(dataset: DatasetFolder) -> str:
    return fingerprint(sorted((entry.key, entry.stamp) for entry in dataset.storage.entries(layout.VECTORS)))


class Vectors(BuiltIn):
    """Vectors for finding passages by meaning, if config.yml turns on `embed`. They are not published."""

    # After the release, which need not wait for this.
    name, follows, version, tag, lock = "vectors", ["dataset_index"], VERSION, TAG, TAG
    is_distributed = True
    checks = {"pending_vectors": "No document waits for the model of its vectors."}

    def _is_used(self, run: Run) -> bool:
        return bool(run.dataset.config().embed.enabled or self.output(run))

    def _sources(self, run: Run) -> object:
        return run.readable(), run.dataset.config().embed

    def fingerprint(self, run: Run) -> object:
        return self._is_used(run) and (self._sources(run), run.dataset.tags.load(TAG, Outcome).models_here())

    def has_work(self, run: Run) -> bool:
        """Sensors do not list the files, but a run makes again any that is lost."""
        noted = run.dataset.tags.load(TAG, Embedded).stamps
        return self._is_used(run) and (super().has_work(run) or stamps(run.dataset) != noted)

    def plan(self, run: Run) -> Iterable[Any]:
        return vectors.embedding.Embedding(run).plan()

    def work(self, run: Run, task: Any) -> None:
        vectors.embedding.Embedding(run).work(task)

    def build(self, run: Run) -> None:
        sources = self._sources(run)
        vectors.embedding.Embedding(run).build()
        run.settle((sources, run.dataset.tags.load(TAG, Outcome).models))

    def erase(self, run: Run, ids: object) -> None:
        if next(run.dataset.storage.keys(layout.VECTORS), None):
            vectors.embedding.forget(run.dataset)

    def describe(self, run: Run) -> dict[str, Any]:
        if not run.dataset.config().embed.enabled:
            return {"off": "until config.yml sets embed.enabled"}
        last = run.dataset.tags.load(TAG, Outcome)
        return {"documents": last.documents, "pending": last.pending, "path": layout.VECTORS}

    def evaluate(self, run: Run) -> Iterable[Check]:
        warnings = run.dataset.tags.load(TAG, Outcome).warnings
        yield Check("pending_vectors", warnings, " ".join(warnings))
