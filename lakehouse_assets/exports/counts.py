"""The counts over all entities of a dataset."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

EXAMPLES = 10


@dataclass
class Counts:
    facets: dict[str, Counter[str]] = field(default_factory=dict)
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    earliest: dict[str, str] = field(default_factory=dict)
    latest: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, facet: str) -> Counter[str]:
        return self.facets.setdefault(facet, Counter())

    @property
    def entity_count(self) -> int:
        return self["schemata"].total()

    @property
    def statement_count(self) -> int:
        return self["origins"].total()

    @property
    def thing_count(self) -> int:
        return self["things"]["total"]

    @property
    def document_count(self) -> int:
        return self["documents"]["total"]

    def to_dict(self) -> dict[str, Any]:
        return {"counts": self.facets, "examples": self.examples, "earliest": self.earliest, "latest": self.latest}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Counts":
        facets = {facet: Counter(counts) for facet, counts in data["counts"].items()}
        return cls(facets, data["examples"], data["earliest"], data["latest"])
