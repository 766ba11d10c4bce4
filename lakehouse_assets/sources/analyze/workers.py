"""Reading texts in this process, or in subprocesses that each keep their models loaded."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self

import orjson

from lakehouse_assets import programs
from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.analyze.choice import Choice

if TYPE_CHECKING:
    from lakehouse_assets.sources.analyze.reader import Reader

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"), "1")
_loaded: dict[str, "Reader"] = {}
_in_use = threading.Lock()


def read(configured: dict[str, str], texts: Sequence[str], given: Sequence[str | None]) -> list[dict[str, Any]]:
    """In this process, which keeps the models that it used last."""
    choice = Choice(configured)
    key = fingerprint(choice.identity, choice.detector.path)
    from lakehouse_assets.sources.analyze.reader import Reader

    with _in_use:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = Reader(choice)
        return _loaded[key].read(texts, given)


class Workers:
    """Subprocesses, each started on first use. They end when their input does, so none outlives this process."""

    def __init__(self, count: int) -> None:
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes] | None] = SimpleQueue()
        for _ in range(count):
            self._idle.put(None)

    def _start(self) -> subprocess.Popen[bytes]:
        command = programs.command(__name__)
        environment = os.environ | _ONE_THREAD
        self._started.append(
            started := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        )
        return started

    def read(
        self, configured: dict[str, str], texts: Sequence[str], given: Sequence[str | None]
    ) -> list[dict[str, Any]]:
        worker = self._idle.get()
        try:
            worker = worker or self._start()
            assert worker.stdin and worker.stdout
            with suppress(BrokenPipeError):
                worker.stdin.write(orjson.dumps([configured, texts, given]) + b"\n")
                worker.stdin.flush()
            line = worker.stdout.readline()
        finally:
            self._idle.put(worker)
        if not line.endswith(b"\n"):
            raise LakeError(
                f"An analysis worker ended with status {worker.wait()}, as it does when memory runs out: "
                "run this again to resume, with a lower LAKEHOUSE_WORKERS if it recurs."
            )
        answer: list[dict[str, Any]] | str = orjson.loads(line)
        if isinstance(answer, str):
            raise LakeError(answer)
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._started:
            with suppress(BrokenPipeError), worker:
                worker.kill()


def _serve() -> None:
    # Whatever a library prints must not get between the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    for line in sys.stdin.buffer:
        try:
            answer: object = read(*orjson.loads(line))
        except LakeError as error:
            answer = str(error)
        answers.write(orjson.dumps(answer) + b"\n")
        answers.flush()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _serve()
