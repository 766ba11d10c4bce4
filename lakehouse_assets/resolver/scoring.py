"""Scoring pairs on all cores. Matchers are Python, so that takes processes."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import SimpleQueue

import orjson
import polars as pl

from lakehouse_assets import programs
from lakehouse_assets.errors import LakeError
from lakehouse_assets.parallel import cores, threaded

BATCH = 250
LARGE_INPUT = 50_000
"""Fewer statements give too few pairs to repay a process."""
_GIVEN = [f"{end}_{part}" for end in ("left", "right") for part in ("schema", "properties", "spellings")]

Scorer = Callable[[Iterable[pl.DataFrame]], Iterator[pl.DataFrame]]


def _with_scores(pairs: pl.DataFrame, scores: list[float]) -> pl.DataFrame:
    score = pl.Series(scores, dtype=pl.Float64).clip(0, 1).round(4)
    return pairs.drop(pl.selectors.ends_with("_properties", "_spellings")).with_columns(score=score)


def _here(algorithm: str, pairs: pl.DataFrame) -> pl.DataFrame:
    from lakehouse_assets.resolver import matcher

    return _with_scores(pairs, matcher.scores(algorithm, pairs.select(_GIVEN).rows()))


def _elsewhere(idle: SimpleQueue[socket.socket], pairs: pl.DataFrame) -> pl.DataFrame:
    worker, answer = idle.get(), b""
    try:
        with suppress(ConnectionError), worker.makefile("rb") as answers:
            worker.sendall(orjson.dumps(pairs.select(_GIVEN).rows()) + b"\n")
            answer = answers.readline()
    finally:
        idle.put(worker)
    if not answer.endswith(b"\n"):
        raise LakeError("A scoring process died, so nothing was saved: if memory ran out, set LAKEHOUSE_WORKERS=1.")
    return _with_scores(pairs, orjson.loads(answer))


def _start(algorithm: str, ends: list[socket.socket]) -> subprocess.Popen[bytes]:
    numbers = [end.fileno() for end in ends]
    command = programs.command("lakehouse_assets.resolver.matcher", algorithm, *numbers)
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    nowhere = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=nowhere, stdout=nowhere, pass_fds=numbers, env=os.environ | settings)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Its workers end when their sockets close, and it follows them, unless it is still loading."""
    try:
        process.wait(1)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def scorer(algorithm: str, statements: int) -> Iterator[Scorer]:
    """Gives each batch of pairs its `score`. Enter it early: the matcher loads while the index is built."""
    if statements < LARGE_INPUT or cores() < 2:
        yield lambda batches: map(partial(_here, algorithm), batches)
        return
    idle: SimpleQueue[socket.socket] = SimpleQueue()
    channels = [socket.socketpair() for _ in range(cores())]
    with ExitStack() as stack:
        stack.callback(_stop, _start(algorithm, [theirs for _, theirs in channels]))
        for ours, theirs in channels:
            theirs.close()
            idle.put(stack.enter_context(ours))
        yield lambda batches: threaded(partial(_elsewhere, idle), batches, len(channels))
