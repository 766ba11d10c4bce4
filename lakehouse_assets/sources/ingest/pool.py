"""Worker processes, started when first needed and replaced when they hang or crash."""

import json
import signal
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from queue import LifoQueue
from typing import Any

from lakehouse_assets import programs
from lakehouse_assets.errors import LakeError
from lakehouse_assets.parallel import cores
from lakehouse_assets.sources.ingest.content import Unreadable

_START_SECONDS = 120
# Native libraries leak, so a worker is not kept for ever.
_STEPS_PER_WORKER = 2000


class _Worker:
    def __init__(self, timeout: float, environment: dict[str, str]) -> None:
        self.timeout, self.steps = timeout, 0
        self._connection, theirs = Pipe()
        with theirs, tempfile.TemporaryFile() as noise:
            self.process = subprocess.Popen(
                programs.command("lakehouse_assets.sources.ingest.worker", theirs.fileno(), timeout),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=noise,
                pass_fds=[theirs.fileno()],
                env=environment,
            )
            theirs.close()
            try:
                self._receive(_START_SECONDS)
            except Unreadable:
                noise.seek(0)
                cause = programs.last_words(noise.read()) or "no answer"
                raise LakeError(
                    f"The extractor does not start ({cause}): install lakehouse-assets[documents] again."
                ) from None

    def _receive(self, timeout: float) -> bytes:
        try:
            if self._connection.poll(timeout):
                return self._connection.recv_bytes()
        except (EOFError, OSError):
            code = self.process.wait()
            if -code in (signal.SIGINT, signal.SIGTERM):
                raise LakeError("The extraction was interrupted: run `lakehouse make` again to go on.") from None
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise Unreadable(f"The extractor crashed ({cause}).") from None
        self.stop()
        raise Unreadable(f"The extractor gave no answer in {timeout:g} seconds (ingest.timeout).")

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        self.steps += 1
        # If the worker has just died, `_receive` says how.
        with suppress(ConnectionError):
            self._connection.send_bytes(json.dumps(request).encode())
        # An empty message says that one more member is unpacked, which starts the clock again.
        while not (message := self._receive(self.timeout)):
            pass
        answer: dict[str, Any] = json.loads(message)
        if "failure" in answer:
            raise Unreadable(answer["failure"])
        return answer

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._connection.close()


class Pool:
    """Any number of threads may ask. One worker for each core answers."""

    def __init__(self, timeout: float, tessdata: Path | None) -> None:
        self.timeout = timeout
        # Pages run side by side, so Tesseract's own threads would only get in each other's way.
        self._environment = programs.environment(OMP_THREAD_LIMIT="1", HF_HUB_OFFLINE="1")
        if tessdata:
            self._environment["TESSDATA_PREFIX"] = str(tessdata)
        self._idle: LifoQueue[_Worker | None] = LifoQueue()
        for _ in range(cores()):
            self._idle.put(None)

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        worker = self._idle.get()
        try:
            if worker and (worker.steps >= _STEPS_PER_WORKER or worker.process.poll() is not None):
                worker.stop()
                worker = None
            worker = worker or _Worker(self.timeout, self._environment)
            return worker.ask(request)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        while not self._idle.empty():
            if worker := self._idle.get():
                worker.stop()
