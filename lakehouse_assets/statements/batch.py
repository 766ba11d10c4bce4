"""What a source hands to the writer, and what the writer reports back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from datetime import datetime
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from lakehouse_assets.statements.links import Links
    from lakehouse_assets.statements.spool import Spool
    from lakehouse_assets.statements.translog import Translog


@dataclass
class Batch:
    """One commit. The statements are already read to the end, so a replace never acts on half."""

    origin: str
    job: str
    statements: "Spool"
    replace: Literal["origin"] | Collection[str] | None = None
    """None adds. Otherwise the origin, or these sources, say nothing but `statements` from now on."""
    revive: "Callable[[Translog], Links] | None" = None
    """Bring back deleted entities that the statements name. It gives the merges, since an entity returns whole."""
    enforce_all: bool = False
    """Look again at all that is withheld, and not only at what the edits that stand are about."""
    touch: bool = True
    """Move `last_seen` of statements that are already there."""
    keep_half: bool = False
    """Refuse a replace that leaves less than half."""
    rejected: "Spool | None" = None
    """The `entity_id` and `prop` of values that were rejected. Refuses a replace that they take much away from."""
    before_commit: Callable[[datetime], None] | None = None
    """Called under the lock, with the batch's time, once nothing can refuse it any more."""


@dataclass
class Written:
    """Counts of statements."""

    added: int = 0
    unchanged: int = 0
    retracted: int = 0
    withheld: int = 0
    restored: int = 0
    rejected: int = 0

    def __add__(self, other: "Written") -> "Written":
        return Written(*(getattr(self, item.name) + getattr(other, item.name) for item in fields(self)))

    def as_metadata(self) -> dict[str, int]:
        return {f"statements_{name}": count for name, count in vars(self).items() if count}

    def __str__(self) -> str:
        labels = {"withheld": "kept out by an edit, delete or purge"}
        counts = [f"{count:,} {labels.get(name, name)}" for name, count in vars(self).items() if count]
        return "statements: " + (", ".join(counts) or "none")
