"""A dataset's `lookups`: what to take in place of certain values, in datapatch's language and as zavod applies it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any

import polars as pl
from datapatch import Lookup, LookupException
from datapatch.exc import DataPatchException
from datapatch.util import normalize_value
from followthemoney import registry

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.config import suggestion
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.statements import ontology

_PREFIX = "type."
_SWITCHES = {"normalize", "lowercase", "asciify"}
_LOOKUP = _SWITCHES | {"options", "map", "required"}
_OPTION = _SWITCHES | {"match", "contains", "regex", "weight", "value", "values", "prop"}
_OUTCOME = dict.fromkeys(["value", "looked_up", "moved_to", "refusal"], pl.String)
Outcome = tuple[str, str | None, str | None, str | None]


def _options(name: str, given: Any, label: str) -> list[dict[str, Any]]:
    options = given.get("options") or [] if isinstance(given, dict) else None
    options = [options] if isinstance(options, dict) else options
    if not isinstance(options, list) or not all(isinstance(option, dict) for option in options):
        raise InvalidInput(f"{label}: lookups.{name} needs a list of `options`, such as {{match: nordic, value: se}}.")
    for option in options:
        if "prop" in option and (option["prop"] not in ontology.PROPS or option["prop"] == ontology.ID):
            prop = str(option["prop"])
            raise InvalidInput(
                f'{label}: lookups.{name}: there is no property "{prop}"{suggestion(prop, ontology.PROPS)}.'
            )
    # datapatch would take a text for the list of its letters, and can't take a list as `value`.
    results = (it.get("values") or it.get("value") or [] for it in options)
    return [
        option | {"value": None, "values": result if isinstance(result, list) else [result]}
        for option, result in zip(options, results, strict=True)
    ]


class _TypeLookup:
    def __init__(self, name: str, given: dict[str, Any], label: str) -> None:
        options = _options(name, given, label)
        self.ignored = {*(given.keys() - _LOOKUP), *(key for option in options for key in option.keys() - _OPTION)}
        try:
            self._lookup = Lookup(name, deepcopy(given | {"options": options, "map": given.get("map") or {}}))
        except (DataPatchException, re.error, ValueError, TypeError) as error:
            cause = "an option has nothing to `match`" if isinstance(error, DataPatchException) else error
            raise InvalidInput(f"{label}: lookups.{name} can't be used: {cause}.") from None
        # datapatch tries each option on a value. Most values match none, which one pattern for many options tells.
        groups = defaultdict(list)
        for option in self._lookup.options:
            own = option.regex.pattern if "regex" in option.config or option.none_matches else ""
            groups[option.normalize, option.lowercase, option.asciify, own].append(option.regex.pattern[1:-1])
        self._patterns = [(key[:3], re.compile("|".join(parts), re.M | re.S)) for key, parts in groups.items()]
        self.outcomes = lru_cache(maxsize=100_000)(self._outcomes)

    def _outcomes(self, value: str) -> list[Outcome]:
        normalised = normalize_value.__wrapped__
        if not self._lookup.required and not any(it.match(normalised(value, *how) or "") for how, it in self._patterns):
            return []
        try:
            result = self._lookup.match(value)
        except LookupException as error:
            cause = "fits several options of the same `weight` in" if "Ambiguous" in error.message else "is not in"
            return [(value, value, None, f"{cause} the lookup {self._lookup.name}")]
        if result is None:
            return []
        values: list[str | None] = [*result.values] or [value if result.prop else None]
        return [(value, each, result.prop, None) for each in values]


class Lookups:
    def __init__(self, given: Mapping[str, Any], label: str = "") -> None:
        self._by_type: dict[str, _TypeLookup] = {}
        self.ignored: list[str] = []
        """What only a crawler's own code could act on."""
        for name, config in given.items():
            if (kind := str(name).removeprefix(_PREFIX)) != name and kind in {each.name for each in registry.types}:
                lookup = self._by_type[kind] = _TypeLookup(name, config, label)
                self.ignored += sorted(f"`{key}` in {name}" for key in lookup.ignored)
            else:
                self.ignored.append(str(name))

    @classmethod
    def of(cls, dataset: DatasetFolder) -> "Lookups":
        return cls(dataset.lookups(), dataset.label)

    @property
    def types(self) -> list[str]:
        return list(self._by_type)

    def apply(self, type_name: str, rows: pl.DataFrame) -> pl.DataFrame | None:
        """None if no `value` matches. Else a row for each result: `looked_up`, and `moved_to` or a `refusal`."""
        if (lookup := self._by_type.get(type_name)) is None:
            return None
        if not (found := [each for value in rows["value"].unique().to_list() for each in lookup.outcomes(value)]):
            return None
        outcomes = pl.DataFrame(found, _OUTCOME, orient="row").with_columns(is_found=True)
        rows = rows.join(outcomes, on="value", how="left", maintain_order="left_right")
        looked_up = pl.when("is_found").then("looked_up").otherwise("value")
        return rows.with_columns(looked_up=looked_up).drop_nulls("looked_up").drop("is_found")
