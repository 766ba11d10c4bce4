"""Getting the content of one blob: fetch it, have a worker read it, and OCR the pages that need it."""

from dataclasses import dataclass
from pathlib import Path

from lakehouse_assets import limits
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive, File, sha1_of
from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.sources.ingest import kinds, ocr_data
from lakehouse_assets.sources.ingest.abilities import Abilities
from lakehouse_assets.sources.ingest.content import FAILED, NEEDS_OCR, PENDING, Content, Unreadable, printable
from lakehouse_assets.sources.ingest.pool import Pool


@dataclass
class Spent:
    """What one added file has expanded to. Nested packages share it, or their limits would multiply."""

    size: int = 0
    members: int = 0


def intact_blob(archive: Archive, checksum: str, download: Path) -> Path | None:
    """A local path to the blob, or None if it is gone or its bytes don't match its name yet."""
    try:
        path = archive.storage.fetch(layout.blob(checksum), lambda: download)
        with path.open("rb") as stream:
            return path if sha1_of(stream) == checksum else None
    except FileNotFoundError:
        return None


class Extractor:
    def __init__(self, archive: Archive, abilities: Abilities) -> None:
        self.archive = archive
        self._languages = abilities.languages if abilities.can_recognise else []
        self._pool = Pool(abilities.timeout, ocr_data.folder(abilities.languages))
        self.close = self._pool.close

    def _foreign_text(self, checksum: str) -> str | None:
        for origin in sorted(set(self.archive.holding(checksum).texts) - {names.INGEST}):
            data = self.archive.storage.read(f"{layout.archived(checksum)}/{origin}.txt") or b""
            if text := printable(data.decode(errors="replace")):
                return text
        return None

    def read(self, file: File, blob: Path, members: Path, spent: Spent) -> Content:
        """Members are unpacked into the folder `members`. The text is stored beside the blob."""
        foreign, claimed = self._foreign_text(file.checksum), kinds.claimed_type(file)
        allowance = {
            "bytes_left": limits.PACKAGE_BYTES - spent.size,
            "members_left": limits.PACKAGE_MEMBERS - spent.members,
            "levels_left": limits.PACKAGE_DEPTH - file.depth,
        }
        request = {"path": str(blob), "name": file.name, "mime_type": claimed, "has_text": bool(foreign)}
        try:
            content = Content(**self._pool.ask(request | {"folder": str(members), "allowance": allowance}))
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
            request = {"path": str(blob), "mime_type": content.mime_type, "page": number, "languages": self._languages}
            try:
                text: str | None = self._pool.ask(request)["text"]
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
