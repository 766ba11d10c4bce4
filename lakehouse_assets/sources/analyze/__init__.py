"""The analyzer: languages, names, countries and accounts out of text."""

from typing import TYPE_CHECKING, Any

from lakehouse_assets import lazy, sources
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.statements.translog import Translog

if TYPE_CHECKING:
    from . import analysis, reader, tagger, tasks

lazy.submodules(__name__)


def plan(dataset: DatasetFolder) -> list[dict[str, Any]]:
    """The texts that have no findings yet, as JSON tasks. Empty while analysis is off or lacks its models."""
    return sources.analyze.tasks.plan(Translog(dataset))


def work(dataset: DatasetFolder, task: dict[str, Any]) -> None:
    """Analyse the texts of one task in this process, and store the findings."""
    sources.analyze.tasks.work(dataset, task)
