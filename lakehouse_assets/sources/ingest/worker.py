"""The process in which files are read, so that one that hangs or crashes takes nothing else with it."""

import json
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Unreadable, printable
from lakehouse_assets.sources.ingest.formats import detect, mail, office, packages, plain, scans

_GRACE_SECONDS = 5


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else f"The file is broken: {error or type(error).__name__}"


def _read_into(members: packages.Members, path: Path, name: str, has_text: bool) -> None:
    content = members.content
    content.mime_type = detect.detect(path, content.mime_type)
    schema = kinds.schema_of(content.mime_type)
    if schema == "Package":
        packages.read(path, name, members)
    elif schema == "Email":
        (mail.read if content.mime_type == kinds.MAIL else mail.read_outlook)(path, members)
    elif has_text or schema in ("Audio", "Video"):
        return
    elif schema in ("Pages", "Workbook"):
        office.read(path, content)
    elif schema in ("PlainText", "HyperText", "Table"):
        plain.read(path, content)
    elif schema == "Image":
        scans.read(path, content)
    else:
        raise Unreadable(f"There is no reader for {content.mime_type}.")


def _read(request: dict[str, Any], advance: Callable[[], None]) -> dict[str, Any]:
    content = Content(request["mime_type"])
    members = packages.Members(content, Path(request["folder"]), advance=advance, **request["allowance"])
    try:
        _read_into(members, Path(request["path"]), request["name"], request["has_text"])
    except Exception as error:
        content.fail(_reason(error))
    content.text, content.pages = printable(content.text), list(map(printable, content.pages))
    content.properties = {name: list(map(printable, values)) for name, values in content.properties.items()}
    return vars(content)


def _recognise(request: dict[str, Any]) -> dict[str, Any]:
    try:
        text = scans.recognise(Path(request["path"]), request["mime_type"], request["page"], request["languages"])
    except Exception as error:
        return {"failure": _reason(error)}
    return {"text": text and printable(text)}


def serve(connection: Connection, timeout: float) -> None:
    def wind_up() -> None:
        # The alarm ends a worker that hangs after its parent was killed.
        signal.alarm(min(int(timeout) + _GRACE_SECONDS, 10**8))

    def advance() -> None:
        wind_up()
        connection.send_bytes(b"")

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(OSError):
        # When a file fills the memory, Linux is to end this process and not the run.
        Path("/proc/self/oom_score_adj").write_text("1000")
    connection.send_bytes(b"")
    with suppress(EOFError):
        while request := json.loads(connection.recv_bytes()):
            wind_up()
            answer = _recognise(request) if "page" in request else _read(request, advance)
            signal.alarm(0)
            connection.send_bytes(json.dumps(answer).encode())


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), float(sys.argv[2]))
