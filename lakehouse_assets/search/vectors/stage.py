"""The stage that keeps a vector for each passage of each document."""

from dataclasses import dataclass

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.search import vectors
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.texts.stage import Outcome, TextStage, Work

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


class Vectors(TextStage):
    """Vectors for finding passages by meaning, if config.yml turns on `embed`. They are not published."""

    # After the release, which need not wait for this.
    name, follows, version, tag, lock = "vectors", ["dataset_index"], VERSION, TAG, TAG
    folder = layout.VECTORS
    checks = {"pending_vectors": "No document waits for the model of its vectors."}

    def is_on(self, run: Run) -> bool:
        return run.dataset.config().embed.enabled

    def begin(self, run: Run) -> Work:
        return vectors.embedding.Embedding(run)

    def has_work(self, run: Run) -> bool:
        """Sensors do not list the files, but a run makes again any that is lost or damaged."""
        return super().has_work(run) or (
            self.is_used(run) and stamps(run.dataset) != run.dataset.tags.load(TAG, Embedded).stamps
        )

    def erase(self, run: Run, ids: object) -> None:
        if next(run.dataset.storage.keys(self.folder), None):
            vectors.embedding.forget(run.dataset)
