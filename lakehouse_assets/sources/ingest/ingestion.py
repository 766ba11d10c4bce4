"""Working through tasks: files in, batches of statements out."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from lakehouse_assets import limits, progress
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, File, file_id, guess_type, sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.sources.files import archive_lock
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.backlog import Task
from lakehouse_assets.sources.ingest.content import PENDING, Content
from lakehouse_assets.sources.ingest.entities import INSIDE, Chunk
from lakehouse_assets.sources.ingest.extraction import Extractor, Spent
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.statements.batch import Batch

CHUNK_BYTES = 60 * limits.MB
# OCR can run for hours before it has that much text.
CHUNK_SECONDS = 300


@dataclass
class _Job:
    """Files with the same bytes and type, which are read once."""

    files: list[File]
    spent: Spent


def _jobs(files: Iterable[File], spent: Spent | None = None) -> Iterator[_Job]:
    def alike(file: File) -> tuple[str, str, int, str]:
        # A compressed file's member is named after it.
        kind = kinds.claimed_type(file)
        return file.checksum, kind, file.depth, file.name if kinds.schema_of(kind) == "Package" else ""

    return (_Job(list(same), spent or Spent()) for _, same in groupby(files, alike))


def _is_ours(file: File) -> bool:
    """The lake writes its metadata only once the blob is whole."""
    return file.parent is not None or (file.path != file.checksum and file.id == file_id(file.path, file.checksum))


class Ingestion:
    def __init__(self, dataset: DatasetFolder, settings: IngestSettings) -> None:
        self.dataset, self.settings, self.archive = dataset, settings, Archive(dataset)
        self.unpacked = 0
        self.incomplete: dict[str, str] = {}
        """The blobs whose bytes don't match their checksum, each with its stamp from before it was read."""
        self._scratch = Scratch()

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
            yield file, Content(kinds.claimed_type(file), PENDING)

    def _extracted(self, files: Iterable[File]) -> Iterator[tuple[File, Content]]:
        def read(job: _Job) -> tuple[_Job, Content | None, Path]:
            download, members = self._scratch.file(), self._scratch.file()
            blob = self._fetch(job.files[0], download)
            content = extractor.read(job.files[0], blob, members, job.spent) if blob else None
            download.unlink(missing_ok=True)
            if content:
                job.spent.size += content.unpacked * len(job.files)
                job.spent.members += len(content.members) * len(job.files)
            return job, content, members

        with (extractor := Extractor(self.archive, self.settings)).pool:
            jobs: Iterable[_Job] = _jobs(files)
            while jobs:
                inner: list[_Job] = []
                # More threads than workers, so that a worker never waits for the store.
                for job, content, members in threaded(read, jobs, 2 * cores()):
                    if content:
                        inner += _jobs(self._archive_members(job.files, content, members), job.spent)
                        yield from ((file, content) for file in job.files)
                    shutil.rmtree(members, ignore_errors=True)
                jobs = inner

    def _archive_members(self, packages: list[File], content: Content, folder: Path) -> list[File]:
        """Return the new ones. One that was archived before is done, or is in a task of its own."""

        def store(number: int) -> list[File]:
            inner, new = content.members[number], []
            with (folder / str(number)).open("rb") as stream:
                checksum, size = self.archive.store(stream, inner.rpartition("/")[2])
            for package in packages:
                id_, path = file_id(f"{package.id}/{inner}", checksum), f"{package.path}{INSIDE}{inner}"
                if self.archive.storage.stat(self.archive.metadata_key(checksum, id_)) is None:
                    new.append(File(id_, checksum, path, size, guess_type(inner), package.id, package.depth + 1))
                    self.archive.describe(new[-1])
            return new

        if not content.members:
            return []
        with archive_lock(self.dataset):
            stored = threaded(store, range(len(content.members)), 16 if self.archive.storage.is_remote else 2 * cores())
            files = {file.id: file for new in stored for file in new}
        self.unpacked += len(files)
        mapped = set(self.archive.storage.folders(layout.MAPPINGS))
        return sorted((file for file in files.values() if file.checksum not in mapped), key=lambda file: file.checksum)

    def batches(self, tasks: Iterable[Task], total: int | None = None) -> Iterator[Batch]:
        former: dict[str, str] = {}

        def files() -> Iterator[File]:
            for task in tasks:
                former.update(task["supersedes"])
                yield from (File(**fields) for fields in task["files"])

        chunk, started = Chunk(), time.monotonic()
        with progress.bar("Reading documents", total, " files") as bar:
            for file, content in (self._extracted if self.settings.can_extract else self._catalogued)(files()):
                chunk.add(file, content)
                if file.id in former:
                    chunk.sources.add(former.pop(file.id))
                bar.total = total and total + self.unpacked
                bar.update()
                if chunk.size >= CHUNK_BYTES or time.monotonic() - started >= CHUNK_SECONDS:
                    yield chunk.batch()
                    chunk, started = Chunk(), time.monotonic()
        if chunk.sources:
            yield chunk.batch()
