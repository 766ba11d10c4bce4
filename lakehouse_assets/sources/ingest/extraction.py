"""Getting the content of one blob: fetch it, have a worker read it, and OCR the pages that need it."""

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
from lakehouse_assets.sources.ingest import kinds, ocr_data
from lakehouse_assets.sources.ingest.content import FAILED, NEEDS_OCR, PENDING, Content, Unreadable, printable
from lakehouse_assets.sources.ingest.formats.packages import Members
from lakehouse_assets.sources.ingest.settings import IngestSettings


@dataclass
class Spent:
    """What one added file has expanded to. Nested packages share it, or their limits would multiply."""

    size: int = 0
    members: int = 0


class Extractor:
    def __init__(self, archive: Archive, settings: IngestSettings) -> None:
        self.archive = archive
        self._languages = settings.languages if settings.can_recognise else []
        self._timeout, tessdata = settings.timeout, ocr_data.folder(settings.languages)
        environment = {"HF_HUB_OFFLINE": "1"} | ({"TESSDATA_PREFIX": str(tessdata)} if tessdata else {})
        self.pool = Pool(f"{__package__}.worker", cores(), **environment)

    def _ask(self, function: str, *arguments: Any, **options: Any) -> Any:
        try:
            return self.pool.call(function, *arguments, timeout=self._timeout, **options)
        except WorkerLost as error:
            raise Unreadable(f"The extractor {error.cause}.") from None
        except ImportError as error:
            raise LakeError(f"The extractor does not start ({error}): install the `documents` extra again.") from None

    def _foreign_text(self, checksum: str) -> str | None:
        for origin in sorted(set(self.archive.holding(checksum).texts) - {names.INGEST}):
            data = self.archive.storage.read(f"{layout.archived(checksum)}/{origin}.txt") or b""
            if text := printable(data.decode(errors="replace")):
                return text
        return None

    def read(self, file: File, blob: Path, folder: Path, spent: Spent) -> Content:
        """Members are unpacked into `folder`. The text is stored beside the blob."""
        foreign, claimed = self._foreign_text(file.checksum), kinds.claimed_type(file)
        members = Members(
            Content(claimed),
            folder,
            bytes_left=limits.PACKAGE_BYTES - spent.size,
            members_left=limits.PACKAGE_MEMBERS - spent.members,
            levels_left=limits.PACKAGE_DEPTH - file.depth,
        )
        request = blob, file.name, members, bool(foreign)
        try:
            # Each member that is unpacked starts the clock again.
            content: Content = self._ask("read", *request, progress=lambda: folder.is_dir() and os.listdir(folder))
        except Unreadable as error:
            content = Content(claimed, FAILED, str(error))
        self._recognise(content, blob)
        if foreign:
            if kinds.schema_of(content.mime_type) not in ("Package", "Email"):
                content = Content(content.mime_type)
            content.text, content.pages = foreign, [page.strip() for page in foreign.split("\f")]
            return content
        content.text = content.text or "\n\n".join(filter(None, content.pages))
        if content.text and content.status != PENDING:
            self.archive.write_text(file.checksum, names.INGEST, content.text)
        return content

    def _recognise(self, content: Content, blob: Path) -> None:
        def page(number: int) -> str | Unreadable | None:
            try:
                text: str | None = self._ask("recognise", blob, content.mime_type, number, self._languages)
            except Unreadable as error:
                return error
            return text

        for number, found in zip(content.scans, threaded(page, content.scans, cores()), strict=True):
            if found is None:
                content.status, content.error = PENDING, NEEDS_OCR
                return
            if isinstance(found, Unreadable):
                content.fail(f"Page {number + 1}: {found}")
            elif found:
                layer = content.pages[number]
                content.pages[number] = (
                    found if " ".join(layer.split()) in " ".join(found.split()) else f"{layer}\n{found}"
                )
