"""The file ingestor: archived files become document entities with their text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lakehouse_assets import lazy, sources
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.statements.batch import Batch

if TYPE_CHECKING:
    from . import backlog, ingestion

lazy.submodules(__name__)


def plan(dataset: DatasetFolder, *, retry_failed: bool = False, redo: bool = False) -> list[dict[str, Any]]:
    """The pending files as JSON tasks, which may be worked on in any order and on any machine."""
    backlog = sources.ingest.backlog.Backlog(dataset, IngestSettings.of(dataset), retry_failed=retry_failed, redo=redo)
    return list(backlog.tasks())


def work(dataset: DatasetFolder, task: dict[str, Any]) -> Iterator[Batch]:
    """Read a task's files, and what they hold. The caller commits the batches."""
    return sources.ingest.ingestion.Ingestion(dataset, IngestSettings.of(dataset)).batches([task])
