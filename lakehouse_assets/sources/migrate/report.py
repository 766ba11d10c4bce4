"""What a migration did, and how the two sides compare."""

from dataclasses import dataclass, field

from lakehouse_assets.errors import LakeError
from lakehouse_assets.statements.batch import Written

_NAMED = 3


@dataclass(frozen=True)
class Count:
    what: str
    source: int
    lake: int
    rejected: int = 0
    """Those that are not in the lake because all that they say is in a rejects file, or was purged."""

    @property
    def agrees(self) -> bool:
        return self.source == self.lake + self.rejected

    def __str__(self) -> str:
        rejected = f", {self.rejected:,} rejected or purged" if self.rejected else ""
        return f"{self.what}: {self.source:,} in the source, {self.lake:,} in the lake{rejected}"


@dataclass
class Migrated:
    written: Written = field(default_factory=Written)
    copied: int = 0
    """Blobs that this run stored."""
    counts: list[Count] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each blob that is missing or damaged."""
    origins: list[str] = field(default_factory=list)
    """The lake's origins that hold the statements, and their rejects."""

    def check(self) -> "Migrated":
        differences = [str(count) for count in self.counts if not count.agrees] + self.problems
        if differences:
            more = f"; and {len(differences) - _NAMED:,} more" if len(differences) > _NAMED else ""
            raise LakeError(
                f"The migration is not complete ({'; '.join(differences[:_NAMED])}{more}): "
                "mend the source and run this again."
            )
        return self
