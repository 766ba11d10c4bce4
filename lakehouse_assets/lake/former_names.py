"""The names of renamed and removed datasets, which a schedule that still runs must not start anew."""

from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake.folder import DatasetFolder


def note(dataset: DatasetFolder, new_name: str | None) -> None:
    dataset.lake.tags.set(f"former/{dataset.name}", {"fate": f'renamed to "{new_name}"' if new_name else "removed"})


def refuse(dataset: DatasetFolder) -> None:
    """Started anew, it would be public, and would have all that was deleted or purged."""
    fate = dataset.lake.tags.get(f"former/{dataset.name}").get("fate")
    if fate and not dataset.lake.storage.is_folder(dataset.name):
        raise NotFound(
            f'"{dataset.name}" was {fate}: change the project file, or start it anew with `refresh --force`.'
        )
