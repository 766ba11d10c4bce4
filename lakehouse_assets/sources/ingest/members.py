"""Archiving what was unpacked. When a package is read again, each member stays the document that it was."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property

import polars as pl

from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive, File, file_id, guess_type
from lakehouse_assets.parallel import threaded
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import SUCCESS, Content, Member
from lakehouse_assets.sources.ingest.entities import INSIDE, folders
from lakehouse_assets.statements.erased import Erased, hash_of
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog

_AFTER_PURGE = "Something was purged from this file, so what is newly found in it is not unpacked."


class Members:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.dataset = archive, archive.dataset
        self.renamed: list[File] = []
        """Known members whose path or type is now read otherwise."""
        self.gone: dict[str, str | None] = {}
        """The members and folders that a package no longer gives, each with its checksum."""

    @cached_property
    def _erased(self) -> set[str]:
        return set(Erased(self.dataset.storage).ids)

    @cached_property
    def _purged_from(self) -> set[str]:
        notes = self.dataset.tags.get(layout.PURGED_SOURCES).values()
        return {key for note in notes for kind, key in note["sources"] if kind == "container"}

    @cached_property
    def _former(self) -> dict[str, dict[str, str | None]]:
        """For each package, the members and folders that it has ever had, deleted ones too, with their checksums."""
        own, wanted = Snapshot([Translog(self.dataset).only([names.INGEST])]), ["parent", "contentHash"]
        parents, checksums = dict[str, str](), dict[str, str]()
        for rows in own.scan(["entity_id", "prop", "value"], pl.col("prop").is_in(wanted), since=datetime.min):
            for found, prop in zip((parents, checksums), wanted, strict=True):
                found.update(rows.filter(prop=prop).select("entity_id", "value").iter_rows())
        former: dict[str, dict[str, str | None]] = defaultdict(dict)
        for id_, above in parents.items():
            while above not in checksums and above in parents:
                above = parents[above]
            former[above][id_] = checksums.get(id_)
        return former

    def _files(self, package: File, content: Content, former: dict[str, str | None]) -> Iterator[tuple[File, Member]]:
        ids = [file_id(f"{package.id}/{member.name}", member.checksum) for member in content.members]
        spare = defaultdict(list)
        for id_ in sorted(former.keys() - set(ids), reverse=True):
            spare[former[id_]].append(id_)
        for id_, member in dict(zip(ids, content.members, strict=True)).items():
            id_ = spare[member.checksum].pop() if id_ not in former and spare[member.checksum] else id_
            path, kind = f"{package.path}{INSIDE}{member.name}", member.mime_type or guess_type(member.name)
            if hash_of(id_) not in self._erased:
                size = member.path.stat().st_size
                yield File(id_, member.checksum, path, size, kind, package.id, package.depth + 1), member

    def _drop(self, former: dict[str, str | None]) -> None:
        self.gone |= former
        for id_ in former:
            self._drop(self._former.get(id_, {}))

    def _store(self, file: File, member: Member, former: Collection[str]) -> File | None:
        """Gives it if it is new. One that was archived before is done, or is in a task of its own."""
        archive = self.archive
        is_archived = archive.storage.stat(archive.metadata_key(file.checksum, file.id)) is not None
        # The blob of a deleted member may have been collected.
        if not is_archived and file.id in former and not archive.storage.stat(layout.blob(file.checksum)):
            return None
        with member.path.open("rb") as stream:
            archive.store(stream, file.name)
        if not is_archived or archive.file(file.checksum, file.id) != file:
            archive.describe(file)
            self.renamed += [file] if is_archived else []
        return None if is_archived else file

    def add(self, package: File, content: Content, *, is_known: bool) -> list[File]:
        """Gives the new members. Call this under the archive's lock."""
        if content.table:
            with content.table.path.open("rb") as stream:
                checksum, size = self.archive.store(stream, name := f"{content.table.checksum}.csv")
            self.archive.describe(File(file_id(name, checksum), checksum, name, size, kinds.CSV, described=True))
        if not content.members:
            return []
        former = self._former.get(package.id, {}) if is_known else {}
        found = list(self._files(package, content, former))
        # What was purged is known only by its id, and might come back under another name or in another form.
        if is_known and package.checksum in self._purged_from and any(file.id not in former for file, _ in found):
            found = [pair for pair in found if pair[0].id in former]
            content.lose(_AFTER_PURGE)
        if former and content.status == SUCCESS:
            paths = {member.name.rpartition("/")[0] for member in content.members}
            kept = {*(file.id for file, _ in found), *(id_ for path in paths for id_, _ in folders(package.id, path))}
            self._drop({id_: checksum for id_, checksum in former.items() if id_ not in kept})
        if self.archive.storage.is_remote:
            return list(filter(None, threaded(lambda pair: self._store(*pair, former), found, 16)))
        return list(filter(None, (self._store(*pair, former) for pair in found)))

    def forget_gone(self) -> None:
        """Their blobs are then collected like any that nothing needs."""
        keys = (self.archive.metadata_key(checksum, id_) for id_, checksum in self.gone.items() if checksum)
        self.archive.storage.delete(keys)
