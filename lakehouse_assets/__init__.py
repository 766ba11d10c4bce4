"""A FollowTheMoney data lake, run by Dagster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lakehouse_assets.errors import Conflict, Damaged, InvalidInput, LakeError, NotFound, StorageError

if TYPE_CHECKING:
    from lakehouse_assets.api.dataset import Dataset
    from lakehouse_assets.api.lake import Lake
    from lakehouse_assets.exports.exporter import Exporter
    from lakehouse_assets.orchestration.definitions import build_definitions
    from lakehouse_assets.project import Project
    from lakehouse_assets.sources.run import Run
    from lakehouse_assets.sources.stage import Check, Stage

__all__ = ["Check", "Conflict", "Damaged", "Dataset", "Exporter", "InvalidInput", "Lake", "LakeError", "NotFound"]
__all__ += ["Project", "Run", "Stage", "StorageError", "build_definitions"]
_HOMES = {
    "api.lake": ["Lake"],
    "api.dataset": ["Dataset"],
    "project": ["Project"],
    "sources.run": ["Run"],
    "sources.stage": ["Check", "Stage"],
    "exports.exporter": ["Exporter"],
    "orchestration.definitions": ["build_definitions"],
}


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `lakehouse --help` answers at once."""
    for module in (module for module, names in _HOMES.items() if name in names):
        return getattr(import_module(f"lakehouse_assets.{module}"), name)
    raise AttributeError(name)
