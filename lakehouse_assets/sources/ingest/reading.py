"""What a reader is given: one file, the content that it fills, and room for what it unpacks."""

import errno
import hashlib
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from lakehouse_assets.sources.ingest.content import Content, Hindered, Member, Unreadable

_BLOCK_BYTES = 1 << 20


class OverLimit(Unreadable):
    """This ends the whole reading, and not only that of one part."""


def blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Each as soon as it is there, so that an error further on does not take it along."""
    read = getattr(stream, "read1", stream.read)
    return iter(lambda: read(_BLOCK_BYTES), b"")


def output(package: str, program: str, *arguments: str | Path) -> Iterator[bytes]:
    """What a program of this system package writes."""
    if not shutil.which(program):
        raise Hindered(f"The program {program} is missing: install {package}, and use `make --retry-failed`.")
    quiet = subprocess.DEVNULL
    with subprocess.Popen([program, *arguments], stdin=quiet, stdout=subprocess.PIPE, stderr=quiet) as process:
        assert process.stdout
        yield from blocks(process.stdout)
    if process.returncode:
        raise ValueError(f"{program} can't read it")


@dataclass
class Reading:
    path: Path
    name: str
    content: Content
    folder: Path
    """For what is unpacked. Files in it have numbers, so that no name in a package is ever used as a path."""
    bytes_left: int
    members_left: int
    levels_left: int
    passwords: list[str] = field(default_factory=list, repr=False)
    charset: str | None = None
    """What the mail that held the file said of it."""
    pictures: set[bytes] = field(default_factory=set)
    """The hash of each that was taken already."""
    _files: int = 0

    def new_file(self) -> Path:
        self.folder.mkdir(exist_ok=True)
        self._files += 1
        return self.folder / str(self._files)

    def spend(self, size: int) -> None:
        self.content.unpacked += size
        if self.content.unpacked > self.bytes_left:
            raise OverLimit("The package expands to more than the limit, so the rest was not unpacked.")

    def write(self, data: bytes | Iterable[bytes], path: Path | None = None) -> Member:
        digest, path = hashlib.sha1(), path or self.new_file()
        with path.open("wb") as copy:
            for block in [data] if isinstance(data, bytes) else data:
                # Counted as they come, since a header can lie.
                self.spend(copy.write(block))
                digest.update(block)
        return Member("", path, digest.hexdigest())

    def add_member(
        self, name: str, data: bytes | Iterable[bytes], mime_type: str | None = None, path: Path | None = None
    ) -> None:
        if self.levels_left <= 0:
            raise OverLimit("The file lies inside too many packages, so what it holds was not unpacked.")
        if len(self.content.members) >= self.members_left:
            raise OverLimit("The package has more members than the limit, so the rest were not unpacked.")
        self.content.members.append(self.write(data, path)._replace(name=name, mime_type=mime_type))

    @contextmanager
    def part(self, subject: str) -> Iterator[None]:
        """If this part can't be read, that is named, and the others still are."""
        try:
            yield
        except OverLimit:
            raise
        except Exception as error:
            # These are no fault of the file.
            if isinstance(error, ImportError) or getattr(error, "errno", None) == errno.ENOSPC:
                raise
            self.content.fail(error, subject)


def flat(name: str) -> str:
    """A name that is not to be taken for a path."""
    return re.sub(r"[/\\]", "_", name)
