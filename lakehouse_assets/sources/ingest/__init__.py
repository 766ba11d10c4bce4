"""The file ingestor: archived files become document entities with their text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lakehouse_assets.lake.archive import File
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.ingest.abilities import Abilities

if TYPE_CHECKING:
    from lakehouse_assets.sources.ingest.backlog import Task
    from lakehouse_assets.statements.batch import Batch


def pending(dataset: DatasetFolder, *, is_locked: bool = False) -> list[File]:
    """The files that the next run would work on. A caller that holds `archive_lock` must say so."""
    from lakehouse_assets.sources.ingest.backlog import Backlog

    return list(Backlog(dataset, Abilities.of(dataset), lock=not is_locked).files())


def plan(dataset: DatasetFolder, *, retry_failed: bool = False) -> list["Task"]:
    """The pending files as JSON tasks, which may be worked on in any order and on any machine."""
    from lakehouse_assets.sources.ingest.backlog import Backlog

    return list(Backlog(dataset, Abilities.of(dataset), retry_failed=retry_failed).tasks())


def work(dataset: DatasetFolder, task: "Task") -> Iterator["Batch"]:
    """Read a task's files, and what they hold. The caller commits the batches."""
    from lakehouse_assets.sources.ingest.ingestion import Ingestion

    return Ingestion(dataset, Abilities.of(dataset)).batches([task])
