"""Who a process is, and whether it still runs."""

import getpass
import hashlib
import os
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def _host() -> str:
    # Containers can share a host name, but a pid only means something in its own namespace.
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [os.readlink("/proc/self/ns/pid"), Path("/etc/machine-id").read_text()]
    return hashlib.sha1("".join(parts).encode()).hexdigest()[:12]


def identity(pid: int | None = None) -> str:
    """Of this process, or of another on this host."""
    return f"{_host()}-{pid or os.getpid()}"


def is_dead(owner: str) -> bool:
    """True only when `owner` ran on this host and is certainly gone."""
    host, _, pid = owner.partition("-")
    if host != _host() or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except ProcessLookupError:
        return True
    except OSError:
        return False


def user() -> str:
    return os.environ.get("LAKEHOUSE_USER") or getpass.getuser()
