"""Counts over the entities, taken range by range and added up."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

EXAMPLES = 10
_HOLDERS = "holders"


@dataclass
class Counts:
    facets: dict[str, Counter[str]] = field(default_factory=dict)
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    earliest: dict[str, str] = field(default_factory=dict)
    latest: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, facet: str) -> Counter[str]:
        return self.facets.setdefault(facet, Counter())

    def add(self, other: "Counts") -> None:
        for facet, counts in other.facets.items():
            self[facet].update(counts)
        for kind, examples in other.examples.items():
            self.examples[kind] = [*self.examples.get(kind, []), *examples][:EXAMPLES]
        self.earliest |= {key: min(value, self.earliest.get(key, value)) for key, value in other.earliest.items()}
        self.latest |= {key: max(value, self.latest.get(key, value)) for key, value in other.latest.items()}

    def reach(self, key: str, value: str, holders: int, *, is_latest: bool) -> None:
        """Note an extreme with how many have it, which tells later whether it outlives a change."""
        (self.latest if is_latest else self.earliest)[key] = value
        self[_HOLDERS][f"{key} {is_latest} {value}"] = holders

    def exchange(self, old: "Counts", new: "Counts", ids: Set[str]) -> bool:
        """Count these entities anew. False if an extreme or an example is lost, whose successor is not known."""
        for kind, listed in self.examples.items():
            self.examples[kind] = [example for example in listed if example["id"] not in ids]
            if self["findings"][kind] > len(listed) > len(self.examples[kind]):
                return False
        kinds = self.examples.keys() | new.examples.keys()
        examples = {kind: [*self.examples.get(kind, []), *new.examples.get(kind, [])] for kind in kinds}
        self.add(new)
        self.examples = {kind: sorted(found, key=itemgetter("id"))[:EXAMPLES] for kind, found in examples.items()}
        self.facets = {facet: counts - old[facet] for facet, counts in self.facets.items()}
        extremes = [
            f"{key} {is_latest} {value}"
            for is_latest, values in ((False, self.earliest), (True, self.latest))
            for key, value in values.items()
        ]
        self.facets[_HOLDERS] = Counter({name: self[_HOLDERS][name] for name in extremes})
        return all(self[_HOLDERS].values())

    def find(self, kind: str, count: int, examples: list[dict[str, Any]]) -> None:
        self["findings"][kind] += count
        self.examples[kind] = [*self.examples.get(kind, []), *examples][:EXAMPLES]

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
