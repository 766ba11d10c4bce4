"""Starting Dagster's webserver and daemon for a lake."""

import hashlib
import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.folder import LakeFolder

LOG = "dagster.log"
_HERE = Path(__file__).parent


def home_of(lake: LakeFolder) -> Path:
    """Run history is kept for each lake, outside it: a lake may be served to the public."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).resolve()
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "lakehouse" / hashlib.sha1(lake.storage.uri.encode()).hexdigest()[:12]


def serve(lake: LakeFolder, project: Path | None, host: str, port: int, announce: Callable[[Path], None]) -> NoReturn:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise InvalidInput(
            f"Can't listen on {host}:{port} ({os.strerror(error.errno or 0)}): choose another --port."
        ) from None
    home = home_of(lake)
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not (home / "dagster.yaml").exists():
        # A wheel carries the file beside this module; a checkout has it at its top.
        settings = next(path for path in (_HERE / "dagster.yaml", _HERE.parents[1] / "dagster.yaml") if path.exists())
        (home / "dagster.yaml").write_bytes(settings.read_bytes())
    announce(home)
    environment = os.environ | {
        "DAGSTER_HOME": str(home),
        "LAKEHOUSE_URI": lake.storage.uri,
        "LAKEHOUSE_PROJECT": str(project or ""),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    arguments = ["dev", "-m", "lakehouse_assets.definitions", "-h", host, "-p", str(port)]
    os.chdir(home)
    # Each run prints every event, and the UI shows them better.
    (home / LOG).write_bytes(b"")
    with (home / LOG).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    # A shell script's `&` ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, "-W", "ignore", "-m", "dagster", *arguments], environment)
