"""The file ingestor: archived files become document entities with their text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lakehouse_assets import lazy, sources

if TYPE_CHECKING:
    from lakehouse_assets.lake.folder import DatasetFolder
    from lakehouse_assets.statements.batch import Batch

    from . import backlog, entities, ingestion, links, rereading, settings

lazy.submodules(__name__)


def plan(dataset: "DatasetFolder", *, retry_failed: bool = False) -> list[dict[str, Any]]:
    """The pending files as JSON tasks, which may be worked on in any order and on any machine."""
    given = sources.ingest.settings.IngestSettings.of(dataset)
    return list(sources.ingest.backlog.Backlog(dataset, given, retry_failed=retry_failed).tasks())


def work(dataset: "DatasetFolder", task: dict[str, Any]) -> Iterator["Batch"]:
    """Read a task's files, and what they hold. The caller commits the batches."""
    given = sources.ingest.settings.IngestSettings.of(dataset)
    return sources.ingest.ingestion.Ingestion(dataset, given).batches([task])
