"""What one run of translation or vectors leaves for the next."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from lakehouse_assets.sources.models import installed


def _identity(name: str) -> str | None:
    return model.identity if (model := installed.find(name)) and not installed.obstacle([name]) else None


@dataclass
class Outcome:
    textless: list[str] = field(default_factory=list)
    """The parts of the translog that need not be read again."""
    documents: int = 0
    pending: int = 0
    models: dict[str, str | None] = field(default_factory=dict)
    """The identity of each model that was needed, if it was there."""
    warnings: list[str] = field(default_factory=list)

    def note_models(self, names: Iterable[str]) -> None:
        self.models = {name: _identity(name) for name in names}

    def models_here(self) -> dict[str, str | None]:
        """A machine that lacks a model could do no better than the last run, so that is no change."""
        return {name: _identity(name) or identity for name, identity in self.models.items()}
