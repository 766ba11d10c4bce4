"""Importing files of entities or statements."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.entities import view
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import batched
from lakehouse_assets.readers import statement_files
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.sources import input_files
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.statements import writer
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.spool import Spool


@dataclass
class Input:
    name: str
    stream: BinaryIO
    size: int | None = None
    schemata: set[str] = field(default_factory=set)
    """Those that it has turned out to hold."""


def opened(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Input]:
    files = [Path(path) for path in paths]
    for path in files:
        if path.is_dir():
            raise InvalidInput(f"{path} is a folder: name the files in it, or use `lakehouse add` for documents.")
        if str(path) != "-" and not path.exists():
            raise NotFound(f"{path} does not exist: check the path.")
    for path in files:
        is_stdin = str(path) == "-"
        with nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as stream:
            name = "stdin" if is_stdin else os.fsencode(path.name).decode(errors="replace")
            yield Input(name, stream, None if is_stdin else path.stat().st_size or None)


class _Serialised(io.RawIOBase):
    """Python objects as a stream of JSON lines, so that they take the same path as a file."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._batches, self._current = batched(items, 1000), io.BytesIO()

    @staticmethod
    def _line(item: Any) -> str:
        if not isinstance(item, Mapping):
            item = item.to_statement_dict() if hasattr(item, "statements") else item.to_dict()
        return json.dumps(item, default=lambda value: sorted(value) if isinstance(value, set) else str(value)) + "\n"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._current.readinto(buffer):
            return count
        self._current = io.BytesIO("".join(map(self._line, next(self._batches, []))).encode())
        return self._current.readinto(buffer)


def from_objects(items: Iterable[Any], name: str = "entities") -> Input:
    return Input(name, io.BufferedReader(_Serialised(items)))


def checked(
    source: Input, rejects: Rejects, *, own_origins: bool, spoiled: Spool | None = None, lookups: Lookups | None = None
) -> Iterator[pl.DataFrame]:
    """The statements that can be taken. `spoiled` is given the entity and property of each rejected value."""
    rows, refused = 0, len(rejects)
    with progress.bar(f"Reading {source.name}", source.size, "B") as bar:
        for block in statement_files.read(
            source.stream, source.name, own_origins=own_origins, lookups=lookups, advance=bar.update
        ):
            rejects.add(source.name, block.rejects)
            rows += sum(map(len, block.frames))
            source.schemata.update(*(frame["schema"].unique() for frame in block.frames))
            yield from block.frames
            if spoiled is not None:
                spoiled.extend(block.spoiled)
    if not rows and len(rejects) > refused:
        raise InvalidInput(f"{rejects.examples[source.name][0]}. No line of it can be used, so nothing was imported.")


def noting(dataset: DatasetFolder, origin: str, files: Iterable[Input]) -> Callable[[datetime], None]:
    return lambda time: input_files.note(dataset, origin, time, [(it.name, sorted(it.schemata)) for it in files])


def commit(dataset: DatasetFolder, batch: Batch, rejects: Rejects) -> Written:
    try:
        return writer.commit(dataset, batch)
    except InvalidInput as error:
        raise InvalidInput(f"{error} The first reject: {rejects.first}.") if rejects.first else error from None


def run(
    dataset: DatasetFolder,
    inputs: Iterable[Input],
    *,
    origin: str | None = None,
    replace: bool = False,
    strict: bool = False,
    allow_shrink: bool = False,
) -> Written:
    """Import all inputs in one commit. Without `origin`, a statement that names its own keeps it."""
    is_guarded = replace and not allow_shrink
    spool, spoiled = Spool(), Spool() if is_guarded else None
    rejects = Rejects(dataset, editions.check_free(dataset, names.DEFAULT_ORIGIN if origin is None else origin))
    lookups, files = Lookups.of(dataset), list[Input]()
    for source in inputs:
        spool.extend(checked(source, rejects, own_origins=origin is None, spoiled=spoiled, lookups=lookups))
        files += [source] if source.size else []
        if strict and rejects.first:
            raise InvalidInput(f"{rejects.first}. Nothing was imported: mend it, or leave out --strict.")
        if replace and rejects.first_unreadable:
            raise InvalidInput(
                f"{rejects.first_unreadable}. A replace would retract what it says, so nothing was imported."
            )
    dataset.create()
    rejects.store()
    mode = "origin" if replace else None
    batch = Batch(
        rejects.origin, "import", spool, mode, revive=None if replace else view.links_in, keep_half=is_guarded
    )
    batch.rejected = spoiled if spoiled and spoiled.rows else None
    batch.before_commit = noting(dataset, rejects.origin, files)
    written = commit(dataset, batch, rejects)
    rejects.report(replace=replace)
    written.rejected = len(rejects)
    return written
