"""One of nomenklatura's matchers, on pairs given as JSON."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import orjson
from followthemoney import EntityProxy, model
from nomenklatura.matching import ALGORITHMS, ScoringAlgorithm, ScoringConfig, get_algorithm

from lakehouse_assets.errors import InvalidInput

_RESPELLED = 0.85
"""Names that agree only once they are respelled are weaker evidence."""
_NAMES = {
    "name",
    "alias",
    "previousName",
    "weakAlias",
    "firstName",
    "secondName",
    "middleName",
    "fatherName",
    "lastName",
}


def named(name: str) -> type[ScoringAlgorithm]:
    if (algorithm := get_algorithm(name)) is None:
        raise InvalidInput(f'There is no matcher "{name}": give {", ".join(known.NAME for known in ALGORITHMS)}.')
    return algorithm


@lru_cache(maxsize=64)
def _entity(schema: str, properties: str, *spellings: str) -> EntityProxy:
    """Spellings take the place of the names."""
    values = orjson.loads(properties)
    if spellings:
        values = {prop: values[prop] for prop in values.keys() - _NAMES} | {"name": list(spellings)}
    # Matchers cache by id, so an id must stand for one content even after an edit or a merge.
    id_ = hashlib.sha1(f"{schema}{properties}{spellings}".encode()).hexdigest()
    return EntityProxy(model[schema], {"id": id_, "properties": values})


def _length(entity: EntityProxy) -> tuple[int, str]:
    return max((len(name.split()) for name in entity.names), default=0), entity.id or ""


def scores(name: str, pairs: Iterable[Sequence[Any]]) -> list[float]:
    """A pair is the schema, properties and spellings of one entity, then those of the other."""
    algorithm, config = named(name), ScoringConfig.defaults()

    def compare(*entities: EntityProxy) -> float:
        # A matcher forgives words that only its second entity has, such as a middle name.
        query, result = sorted(entities, key=_length)
        return float(algorithm.compare(query, result, config).score)

    def score(pair: Sequence[Any]) -> float:
        sides = pair[:3], pair[3:]
        written = compare(*(_entity(schema, properties) for schema, properties, _ in sides))
        if written >= _RESPELLED or not (pair[2] and pair[5]):
            return written
        # A matcher transliterates in one way only, and takes "Tekulowitsch" and "Текулович" for two names.
        respelled = compare(*(_entity(schema, properties, *spellings) for schema, properties, spellings in sides))
        return max(written, respelled * _RESPELLED)

    return list(map(score, pairs))
