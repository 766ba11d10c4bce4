"""What Python itself can't unpack: libarchive reads most of it, and unar what is encrypted or rare."""

import ctypes
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from lakehouse_assets.parallel import batched
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import LOCKED, Hindered
from lakehouse_assets.sources.ingest.formats import packages
from lakehouse_assets.sources.ingest.reading import Reading, output

_UNAR, _AT_ONCE = "unar", 20_000
_NO_FILES = ("XADIsDirectory", "XADIsLink", "XADIsHardLink", "XADIsResourceFork")
_PASSWORD = re.compile(r"(?i)encrypt|passphrase")
# An mtree file, which libarchive reads too, would have it open other files of this machine.
_FORMATS = {kinds.ZIP: "zip", kinds.SEVEN_ZIP: "7zip", kinds.CAB: "cab", kinds.ISO: "iso9660", kinds.ZSTD: "raw"}


def with_libarchive(reading: Reading) -> None:
    try:
        import libarchive
    except (OSError, AttributeError, TypeError):
        raise Hindered("The library libarchive is missing: install it, and use `make --retry-failed`.") from None

    def problem(message: object) -> Exception:
        return Hindered(LOCKED) if _PASSWORD.search(str(message)) else ValueError(message)

    def content(package: int, left: int) -> Iterator[bytes]:
        """The binding's own way to read only logs a wrong checksum."""
        buffer = ctypes.create_string_buffer(1 << 16)
        try:
            while size := libarchive.ffi.read_data(package, buffer, len(buffer)):
                if size < 0:
                    raise libarchive.ffi.archive_error(package, size)
                left -= size
                yield ctypes.string_at(buffer, size)
        except libarchive.ArchiveError as error:
            raise problem(error.msg) from None
        if left > 0:
            raise ValueError("it is shorter than its header says")

    mime_type = reading.content.mime_type
    with reading.path.open("rb") as stream:
        rar = "rar5" if stream.read(8)[6:] == b"\x01\0" else "rar"
    format_ = rar if mime_type == kinds.RAR else _FORMATS.get(mime_type, "tar")
    try:
        with libarchive.read.new_archive_read(format_, "zstd" if format_ == "raw" else "all") as package:
            for password in reading.passwords:
                libarchive.ffi.read_add_passphrase(package, password.encode())
            libarchive.ffi.read_open_filename_w(package, str(reading.path), 1 << 16)
            for entry in (entry for entry in libarchive.read.ArchiveRead(package) if entry.isfile):
                name = packages.inner_name(reading) if format_ == "raw" else os.fsdecode(entry.pathname or "")
                packages.add(reading, name, content(package, entry.size or 0))
    except libarchive.ArchiveError as error:
        raise problem(error.msg) from None


def _tested(reading: Reading, password: str) -> dict[int, dict[str, Any]]:
    """The members, each with whether it comes out whole. unar itself writes what it can, and never complains."""
    listing = b""
    # It fails if any member does.
    with suppress(ValueError):
        for block in output(_UNAR, "lsar", "-json", "-test", "-nr", "-p", password, reading.path):
            listing += block
    found = json.loads(listing, strict=False).get("lsarContents", []) if listing.strip() else []
    return {entry["XADIndex"]: entry for entry in found if not any(map(entry.get, _NO_FILES))}


def _slice(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (block := stream.read(min(size, 1 << 20))):
            raise ValueError("it is shorter than its header says")
        size -= len(block)
        yield block


def _extract(reading: Reading, entries: list[dict[str, Any]], password: str) -> None:
    """Many at once, since in a solid archive each costs all that come before it."""
    options, indexes = ["-quiet", "-nr", "-p", password, "-o", "-", "-indexes"], (it["XADIndex"] for it in entries)
    path = reading.write(output(_UNAR, "unar", *options, reading.path, *map(str, indexes))).path
    reading.spend(-path.stat().st_size)
    if path.stat().st_size != sum(entry.get("XADFileSize", 0) for entry in entries):
        raise ValueError("its members are not of the sizes that it lists")
    with path.open("rb") as stream:
        for entry in entries:
            reading.add_member(entry["XADFileName"], _slice(stream, entry.get("XADFileSize", 0)))
    path.unlink()


def with_unar(reading: Reading) -> None:
    entries, done = dict[int, dict[str, Any]](), set[int]()
    for password in reading.passwords or ["-"]:
        entries |= (tested := _tested(reading, password))
        whole = [index for index, entry in tested.items() if entry.get("lsarTestResult") == "ok" and index not in done]
        for indexes in batched(whole, _AT_ONCE):
            _extract(reading, [tested[index] for index in indexes], password)
        done.update(whole)
        if entries and not any(entries[index].get("XADIsEncrypted") for index in entries.keys() - done):
            break
    if not entries:
        raise ValueError("unar can't read it")
    for entry in (entry for index, entry in entries.items() if index not in done):
        if entry.get("XADIsEncrypted"):
            packages.locked(reading, entry["XADFileName"])
        else:
            reading.content.lose(f'The member "{entry["XADFileName"]}" is broken.')
