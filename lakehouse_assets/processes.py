"""The one pool of worker processes, for work that holds the GIL, or that may hang or crash.

loky starts them: a fork would inherit the locks of polars' threads, and a spawn would run the caller's script again.
"""

import gc
import os
import re
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from functools import cache
from multiprocessing import resource_tracker
from pathlib import Path
from pkgutil import resolve_name
from queue import LifoQueue
from typing import Any, Self

from loky import ProcessPoolExecutor
from loky.backend import resource_tracker as loky_tracker
from loky.process_executor import TerminatedWorkerError

from lakehouse_assets.errors import LakeError

# Workers run side by side, so a library's own threads would only get in each other's way.
_ONE_THREAD = dict.fromkeys(("OMP_THREAD_LIMIT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"), "1")
_SAFE_PATH = "PYTHONSAFEPATH"
_starting = threading.Lock()
# loky replaces a worker that has grown by 300 MB, which a model or a large file makes it do.
warnings.filterwarnings("ignore", "A worker was restarted", UserWarning)


class WorkerLost(LakeError):
    def __init__(self, module: str, cause: str) -> None:
        super().__init__(f"A process of {module} {cause}: if memory ran out, set a lower LAKEHOUSE_WORKERS.")
        self.cause = cause


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The libraries keep millions of objects, which the collector would else walk over again and again.
    gc.set_threshold(20_000)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    with suppress(OSError):
        # When the memory is full, Linux is to end this process and not the run.
        Path("/proc/self/oom_score_adj").write_text("1000")


def _load(module: str) -> None:
    resolve_name(module)


def _call(target: str, *arguments: Any) -> Any:
    return resolve_name(target)(*arguments)


@cache
def _start_trackers() -> None:
    """These helpers run as `python -c`, which would import from the working folder, and that may be a leak."""
    with _starting, ExitStack() as undo:
        if not os.environ.get(_SAFE_PATH):
            os.environ[_SAFE_PATH] = "1"
            undo.callback(os.environ.pop, _SAFE_PATH)
        resource_tracker.ensure_running()
        loky_tracker.ensure_running()


class Pool:
    """Any number of threads may call the functions of one module, which only the workers have to import."""

    def __init__(self, module: str, count: int, **environment: str) -> None:
        self.module = module
        self._environment = _ONE_THREAD | {_SAFE_PATH: "1"} | environment
        # An executor for each worker, since one that dies takes all tasks of its executor along.
        self._idle: LifoQueue[ProcessPoolExecutor | None] = LifoQueue()
        for _ in range(count):
            self._idle.put(None)

    def call(
        self, function: str, *arguments: Any, timeout: float | None = None, progress: Callable[[], object] = int
    ) -> Any:
        """The worker is replaced if it crashes, or if `progress` gives the same for `timeout` seconds."""
        worker = self._idle.get()
        try:
            if worker is None:
                _start_trackers()
                worker = ProcessPoolExecutor(1, initializer=_prepare, initargs=[os.getpid()], env=self._environment)
                # Loading must not count against a timeout. Otherwise it is left to the first call, since loky
                # replaces a worker that grows much after its first task, as one that loads a model would.
                if timeout:
                    worker.submit(_load, self.module).result()
            before, future = progress(), worker.submit(_call, f"{self.module}:{function}", *arguments)
            while not wait([future], timeout).done:
                if before == (before := progress()):
                    worker = worker.shutdown(kill_workers=True)
                    raise WorkerLost(self.module, f"gave no answer in {timeout:g} seconds")
            return future.result()
        except TerminatedWorkerError as error:
            worker, cause = None, "".join(re.findall(r"\{(.*)\}", str(error)))
            if cause.startswith(("SIGINT", "SIGTERM")):
                raise LakeError("The work was interrupted: run the command again to go on.") from None
            raise WorkerLost(self.module, f"crashed with {cause}") from None
        finally:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in filter(None, self._idle.queue):
            worker.shutdown(kill_workers=True)
