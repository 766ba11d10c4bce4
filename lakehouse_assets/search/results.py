"""What searching and indexing give back."""

from dataclasses import dataclass

from lakehouse_assets.progress import counted


@dataclass(frozen=True)
class Hit:
    id: str
    schema: str
    caption: str
    snippet: str
    """The passage that matches best, as the entity has it."""
    score: float
    document: str | None = None
    """For a page, the id of its document."""


@dataclass(frozen=True)
class Passage:
    dataset: str
    document: str
    page: int | None
    start: int
    end: int
    """Both count characters in the text of the page, or else of the document."""
    text: str
    score: float
    """The cosine of its vector and the query's: 1 for the same meaning."""


@dataclass(frozen=True)
class Indexed:
    """What one index holds now, and what it took to get there."""

    place: str
    version: str
    entities: int
    is_full_load: bool = False
    changes: int = 0

    @property
    def is_changed(self) -> bool:
        return self.is_full_load or self.changes > 0

    def __str__(self) -> str:
        how = f"{counted(self.changes, 'change')} applied" if self.changes else "already up to date"
        held = f"{counted(self.entities, 'entity', 'entities')} of version {self.version}"
        return f"{self.place} holds {held}: {'loaded in full' if self.is_full_load else how}"
