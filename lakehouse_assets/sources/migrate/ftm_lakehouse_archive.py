"""The archive of ftm-lakehouse, which is laid out like ours but names blobs by their SHA256."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import UNKNOWN_TYPE, Archive, File, file_id, guess_type
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.parallel import batched
from lakehouse_assets.sources.migrate.blobs import Intake, Unusable
from lakehouse_assets.sources.migrate.documents import MigratedDocuments, Use, is_file_id
from lakehouse_assets.sources.migrate.report import Count
from lakehouse_assets.statements.erased import Erased

TEXT_ORIGIN = "ftm-lakehouse"
_KEY = re.compile(r"archive/(..)/(..)/(..)/(\1\2\3[0-9a-f]{58})/([^/]+)")
_BLOBS_PER_CHECKPOINT = 1000


@dataclass
class _Blob:
    sha256: str
    sha1: str
    """Empty until the blob has been read."""
    names: list[str] = field(default_factory=list)

    def key(self, name: str) -> str:
        return f"{layout.archived(self.sha256)}/{name}"


def _placeholder(checksum: str, size: int) -> File:
    """Keeps the ingestor off a blob until the statements tell whose it is."""
    return File(f"migrating-{checksum}", checksum, checksum, size, UNKNOWN_TYPE, described=True)


class ForeignArchive:
    def __init__(self, dataset: DatasetFolder, intake: Intake) -> None:
        self.dataset, self.intake, self.source = dataset, intake, intake.source
        self._by_sha1: dict[str, _Blob] = {}
        self._listed = 0
        self._erased = Erased(dataset.storage)

    def _list(self, shard: str, known: dict[str, str]) -> list[_Blob]:
        found: dict[str, _Blob] = {}
        for match in filter(None, map(_KEY.fullmatch, sorted(self.source.keys(f"{layout.ARCHIVE}/{shard}")))):
            found.setdefault(match[4], _Blob(match[4], known.get(match[4], ""))).names.append(match[5])
        return [blob for blob in found.values() if not self._erased.ids or self._outlives_purge(blob)]

    def _outlives_purge(self, blob: _Blob) -> bool:
        """Forget the records of purged documents, and the blob with the last of them."""
        records = [name for name in blob.names if name.endswith(".json")]
        purged = [name for name in records if self._erased.has(name.removesuffix(".json"))]
        blob.names = [name for name in blob.names if name not in purged]
        return not purged or purged != records

    def copy(self) -> pl.DataFrame:
        """Store the blobs, and give each one's `sha256` and `sha1`."""
        with progress.bar("Copying", unit=" blobs") as bar:
            for shard in self.source.folders(layout.ARCHIVE):
                # Without this record, a second run would have to read every blob to learn its SHA1.
                tag = f"migration/sha1/{shard}"
                known = self.dataset.tags.get(tag)
                for blobs in batched(self._list(shard, known), _BLOBS_PER_CHECKPOINT):
                    self._listed += len(blobs)
                    for blob in compress(blobs, list(self.intake.each(self._copy, blobs, bar.update))):
                        self._by_sha1[blob.sha1], known[blob.sha256] = blob, blob.sha1
                    self.dataset.tags.set(tag, known)
        pairs = [(blob.sha256, blob.sha1) for blob in self._by_sha1.values()]
        return pl.DataFrame(pairs, {"sha256": pl.String, "sha1": pl.String}, orient="row")

    def _copy(self, blob: _Blob) -> bool:
        if blob.sha1 and self.intake.size(blob.sha1) is not None:
            return True
        with self.intake.staged(blob.key("blob"), "sha256", blob.sha256) as staged:
            blob.sha1 = staged.checksum
            if self.intake.size(blob.sha1) != staged.size:
                self.intake.describe(_placeholder(blob.sha1, staged.size))
                listed = [file for file, _ in self._own_files(blob, staged.size)]
                self.intake.keep(staged, listed[0] if listed else _placeholder(blob.sha1, staged.size))
        return True

    def _own_files(self, blob: _Blob, size: int) -> Iterator[tuple[File, dict[str, Any]]]:
        for name in (name for name in blob.names if name.endswith(".json")):
            try:
                data = json.loads(self.source.read(blob.key(name)) or b"")
                id_, path = str(data["id"]), str(data.get("key") or data["name"]).strip("/") or blob.sha1
            except (ValueError, KeyError, TypeError):
                raise Unusable(f"{self.source.locate(blob.key(name))} is not the record of a file") from None
            id_ = id_ if is_file_id(id_) else file_id(id_, blob.sha1)
            yield File(id_, blob.sha1, path, size, str(data.get("mimetype") or guess_type(path)), described=True), data

    def describe(self) -> None:
        """Give each blob its metadata and text. The statements must be in the lake."""
        with progress.bar("Describing", len(self._by_sha1), " blobs") as bar:
            present = sum(self.intake.each(self._describe, self._uses(), bar.update))
        if self._listed:
            self.intake.migrated.counts.append(Count("blobs", self._listed, present))

    def _uses(self) -> Iterator[Use]:
        documents = MigratedDocuments(self.dataset)
        yield from (use for use in documents if use.checksum in self._by_sha1)
        yield from map(Use, sorted(set(self._by_sha1).difference(documents.checksums)))

    def _describe(self, use: Use) -> bool:
        blob, intake = self._by_sha1[use.checksum], self.intake
        if (size := intake.size(blob.sha1)) is None:
            return False
        own = {file.id: (file, data) for file, data in self._own_files(blob, size)}
        texts = [name for name in blob.names if name.endswith(".txt")]
        for name in texts:
            intake.write_text(blob.sha1, name.removesuffix(".txt"), self.source.read(blob.key(name)) or b"")
        if use.text is not None and not texts:
            intake.write_text(blob.sha1, TEXT_ORIGIN, use.text.encode())
        linked = {file.id: file for file in use.files(size, has_text=bool(texts))}
        # A file without a document stays `described`: the ingestor would bring back one that was deleted.
        files = {id_: file for id_, (file, _) in own.items()} | linked
        bare = replace(_placeholder(blob.sha1, size), id=file_id(blob.sha1, blob.sha1))
        for file in files.values() or [bare]:
            intake.describe(file, own[file.id][1] if file.id in own else None)
        intake.storage.delete([Archive.metadata_key(blob.sha1, _placeholder(blob.sha1, size).id)])
        return True
