"""The minimums and maximums that config.yml sets for a dataset."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.lake.config import Bounds, suggestion


def _check_names(bounds: Bounds, label: str) -> None:
    """A misspelt name would count zero, and so pass every maximum."""
    from followthemoney import model, registry

    props = [item for group in (bounds.entities_with_prop, bounds.property_fill_rate) for item in group.items()]
    named: list[tuple[str, Any]] = [(name, model.schemata) for name in [*bounds.schema_entities, *dict(props)]]
    named += [(code.lower(), registry.country.codes) for code in bounds.country_entities]
    named += [(prop, model[name].properties) for name, limits in props if model.get(name) for prop in limits]
    for name, known in named:
        if name not in known:
            raise InvalidInput(f'{label}: an assertion names the unknown "{name}"{suggestion(name, known)}.')


def _measures(bounds: Bounds, counts: Counts) -> Iterator[tuple[str, float, float]]:
    schemata = counts["schemata"]
    if bounds.entity_count is not None:
        yield "entities", schemata.total(), bounds.entity_count
    if bounds.countries is not None:
        yield "countries", len(counts["countries"]), bounds.countries
    for name, bound in bounds.schema_entities.items():
        yield f"{name} entities", schemata[name], bound
    for code, bound in bounds.country_entities.items():
        yield f"entities in {code}", counts["countries"][code.lower()], bound
    for name, limits in bounds.entities_with_prop.items():
        for prop, bound in limits.items():
            yield f"{name} entities with {prop}", counts["properties"][f"{name}:{prop}"], bound
    for name, rates in bounds.property_fill_rate.items():
        for prop, rate in rates.items():
            # Without such entities there is no rate: `schema_entities` is the guard for that.
            if schemata[name]:
                yield f"fill rate of {name}.{prop}", counts["properties"][f"{name}:{prop}"] / schemata[name], rate


class Breach(NamedTuple):
    what: str
    found: float
    bound: float

    def __str__(self) -> str:
        side = "below the minimum" if self.found < self.bound else "above the maximum"
        return f"{self.what}: {round(self.found, 4):,} is {side} of {self.bound:,}"


def broken(bounds: Bounds, counts: Counts, label: str, *, is_minimum: bool) -> list[Breach]:
    if bounds.model_fields_set:
        _check_names(bounds, label)
    measures = map(Breach._make, _measures(bounds, counts))
    return [each for each in measures if (each.found < each.bound if is_minimum else each.found > each.bound)]
