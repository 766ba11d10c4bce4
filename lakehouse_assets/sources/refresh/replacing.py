"""Reading an edition to its end, and putting it in the place of the last in one commit, unless it looks broken."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import polars as pl

from lakehouse_assets import clock, progress
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import former_names, layout, names, versions
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.readers import table_files
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.sources import files, imports, refresh
from lakehouse_assets.sources.mapping import language, stored, text
from lakehouse_assets.sources.mapping.mapper import Mapper
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.sources.refresh.editions import Edition, EditionFile, Fetched, LastRead
from lakehouse_assets.statements import opening
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.spool import Spool

_OVERRIDE = "so nothing was changed: get a whole copy, or pass --allow-shrink"


class _Replacement:
    def __init__(self, dataset: DatasetFolder, source: str, fetched: Fetched) -> None:
        self.dataset, self.source, self.fetched, self.edition = dataset, source, fetched, fetched.edition
        self.inputs, self._lookups = editions.inputs(dataset, self.edition), Lookups.of(dataset)
        self.spool, self.spoiled, self.rejects = Spool(), Spool(), Rejects(dataset, source)
        self.first_frames: list[pl.DataFrame] = []
        self.mapper: Mapper | None = None
        self._digest = 0
        self._malformed: dict[str, str] = {}
        if fetched.mapping is not None:
            queries = language.parse(fetched.mapping, fetched.mapping_name, opening.first_name(dataset))
            if queries[0].sql and [file.name for file in self.edition.files] != [it.files[0] for it in queries]:
                raise InvalidInput(f"{fetched.mapping_name} reads a database, which this source is not.")
            self.mapper = Mapper(queries, self._lookups, self.edition.records, comes_again=True)
        for path, file in zip(fetched.paths, self.edition.files, strict=True):
            if not path.stat().st_size:
                raise InvalidInput(f"{file.name} is empty, so nothing was changed.")
            self._map(self.mapper, path, file.name) if self.mapper else self._import(path, file.name)
        if self.mapper:
            self.mapper.finish()

    def _take(self, frame: pl.DataFrame) -> None:
        self.spool.add(frame)
        self._digest += int(frame.hash_rows().hash().sum())

    def _map(self, mapper: Mapper, path: Path, name: str) -> None:
        with progress.bar(f"Mapping {name}", unit=" statements") as bar:
            for label, checked in mapper.run(path, name, member=self.edition.member):
                self.rejects.add(label, checked.rejects)
                self.spoiled.extend(checked.spoiled)
                malformed = checked.rejects.filter("is_whole").select("line", "reason", "text")
                for line, reason, row in malformed.iter_rows():
                    self._malformed.setdefault(fingerprint(row)[:12], f"{label}, line {line}: {reason}")
                self.first_frames = self.first_frames or [frame.head(1000) for frame in checked.frames]
                for frame in checked.frames:
                    self._take(frame)
                    bar.update(len(frame))

    def _import(self, path: Path, name: str) -> None:
        for inner, label in table_files.unpacked(path, name, self.edition.member):
            table_files.refuse_page(inner, label)
            with inner.open("rb") as stream:
                given = imports.Input(label, stream, inner.stat().st_size)
                for frame in imports.checked(
                    given, self.rejects, own_origins=False, spoiled=self.spoiled, lookups=self._lookups
                ):
                    self._take(frame)
        if self.rejects.first_unreadable:
            raise InvalidInput(
                f"{self.rejects.first_unreadable}, so the edition may be cut short, and nothing was changed."
            )

    @property
    def read(self) -> LastRead:
        read = LastRead(self.inputs, "", f"{self.spool.rows}-{self._digest % 2**64:x}", self.fetched.validators)
        if mapper := self.mapper:
            read.rows, read.ends_open, read.collision = mapper.counts["rows"], mapper.ends_open, mapper.collision
            read.malformed, read.counts = sorted(self._malformed), {str(self.edition.mapping): dict(mapper.counts)}
        return read

    def refuse_if_broken(self, last: LastRead) -> None:
        """What a table lacks would be retracted. A flaw that the last edition had too is the publisher's habit."""
        if not self.spool.rows:
            raise InvalidInput(f"{self.edition.files[0].name} gives no entity, {_OVERRIDE}.")
        if self.mapper and self.mapper.cut:
            raise InvalidInput(f"{self.mapper.cut}: the file is cut short in the middle of this row, {_OVERRIDE}.")
        if self.read.ends_open and not last.ends_open and self.read.rows < last.rows:
            raise InvalidInput(
                f"{self.edition.files[0].name} seems cut short, since it has fewer rows than the last edition and, "
                f"unlike that, no line break at its end, {_OVERRIDE}."
            )
        for loss in self.mapper.losses(Counter(last.counts.get(str(self.edition.mapping)))) if self.mapper else ():
            raise InvalidInput(f"{loss}, {_OVERRIDE}.")
        known = set(last.malformed)
        for place in (place for key, place in self._malformed.items() if last.rows and key not in known):
            raise InvalidInput(f"{place}, and its entities would be retracted, {_OVERRIDE}.")

    def keep(self, time: datetime) -> None:
        """Before the commit, so that no statement is ever without the bytes that said it."""
        dataset, edition, archive = self.dataset, self.edition, Archive(self.dataset)
        for path, file in zip(self.fetched.paths, edition.files, strict=True):
            place = f"{layout.SOURCES}/{self.source}/{file.name}"
            if files.add_file(archive, path, place, described=True)[0].checksum != file.checksum:
                raise InvalidInput(f"{file.name} changed while it was read, so nothing was changed: try again.")
        key = layout.source_mapping(self.source, edition.mapping or "")
        if edition.mapping and dataset.storage.read(key) != self.fetched.mapping:
            dataset.storage.write(key, self.fetched.mapping or b"")
        self.rejects.store()
        earlier = editions.readable(dataset, self.source)
        if not earlier and (damaged := dataset.storage.read(layout.editions(self.source))):
            versions.snapshot(dataset.storage, layout.editions(self.source), damaged)
        editions.amend(dataset, self.source, inputs="", digest="")
        if not earlier or earlier[-1].content != edition.content or earlier[-1].is_erased:
            editions.save(dataset, self.source, [*earlier, replace(edition, time=time.isoformat())])

    def finish(self) -> None:
        self.rejects.report(replace=True)
        editions.note(self.dataset, self.source, self.read)


def _commit(new: _Replacement, *, allow_shrink: bool, force: bool) -> Written:
    dataset = new.dataset
    if not allow_shrink:
        new.refuse_if_broken(editions.last_read(dataset, new.source))
    with dataset.create().lock(editions.LOCK), files.archive_lock(dataset):
        if new.read.digest == editions.last_read(dataset, new.source).digest and not force:
            new.keep(clock.now())
            written = Written(unchanged=new.spool.rows)
        else:
            batch = Batch(
                new.source, "refresh", new.spool, "origin", keep_half=not allow_shrink, before_commit=new.keep
            )
            batch.rejected = new.spoiled if new.spoiled.rows and not allow_shrink else None
            written = imports.commit(dataset, batch, new.rejects)
        new.finish()
    if new.read.collision:
        progress.log.warning("Warning: %s", new.read.collision)
    written.rejected = len(new.rejects)
    return written


def commit(dataset: DatasetFolder, source: str, fetched: Fetched, *, allow_shrink: bool, force: bool) -> Written:
    new = _Replacement(dataset, source, fetched)
    if not force:
        former_names.refuse(dataset)  # It may have gone while the edition was read.
    return _commit(new, allow_shrink=allow_shrink, force=force)


def from_table(dataset: DatasetFolder, source: str, table: Path, mapping: Path, *, allow_shrink: bool) -> stored.Stored:
    rules, given = text.load(mapping), [(table, os.fsencode(table.name).decode(errors="backslashreplace"))]
    with Scratch() as scratch:
        if table_files.is_database(table):
            queries = language.parse(rules, mapping.name, opening.first_name(dataset))
            given = refresh.database.dump(str(table.resolve()), Path(), 60, queries, scratch)
        edition = Edition([EditionFile.of(*each) for each in given], hashlib.sha1(rules).hexdigest())
        new = _Replacement(
            dataset, names.check_source(source), Fetched(edition, [path for path, _ in given], rules, mapping.name)
        )
        written = _commit(new, allow_shrink=allow_shrink, force=False)
    assert new.mapper
    refused = [example for examples in new.rejects.examples.values() for example in examples]
    shown = stored.preview(new.first_frames)
    return stored.Stored(
        edition.files[0].checksum, source, new.mapper.encoding, shown, refused, new.mapper.key_prefixes, written
    )


def again(dataset: DatasetFolder, source: str, edition: Edition) -> Iterator[Batch]:
    """The edition that stands, from the archive, for new lookups or new code. Call this under the sources' lock."""
    key = layout.source_mapping(source, edition.mapping or "")
    rules = dataset.storage.read(key) if edition.mapping else None
    if edition.mapping and hashlib.sha1(rules or b"").hexdigest() != edition.mapping:
        raise NotFound(f"{key} is missing or was changed: give the source its table and mapping again.")
    last = editions.last_read(dataset, source)
    with Scratch() as scratch:
        paths = [Archive(dataset).fetch(file.checksum, scratch) for file in edition.files]
        # After a crash, the validators are still those of the edition before.
        new = _Replacement(dataset, source, Fetched(edition, paths, rules, key, last.validators if last.digest else {}))
    new.rejects.store()
    editions.amend(dataset, source, inputs="", digest="")
    yield Batch(source, "refresh", new.spool, "origin", touch=False)
    new.finish()
