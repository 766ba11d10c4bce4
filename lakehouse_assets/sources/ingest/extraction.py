"""Getting the content of one blob: have a worker read it, and OCR the pages and pictures that need it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lakehouse_assets import limits
from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.processes import Pool, WorkerLost
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Hindered, Scan, Unreadable
from lakehouse_assets.sources.ingest.ocr_data import Recognised
from lakehouse_assets.sources.ingest.reading import Reading
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.sources.ingest.text import printable, with_new_lines


@dataclass
class Spent:
    """What one added file has expanded to. Nested packages share it, or their limits would multiply."""

    size: int = 0
    members: int = 0


class Extractor:
    def __init__(self, archive: Archive, settings: IngestSettings) -> None:
        self.archive, self._settings = archive, settings
        # libarchive gives names in the encoding of the locale.
        self.pool = Pool(f"{__package__}.worker", cores(), LC_ALL="C.UTF-8")

    def _ask(self, function: str, *arguments: Any, **options: Any) -> Any:
        try:
            return self.pool.call(function, *arguments, timeout=self._settings.timeout, **options)
        except WorkerLost as error:
            raise Hindered(f"The extractor {error.cause}.") from None
        except ImportError as error:
            raise LakeError(f"The extractor does not start ({error}): install the `documents` extra again.") from None

    def _foreign_text(self, checksum: str) -> str | None:
        for origin in sorted(set(self.archive.holding(checksum).texts) - {names.INGEST}):
            data = self.archive.storage.read(f"{layout.archived(checksum)}/{origin}.txt") or b""
            if text := printable(data.decode(errors="replace")):
                return text
        return None

    def read(self, file: File, blob: Path, folder: Path, spent: Spent) -> Content:
        """What it holds is unpacked into `folder`."""
        foreign, claimed = self._foreign_text(file.checksum), kinds.claimed_type(file)
        content = Content(claimed, kinds.kind_of(claimed).reader)
        reading = Reading(
            blob,
            file.name,
            content,
            folder,
            bytes_left=limits.PACKAGE_BYTES - spent.size,
            members_left=limits.PACKAGE_MEMBERS - spent.members,
            levels_left=limits.PACKAGE_DEPTH - file.depth,
            passwords=self._settings.passwords,
            charset=file.mime_type.partition(kinds.CHARSET)[2],
        )
        try:
            # Each member that is unpacked starts the clock again.
            content = self._ask(
                "read", reading, bool(foreign), progress=lambda: sum(len(it[2]) for it in os.walk(folder))
            )
        except Unreadable as error:
            content.fail(error)
        if not foreign:
            self._recognise(content)
            return content
        if kinds.schema_of(content.mime_type) not in ("Package", "Email"):
            content = Content(content.mime_type, content.reader)
        content.pages, content.scans, content.has_foreign_text = [it.strip() for it in foreign.split("\f")], [], True
        return content

    def _recognise(self, content: Content) -> None:
        def read(scan: Scan) -> Recognised | Unreadable:
            try:
                found: Recognised = self._ask("recognise", scan, models)
            except Unreadable as error:
                return error
            return found

        if not content.scans:
            return
        if not (models := self._settings.models):
            content.is_pending = content.is_hindered = True
            return
        for scan, found in zip(content.scans, threaded(read, content.scans, cores()), strict=True):
            if isinstance(found, Unreadable):
                content.fail(found, scan.label)
                continue
            content.pages[scan.page] = with_new_lines(content.pages[scan.page], found.text)
            if not found.is_legible and models.are_all:
                content.lose(f"{scan.label} has writing that OCR could not read.")
            elif not found.is_legible:
                content.is_pending = content.is_hindered = True
