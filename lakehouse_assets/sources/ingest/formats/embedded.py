"""Files that were dropped into an Office document. Most are wrapped in an OLE object, and are taken out of that."""

import struct
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import PureWindowsPath

import olefile

from lakehouse_assets.readers.encodings import text_of
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.formats import detect
from lakehouse_assets.sources.ingest.reading import OverLimit, Reading

_WHOLE_FILES = {"package": "", "package_stream": "", "contents": ".pdf"}


def check_package(reading: Reading, package: zipfile.ZipFile) -> None:
    """zipfile reads no more of a part than its header says, and opening one shows whether its name is intact."""
    if sum(part.file_size for part in package.infolist()) > reading.bytes_left:
        raise OverLimit("The file expands to more than the limit, so it was not read.")
    for part in package.infolist():
        with reading.part(f'The part "{part.filename}"'):
            package.open(part).close()


def unwrapped(data: bytes) -> tuple[str, bytes]:
    """The object of Windows' Packager: a label, the path that the file had, a temporary path, and its bytes."""
    with suppress(ValueError, struct.error):
        label, path, rest = data[2:].split(b"\0", 2)
        rest = rest[8 + struct.unpack_from("<I", rest, 4)[0] :]
        name = PureWindowsPath(text_of(path or label)).name
        return name or "embedded", rest[4 : 4 + struct.unpack_from("<I", rest)[0]]
    return "embedded", data


def _is_clip_art(data: bytes) -> bool:
    return detect.signed_as(data[8:64]) == kinds.WMF


def files_in(container: olefile.OleFileIO, name: str) -> Iterator[tuple[str, bytes]]:
    for number, path in enumerate(container.listdir()):
        label = name if len(path) == 1 else f"{name}-{number}"
        if (stream := path[-1].lower()) == "\x01ole10native":
            data = container.openstream(path).read()[4:]
            yield unwrapped(data) if data.startswith(b"\x02\0") else (label, data[8:] if _is_clip_art(data) else data)
        elif stream in _WHOLE_FILES and (data := container.openstream(path).read()).startswith((b"PK", b"%PDF")):
            yield label + _WHOLE_FILES[stream], data


def add(reading: Reading, name: str, content: Iterable[bytes]) -> None:
    """As a child."""
    content = iter(content)
    if not (start := next(content, b"")).startswith(olefile.MAGIC):
        reading.add_member(name, chain([start], content))
        return
    with olefile.OleFileIO(data := b"".join([start, *content])) as container:
        is_document = any(map(container.exists, ("WordDocument", "Workbook", "PowerPoint Document")))
        # A formula has no words.
        if container.exists("Equation Native") or not container.listdir():
            return
        for file in ([] if is_document else list(files_in(container, name.removesuffix(".bin")))) or [(name, data)]:
            reading.add_member(*file)
