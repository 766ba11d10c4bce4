"""A FollowTheMoney data lake, run by Dagster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lakehouse_assets.errors import Conflict, Damaged, InvalidInput, LakeError, NotFound, StorageError

if TYPE_CHECKING:
    from lakehouse_assets.api.dataset import Dataset
    from lakehouse_assets.api.lake import Lake

__all__ = ["Conflict", "Damaged", "Dataset", "InvalidInput", "Lake", "LakeError", "NotFound", "StorageError"]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `lakehouse --help` answers at once."""
    if name in ("Dataset", "Lake"):
        return getattr(import_module(f"lakehouse_assets.api.{name.lower()}"), name)
    raise AttributeError(name)
