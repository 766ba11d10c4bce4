"""Unpacking zip, tar, mbox and compressed files, within limits."""

import bz2
import gzip
import io
import lzma
import mailbox
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Unreadable, printable

_OPENERS: dict[str, Callable[[Path], Any]] = {kinds.GZIP: gzip.open, kinds.BZIP2: bz2.open, kinds.XZ: lzma.open}


@dataclass
class Members:
    """Writes members under numbers, so that no name in a package is ever used as a path."""

    content: Content
    folder: Path
    bytes_left: int
    members_left: int
    levels_left: int

    def add(self, name: str, stream: IO[bytes]) -> None:
        content = self.content
        if self.levels_left <= 0:
            raise Unreadable("The file lies inside too many packages, so what it holds was not unpacked.")
        if len(content.members) >= self.members_left:
            raise Unreadable("The package has more members than the limit, so the rest were not unpacked.")
        self.folder.mkdir(exist_ok=True)
        size = content.unpacked
        with (self.folder / str(len(content.members))).open("wb") as copy:
            while block := stream.read(1 << 20):
                # Counted as they come, since a header can lie.
                size += len(block)
                if size > self.bytes_left:
                    raise Unreadable("The package expands to more than the limit, so the rest was not unpacked.")
                copy.write(block)
        parts = (printable(part) for part in re.split(r"[/\\]", name[-4096:]))
        content.members.append("/".join(part for part in parts if part not in ("", ".", "..")) or "unnamed")
        content.unpacked = size

    def add_bytes(self, name: str, data: bytes) -> None:
        self.add(name, io.BytesIO(data))


def _zip(path: Path, members: Members) -> None:
    with zipfile.ZipFile(path) as package:
        for entry in package.infolist():
            if entry.flag_bits & 1:
                members.content.fail(f'The member "{entry.filename}" is protected by a password.')
            elif not entry.is_dir():
                try:
                    with package.open(entry) as stream:
                        members.add(entry.filename, stream)
                except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError) as error:
                    members.content.fail(f'The member "{entry.filename}" is broken: {error}')


def _tar(path: Path, members: Members) -> None:
    with tarfile.open(path) as package:
        for entry in package:
            if entry.isfile() and (stream := package.extractfile(entry)):
                members.add(entry.name, stream)


def _mbox(path: Path, members: Members) -> None:
    with closing(mailbox.mbox(path, create=False)) as box:
        for number, key in enumerate(box.iterkeys(), 1):
            members.add_bytes(f"{number}.eml", box.get_bytes(key))


def read(path: Path, name: str, members: Members) -> None:
    mime_type = members.content.mime_type
    if mime_type not in _OPENERS:
        {kinds.ZIP: _zip, kinds.TAR: _tar, kinds.MBOX: _mbox}[mime_type](path, members)
        return
    with _OPENERS[mime_type](path) as stream:
        if stream.read(262)[257:] == b"ustar":
            _tar(path, members)
        else:
            stream.seek(0)
            members.add(re.sub(r"\.(gz|bz2|xz)$", "", name, flags=re.I), stream)
