"""Adding files and folders to the archive."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lakehouse_assets import progress
from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake import jobs, layout
from lakehouse_assets.lake.archive import Archive, File, file_id, guess_type, sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.parallel import cores, threaded

_LARGE = 1 << 20


@dataclass
class Added:
    new: int = 0
    known: int = 0
    unreadable: list[str] = field(default_factory=list)


def _walk(given: Path, lake: Path | None, unreadable: list[str]) -> Iterator[tuple[Path, str]]:
    """Each file with its path in the archive, which starts at the name of what was given."""
    top = Path(os.path.abspath(given))
    if not top.is_dir():
        yield given, top.name
        return
    # The lake's files are neither documents nor for the public, by whatever path they are reached.
    own = lake if lake and lake.is_relative_to(top.resolve()) else None
    for folder, folders, names in os.walk(
        top, onerror=lambda error: unreadable.append(f"{error.filename}: {error.strerror}")
    ):
        if own and os.path.samefile(folder, own):
            progress.log.warning("%s is the lake itself, and was left out.", folder)
            folders.clear()
            continue
        for name in [*names, *folders]:
            path = Path(folder, name)
            if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(top.resolve())):
                # A link in a leak can point at any file of this machine.
                progress.log.warning("%s is a link to a folder or to outside %s, and was left out.", path, given)
            elif path.is_file() and not (own and path.is_symlink() and path.resolve().is_relative_to(own)):
                yield path, path.relative_to(top.parent).as_posix()
        folders.sort()


def _groups(found: Iterable[tuple[Path, str]], most: int) -> Iterator[list[tuple[Path, str]]]:
    """Small files go to a thread together, and each large one ends its group."""
    group = []
    for item in found:
        group.append(item)
        if len(group) == most or (os.path.exists(item[0]) and os.path.getsize(item[0]) > _LARGE):
            yield group
            group = []
    yield group


def add_file(archive: Archive, source: Path, path: str, *, described: bool = False) -> tuple[File, bool]:
    """Archive one file, and say whether it was new at this path."""
    path = os.fsencode(path).decode(errors="backslashreplace")
    with source.open("rb") as stream:
        # A large file is hashed first, since it need not be copied if it is there already.
        size = os.fstat(stream.fileno()).st_size
        checksum = sha1_of(stream) if size > _LARGE else ""
        if not checksum or not (known := archive.storage.stat(layout.blob(checksum))) or known.size != size:
            stream.seek(0)
            checksum, size = archive.store(stream, path.rpartition("/")[2])
    file = File(file_id(path, checksum), checksum, path, size, guess_type(path), described=described)
    is_new = archive.storage.stat(archive.metadata_key(checksum, file.id)) is None
    if is_new:
        archive.describe(file)
    return file, is_new


def archive_lock(dataset: DatasetFolder) -> Lease:
    """Held while blobs and their metadata are written or removed, so nobody acts on half of a pair."""
    return dataset.lock(layout.ARCHIVE)


@contextmanager
def changing_archive(dataset: DatasetFolder) -> Iterator[None]:
    with archive_lock(dataset):
        # Marked first, so that the files of an interrupted run are still found.
        dataset.tags.mark(layout.ARCHIVE)
        yield
        dataset.tags.mark(layout.ARCHIVE)


def add(dataset: DatasetFolder, paths: Iterable[str | os.PathLike[str]]) -> Added:
    given = [Path(path) for path in paths]
    for path in given:
        if not (path.is_file() or path.is_dir()):
            raise NotFound(f"{path} is neither a file nor a folder: check the path.")
    archive, added = Archive(dataset.create()), Added()

    def add_some(batch: list[tuple[Path, str]]) -> list[bool | str]:
        results: list[bool | str] = []
        for source, path in batch:
            try:
                source.open("rb").close()
            except OSError as error:
                results.append(f"{source}: {error.strerror}")
            else:
                results.append(add_file(archive, source, path)[1])
        return results

    lake = None if dataset.storage.is_remote else Path(dataset.lake.storage.uri).resolve()
    found = (item for path in given for item in _walk(path, lake, added.unreadable))
    workers = 16 if dataset.storage.is_remote else cores()
    with changing_archive(dataset), progress.bar("Archiving", unit=" files") as bar, dataset.storage.in_bulk():
        for results in threaded(add_some, _groups(found, 1 if dataset.storage.is_remote else 64), workers):
            added.new += results.count(True)
            added.known += results.count(False)
            added.unreadable += [result for result in results if isinstance(result, str)]
            bar.update(len(results))
    if added.new:
        jobs.record(dataset.storage, "add", new=added.new, known=added.known, unreadable=len(added.unreadable))
    return added
