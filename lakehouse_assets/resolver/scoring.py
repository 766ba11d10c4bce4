"""Scoring pairs on all cores. Matchers are Python, so that takes processes.

They are started as programs of their own: a fork would inherit the locks of polars' threads,
and multiprocessing's spawn would run the caller's script again.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from queue import SimpleQueue

import orjson
import polars as pl

from lakehouse_assets.errors import LakeError
from lakehouse_assets.parallel import cores, threaded

BATCH = 500
PAIRS_PER_WORKER = 4000
"""Fewer would not repay the seconds that a process takes to load a matcher."""
_GIVEN = [f"{end}_{part}" for end in ("left", "right") for part in ("schema", "properties", "spellings")]


class _Worker:
    def __init__(self, algorithm: str) -> None:
        command = [sys.executable, "-P", "-m", "lakehouse_assets.resolver.matcher", algorithm]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def scores(self, pairs: list[tuple[object, ...]]) -> list[float]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(orjson.dumps(pairs) + b"\n")
            self._process.stdin.flush()
        if not (answer := self._process.stdout.readline()).endswith(b"\n"):
            raise LakeError(
                f"A scoring process ended with status {self._process.wait()}, so nothing was saved: "
                "if memory ran out, set LAKEHOUSE_WORKERS lower."
            )
        return list(orjson.loads(answer))

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)


def _with_scores(pairs: pl.DataFrame, scores: list[float]) -> pl.DataFrame:
    score = pl.Series(scores, dtype=pl.Float64).clip(0, 1).round(4)
    return pairs.drop(pl.selectors.ends_with("_properties", "_spellings")).with_columns(score=score)


def scored(batches: Iterable[pl.DataFrame], total: int, algorithm: str) -> Iterator[pl.DataFrame]:
    """Each batch of pairs, with a `score` in place of the properties."""
    count = min(cores(), total // PAIRS_PER_WORKER)
    if count < 2:
        for pairs in batches:
            from lakehouse_assets.resolver import matcher

            yield _with_scores(pairs, matcher.scores(algorithm, pairs.select(_GIVEN).rows()))
        return
    idle: SimpleQueue[_Worker] = SimpleQueue()

    def work(pairs: pl.DataFrame) -> pl.DataFrame:
        worker = idle.get()
        try:
            return _with_scores(pairs, worker.scores(pairs.select(_GIVEN).rows()))
        finally:
            idle.put(worker)

    with ExitStack() as workers:
        for _ in range(count):
            idle.put(worker := _Worker(algorithm))
            workers.callback(worker.close)
        yield from threaded(work, batches, count)
