"""Real servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import botocore.session


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60, what="a condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}"
        time.sleep(0.1)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port=None, **options):
    """A process, which is killed with its children at the end."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT} | options
    process = subprocess.Popen([str(part) for part in command], start_new_session=True, **options)
    try:
        if port:
            wait_for(lambda: is_listening(port) or process.poll() is not None, 120, command[0])
            assert process.poll() is None, f"{command} ended at once"
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def moto():
    port = free_port()
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


def aws_client(service):
    return botocore.session.get_session().create_client(service, endpoint_url=os.environ["AWS_ENDPOINT_URL"])
