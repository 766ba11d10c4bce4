"""Scoring pairs on all cores. Matchers are Python, so that takes processes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import polars as pl

from lakehouse_assets.matching import matcher
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.processes import Pool

BATCH = 250
LARGE_INPUT = 50_000
"""Fewer statements give too few pairs to repay a process."""
_GIVEN = [f"{end}_{part}" for end in ("left", "right") for part in ("schema", "properties", "spellings")]

_SAMPLE = [(name, '{"name": ["Ana Lee"]}', None, name, '{"name": ["Anna Li"]}', None) for name in ("Person", "Company")]
Scorer = Callable[[Iterable[pl.DataFrame]], Iterator[pl.DataFrame]]


@contextmanager
def scorer(algorithm: str, statements: int) -> Iterator[Scorer]:
    """Gives each batch of pairs its `score`. Enter it early: the matcher loads while the index is built."""
    count = cores() if statements >= LARGE_INPUT else 1
    with Pool(matcher.__name__, count) as pool, ThreadPoolExecutor(count) as starting:
        scores = partial(pool.call, "scores") if count > 1 else matcher.scores
        for _ in range(count if count > 1 else 0):
            starting.submit(scores, algorithm, _SAMPLE)

        def scored(pairs: pl.DataFrame) -> pl.DataFrame:
            score = pl.Series(scores(algorithm, pairs.select(_GIVEN).rows()), dtype=pl.Float64).clip(0, 1).round(4)
            return pairs.drop(pl.selectors.ends_with("_properties", "_spellings")).with_columns(score=score)

        yield partial(threaded, scored, workers=count)
