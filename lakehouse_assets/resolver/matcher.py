"""One of nomenklatura's matchers, on pairs given as JSON. Run as a program, it answers line by line."""

import hashlib
import signal
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache

import orjson
from followthemoney import EntityProxy, model
from nomenklatura.matching import ALGORITHMS, ScoringAlgorithm, ScoringConfig, get_algorithm

from lakehouse_assets.errors import InvalidInput


def named(name: str) -> type[ScoringAlgorithm]:
    if (algorithm := get_algorithm(name)) is None:
        raise InvalidInput(f'There is no matcher "{name}": give {", ".join(known.NAME for known in ALGORITHMS)}.')
    return algorithm


@lru_cache(maxsize=64)
def _entity(schema: str, properties: str) -> EntityProxy:
    # Matchers cache by id, so an id must stand for one content even after an edit or a merge.
    id_ = hashlib.sha1(f"{schema}{properties}".encode()).hexdigest()
    return EntityProxy(model[schema], {"id": id_, "properties": orjson.loads(properties)})


def _length(entity: EntityProxy) -> tuple[int, str]:
    return max((len(name.split()) for name in entity.names), default=0), entity.id or ""


def scores(name: str, pairs: Iterable[Sequence[str]]) -> list[float]:
    """A pair is the schema and properties of one entity, then those of the other."""
    algorithm, config = named(name), ScoringConfig.defaults()
    # A matcher forgives words that only its second entity has, such as a middle name.
    ordered = (sorted([_entity(*pair[:2]), _entity(*pair[2:])], key=_length) for pair in pairs)
    return [float(algorithm.compare(query, result, config).score) for query, result in ordered]


if __name__ == "__main__":
    # The parent hears Ctrl-C too, and ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    for line in sys.stdin.buffer:
        answers.write(orjson.dumps(scores(sys.argv[1], orjson.loads(line))) + b"\n")
        answers.flush()
