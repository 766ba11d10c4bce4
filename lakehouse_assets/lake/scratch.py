"""Working folders that are removed even when their process was killed."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self
from uuid import uuid4

from lakehouse_assets.lake import process

_PREFIX = "lakehouse."


def sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*.*"):
        if process.is_dead(folder.name.split(".")[1]):
            shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    """A private folder that lives until it is closed or no longer referred to."""

    def __init__(self, parent: Path | None = None) -> None:
        parent = parent or Path(tempfile.gettempdir())
        parent.mkdir(parents=True, exist_ok=True)
        sweep(parent)
        self.path = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{process.identity()}.", dir=parent))
        self.close = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def file(self, suffix: str = "") -> Path:
        return self.path / f"{uuid4().hex}{suffix}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
