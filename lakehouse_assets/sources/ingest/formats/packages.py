"""Unpacking archives and compressed files, within limits. If one way loses members, the next is tried."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lakehouse_assets.readers.encodings import encoding_of_names
from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.content import Member
from lakehouse_assets.sources.ingest.reading import OverLimit, Reading, blocks

_OPENERS: dict[str, Callable[[Path], Any]] = {kinds.GZIP: gzip.open, kinds.BZIP2: bz2.open, kinds.XZ: lzma.open}
_OF_PYTHON = {kinds.ZIP, kinds.TAR, *_OPENERS}
_INCOMPLETE, _LOCKED = "incomplete-", "is protected by a password."
_ENCRYPTED, _UTF8 = 1, 0x800


def add(reading: Reading, name: str, data: Iterable[bytes]) -> None:
    """A member that breaks off is kept as far as it goes, under a name that says so."""
    path, count = reading.new_file(), len(reading.content.members)
    with reading.part(f'The member "{name}"'):
        reading.add_member(name, data, path=path)
    if len(reading.content.members) == count and path.stat().st_size:
        reading.spend(-path.stat().st_size)
        with path.open("rb") as stream:
            reading.add_member(re.sub(r"[^/\\]*$", rf"{_INCOMPLETE}\g<0>", name, count=1), blocks(stream))


def locked(reading: Reading, name: str) -> None:
    reading.content.lose(f'The member "{name}" {_LOCKED}', is_hindered=True)


def inner_name(reading: Reading) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", reading.name, flags=re.I)


def _zip(reading: Reading) -> None:
    def content(entry: zipfile.ZipInfo) -> Iterable[bytes]:
        with package.open(entry) as stream:
            yield from blocks(stream)

    with zipfile.ZipFile(reading.path) as package:
        for entry in (entry for entry in package.infolist() if not entry.is_dir()):
            name = entry.filename
            # Without this flag, zipfile takes every name for the code page of the first IBM PC.
            with suppress(UnicodeError):
                name = name if entry.flag_bits & _UTF8 else name.encode("cp437").decode(errors="surrogateescape")
            if entry.flag_bits & _ENCRYPTED:
                locked(reading, name)
            else:
                add(reading, name, content(entry))


def _tar(reading: Reading) -> None:
    with tarfile.open(reading.path) as package:
        for entry in package:
            if (entry.isfile() or entry.islnk()) and (stream := package.extractfile(entry)):
                add(reading, entry.name, blocks(stream))
        # tarfile takes a damaged header for the end.
        package.fileobj.seek(package.offset)
        if not (rest := package.fileobj.read(1 << 20)) or any(rest):
            raise ValueError("it breaks off before its end, so further members may be missing")


def _with_python(reading: Reading) -> None:
    mime_type = reading.content.mime_type
    if mime_type not in _OPENERS:
        (_zip if mime_type == kinds.ZIP else _tar)(reading)
        return
    is_tar = False
    with _OPENERS[mime_type](reading.path) as stream, suppress(EOFError, OSError, lzma.LZMAError, zlib.error):
        is_tar = stream.read(262)[257:] == b"ustar"
    if is_tar:
        _tar(reading)
    else:
        with _OPENERS[mime_type](reading.path) as stream:
            add(reading, inner_name(reading), blocks(stream))


def _whole(reading: Reading) -> int:
    return sum(not re.search(rf"(?:^|/){_INCOMPLETE}[^/]*$", member.name) for member in reading.content.members)


def _try_again(reading: Reading, way: Callable[[Reading], None]) -> None:
    """Its result counts if it has more whole members."""
    content = reading.content
    fresh = replace(content, members=[], losses=[], is_hindered=False, unpacked=0)
    again = replace(reading, content=fresh, folder=reading.new_file())
    with suppress(OverLimit), again.part("The package"):
        way(again)
    # libarchive takes some encrypted members for broken ones.
    if _whole(again) + any(_LOCKED in loss for loss in fresh.losses) > _whole(reading):
        # Without its directory, a zip file may have had more members than can be found.
        has_no_end = content.mime_type == kinds.ZIP and not zipfile.is_zipfile(reading.path)
        vars(content).update(vars(fresh), losses=[*content.losses[:has_no_end], *fresh.losses])
    elif fresh.is_hindered:
        content.lose(fresh.losses[0], is_hindered=True)


def _is_volume(path: Path) -> bool:
    """It is the lowest flag of the main header. In RAR 5, numbers of any length come before that."""
    with path.open("rb") as stream:
        head = stream.read(64)
    if head[6] == 0:
        return bool(head[10] & 1)
    _, kind, flags, *rest = (number[0] for number in re.findall(rb"[\x80-\xff]*[\x00-\x7f]", head[12:]))
    return bool(kind == 1 and rest[flags & 1] & 1)


def _unpack(reading: Reading) -> None:
    content, others = reading.content, formats.other_packages
    first, *further = [_with_python] * (content.mime_type in _OF_PYTHON) + [others.with_libarchive, others.with_unar]
    with reading.part("The package"):
        first(reading)
    for way in further:
        is_only_locked = not reading.passwords and all(_LOCKED in loss for loss in content.losses)
        if content.losses and not is_only_locked:
            _try_again(reading, way)
    if content.mime_type == kinds.RAR and _is_volume(reading.path):
        content.losses.insert(0, "The file is one of several volumes, so the members that span them are not whole.")


def _decode_names(members: list[Member]) -> None:
    """Names in a local code page have come as surrogates, and which one that is shows in all of them together."""
    local = {
        place: member.name.encode(errors="surrogateescape")
        for place, member in enumerate(members)
        if re.search("[\udc80-\udcff]", member.name)
    }
    encoding = encoding_of_names(local.values()) if local else ""
    for place, name in local.items():
        members[place] = members[place]._replace(name=name.decode(encoding, "replace"))


def read(reading: Reading) -> None:
    try:
        _unpack(reading)
    finally:
        _decode_names(reading.content.members)
