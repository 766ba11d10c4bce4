"""Counts over the entities, taken range by range and added up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

EXAMPLES = 10


@dataclass
class Tally:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    earliest: dict[str, str] = field(default_factory=dict)
    latest: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, facet: str) -> Counter[str]:
        return self.counts.setdefault(facet, Counter())

    def add(self, other: "Tally") -> None:
        for facet, counts in other.counts.items():
            self[facet].update(counts)
        for kind, examples in other.examples.items():
            self.examples[kind] = [*self.examples.get(kind, []), *examples][:EXAMPLES]
        self.earliest |= {key: min(value, self.earliest.get(key, value)) for key, value in other.earliest.items()}
        self.latest |= {key: max(value, self.latest.get(key, value)) for key, value in other.latest.items()}

    def find(self, kind: str, count: int, examples: list[dict[str, Any]]) -> None:
        self["findings"][kind] += count
        self.examples[kind] = [*self.examples.get(kind, []), *examples][:EXAMPLES]

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Tally":
        return cls(**{**data, "counts": {facet: Counter(counts) for facet, counts in data["counts"].items()}})
