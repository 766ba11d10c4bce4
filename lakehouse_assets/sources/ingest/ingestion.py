"""Working through tasks: files in, batches of statements out."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lakehouse_assets import limits, progress
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive, File, file_id, sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.sources.files import archive_lock
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.backlog import Task
from lakehouse_assets.sources.ingest.content import SUCCESS, Content
from lakehouse_assets.sources.ingest.entities import Chunk
from lakehouse_assets.sources.ingest.extraction import Extractor, Spent
from lakehouse_assets.sources.ingest.members import Members
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.statements.batch import Batch

CHUNK_BYTES = 30 * limits.MB
# OCR can run for hours before it has that much text.
CHUNK_SECONDS = 300
_STORED_TOGETHER, _STORED_BYTES, _STORED_SECONDS = 1000, 32 * limits.MB, 30
"""What is read from many files goes into the archive under one lock, and with one sync of the disk."""


@dataclass
class _Job:
    """Files with the same bytes and type, which are read once."""

    files: list[File]
    spent: Spent


class _Read(NamedTuple):
    job: _Job
    content: Content
    folder: Path


def _jobs(files: Iterable[File], spent: Spent | None = None) -> Iterator[_Job]:
    def alike(file: File) -> tuple[str, str, int, str]:
        # A compressed file's member is named after it.
        kind = kinds.claimed_type(file)
        return file.checksum, file.mime_type + kind, file.depth, file.name if kinds.schema_of(kind) == "Package" else ""

    return (_Job(list(same), spent or Spent()) for _, same in groupby(files, alike))


def _groups(found: Iterable[_Read | None]) -> Iterator[list[_Read]]:
    group, size, started = [], 0, time.monotonic()
    for read in filter(None, found):
        group.append(read)
        size += abs(read.content.unpacked) + sum(map(len, read.content.pages))
        if len(group) >= _STORED_TOGETHER or size >= _STORED_BYTES or time.monotonic() - started >= _STORED_SECONDS:
            yield group
            group, size, started = [], 0, time.monotonic()
    yield from filter(None, [group])


def _is_ours(file: File) -> bool:
    """The lake writes its metadata only once the blob is whole."""
    return file.parent is not None or (file.path != file.checksum and file.id == file_id(file.path, file.checksum))


class Ingestion:
    def __init__(self, dataset: DatasetFolder, settings: IngestSettings) -> None:
        self.dataset, self.settings, self.archive = dataset, settings, Archive(dataset)
        self.count = self.unpacked = 0
        self.incomplete: dict[str, str] = {}
        """The blobs whose bytes don't match their checksum, each with its stamp from before it was read."""
        self.kept: list[dict[str, str]] = []
        """The documents that keep their earlier reading, since this one gave less."""
        self.has_changed_archive = False
        self._scratch, self._members = Scratch(), Members(self.archive)
        self._statuses: dict[str, str] = {}

    def _fetch(self, file: File, download: Path) -> Path | None:
        """A local path to the blob, or None if it is gone or its bytes don't match its name yet."""
        storage, key = self.archive.storage, layout.blob(file.checksum)
        if entry := storage.stat(key):
            with suppress(FileNotFoundError):
                path = storage.fetch(key, lambda: download)
                with path.open("rb") as stream:
                    if sha1_of(stream) == file.checksum:
                        return path
            self.incomplete[file.checksum] = entry.stamp
        return None

    def _catalogued(self, files: Iterable[File]) -> Iterator[tuple[File, Content]]:
        for file in files:
            if not _is_ours(file):
                download = self._scratch.file()
                blob = self._fetch(file, download)
                download.unlink(missing_ok=True)
                if blob is None:
                    continue
            yield file, Content(kinds.claimed_type(file), is_pending=True)

    def _gives_less(self, file: File, content: Content) -> bool:
        """Than the last reading, for want of a password or of OCR data, or because a reader has got worse."""
        if file.id not in self._statuses or content.status == SUCCESS:
            return False
        if not content.is_hindered and (content.text or content.members):
            return False
        earlier = self.archive.storage.stat(f"{layout.archived(file.checksum)}/{names.INGEST}.txt")
        has_lost_text = earlier is not None and earlier.size > len(content.text.encode())
        # A picture that was passed over before is no reason to do without the rest.
        return has_lost_text or (self._statuses[file.id] == SUCCESS and not content.text and not content.is_pending)

    def _store(self, group: list[_Read]) -> list[_Job]:
        """Archives the texts and the members, and gives those of the members that are to be read."""
        inner, texts, mapped = list[_Job](), {}, set(self.archive.storage.folders(layout.MAPPINGS))
        with archive_lock(self.dataset), self.archive.storage.in_bulk():
            for job, content, folder in group:
                for file in [file for file in job.files if self._gives_less(file, content)]:
                    job.files.remove(file)
                    self.kept.append({"id": file.id, "name": file.name, "error": content.error})
                known = self._statuses
                new = [it for file in job.files for it in self._members.add(file, content, is_known=file.id in known)]
                self.unpacked += len(new)
                self.has_changed_archive |= bool(new or content.table)
                new = sorted((file for file in new if file.checksum not in mapped), key=lambda file: file.checksum)
                inner += _jobs(new, job.spent)
                if job.files and content.text and not content.has_foreign_text:
                    texts[job.files[0].checksum] = content.text
                shutil.rmtree(folder, ignore_errors=True)
                content.members = []
            list(self.archive.storage.map(lambda key: self.archive.write_text(key, names.INGEST, texts[key]), texts))
        return inner

    def _extracted(self, files: Iterable[File]) -> Iterator[tuple[File, Content]]:
        def read(job: _Job) -> _Read | None:
            download, folder = self._scratch.file(), self._scratch.file()
            blob = self._fetch(job.files[0], download)
            content = extractor.read(job.files[0], blob, folder, job.spent) if blob else None
            download.unlink(missing_ok=True)
            if content is None:
                return None
            job.spent.size += content.unpacked * len(job.files)
            job.spent.members += len(content.members) * len(job.files)
            return _Read(job, content, folder)

        with (extractor := Extractor(self.archive, self.settings)).pool:
            jobs: Iterable[_Job] = _jobs(files)
            while jobs:
                inner: list[_Job] = []
                # More threads than workers, so that a worker never waits for the store.
                for group in _groups(threaded(read, jobs, 2 * cores())):
                    inner += self._store(group)
                    yield from ((file, content) for job, content, _ in group for file in job.files)
                jobs = inner

    def _batches(self, files: Iterable[File], former: dict[str, str], total: int | None) -> Iterator[Batch]:
        chunk, started = Chunk(), time.monotonic()
        with progress.bar("Reading documents", total, " files") as bar:
            for file, content in (self._extracted if self.settings.can_extract else self._catalogued)(files):
                chunk.add(
                    file, content, content.reader and self.settings.agent(content.reader, with_ocr=bool(content.scans))
                )
                if file.id in former:
                    chunk.sources.add(former.pop(file.id))
                self.count += 1
                bar.total = total and total + self.unpacked
                bar.update()
                if chunk.size >= CHUNK_BYTES or time.monotonic() - started >= CHUNK_SECONDS:
                    yield chunk.batch()
                    chunk, started = Chunk(), time.monotonic()
        if chunk.sources:
            yield chunk.batch()

    def batches(self, tasks: Iterable[Task], total: int | None = None) -> Iterator[Batch]:
        former, members = dict[str, str](), self._members

        def files() -> Iterator[File]:
            for task in tasks:
                former.update(task["supersedes"])
                self._statuses.update(task["statuses"])
                yield from (File(**fields) for fields in task["files"])

        yield from self._batches(files(), former, total)
        # These come last, since they may just have been read under their old names.
        while renamed := members.renamed:
            members.renamed = []
            self._statuses = {file.id: SUCCESS for file in renamed} | self._statuses
            yield from self._batches(renamed, {}, len(renamed))
        if members.gone:
            with archive_lock(self.dataset):
                members.forget_gone()
            self.has_changed_archive, chunk = True, Chunk()
            chunk.sources = set(members.gone)
            yield chunk.batch()
