"""What long work tells the person who waits for it, on stderr."""

import logging
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

log = logging.getLogger("lakehouse")


def bar(label: str, total: int | None = None, unit: str = "") -> "tqdm[NoReturn]":
    """A progress bar that shows only on a terminal, and only once the work proves slow."""
    from tqdm import tqdm

    return tqdm(desc=label, total=total, unit=unit, unit_scale=unit == "B", delay=1, disable=None, leave=False)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
