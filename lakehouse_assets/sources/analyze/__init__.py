"""The analyzer: languages, names, countries and accounts out of text. Each function loads what it needs."""

from typing import Any

from lakehouse_assets.lake.folder import DatasetFolder

Task = dict[str, Any]


def plan(dataset: DatasetFolder) -> list[Task]:
    """The texts that have no findings yet, as JSON-able tasks. Empty while analysis is off or lacks its models."""
    from lakehouse_assets.sources.analyze import tasks

    return tasks.plan(dataset)


def work(dataset: DatasetFolder, task: Task) -> None:
    """Analyse the texts of one task in this process, and store the findings."""
    from lakehouse_assets.sources.analyze import tasks

    tasks.work(dataset, task)


def forget(dataset: DatasetFolder) -> None:
    """Remove the findings of every text that is no longer live. It may be called under the dataset's lock."""
    from lakehouse_assets.sources.analyze import tasks

    tasks.forget(dataset)
