"""What the settings and this machine let the ingestor do."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.readers.encodings import encoding_of
from lakehouse_assets.sources.ingest import kinds, ocr_data

LIBRARIES = ["filetype", "iscc_tika", "PIL", "pypdfium2", "tesserocr"]
PASSWORDS = "LAKEHOUSE_PASSWORDS"
_AGENT = "lakehouse-assets"


def passwords_in(file: str | os.PathLike[str]) -> list[str]:
    """One on each line."""
    try:
        data = Path(file).read_bytes()
    except OSError as error:
        raise NotFound(f"The passwords in {file} can't be read: {error.strerror}.") from None
    return list(filter(None, data.decode(encoding_of(data) or "utf-8", errors="replace").splitlines()))


@dataclass(frozen=True)
class IngestSettings:
    is_wanted: bool
    is_installed: bool
    languages: list[str] | None
    """None leaves it to OCR to find the script, and an empty list turns OCR off."""
    timeout: float
    given_passwords: list[str] = field(repr=False)

    @classmethod
    def of(cls, dataset: DatasetFolder, passwords: Iterable[str] = ()) -> Self:
        settings, is_installed = dataset.config().ingest, all(map(find_spec, LIBRARIES))
        return cls(settings.extract, is_installed, settings.ocr_languages, settings.timeout, list(passwords))

    @cached_property
    def passwords(self) -> list[str]:
        listed = passwords_in(os.environ[PASSWORDS]) if os.environ.get(PASSWORDS) else []
        return list(dict.fromkeys([*self.given_passwords, *listed]))

    @property
    def can_extract(self) -> bool:
        return self.is_wanted and self.is_installed

    @cached_property
    def models(self) -> ocr_data.Models | None:
        return ocr_data.models(self.languages) if self.can_extract else None

    @property
    def ocr(self) -> str:
        """Stands for all that makes OCR read otherwise, but for scripts whose absence leaves a document pending."""
        return f"ocr/{kinds.OCR_VERSION} {self.models.first.name if self.models else 'none'}"

    def agent(self, reader: str, *, with_ocr: bool) -> str:
        """A document's processingAgent, by which it is known whether a new reading could give more."""
        return f"{_AGENT} {reader}/{kinds.READERS[reader]}" + (f" {self.ocr}" if with_ocr else "")

    def is_current(self, agent: str | None) -> bool:
        """What OCR has read stays where OCR is off, or has less to read with."""
        reader, has_ocr, ocr = (agent or "").partition(" ocr/")
        if reader not in {self.agent(name, with_ocr=False) for name in kinds.READERS}:
            return False
        is_weaker = not self.models or (self.languages is None and self.models.first.name != ocr_data.SCRIPTS[0])
        return not has_ocr or is_weaker or f"ocr/{ocr}" == self.ocr

    def remedy(self) -> str:
        """What lets pending documents go on."""
        if not self.is_installed:
            return "the extraction libraries are missing: run `pip install 'lakehouse-assets[documents]'`"
        if self.languages == []:
            return "scans need OCR: take `ocr_languages: []` out of config.yml"
        if missing := ocr_data.missing(self.languages or []):
            command = " ".join(["lakehouse models --install", *(f"ocr-{code}" for code in self.languages or [])])
            return f"the OCR data for {', '.join(missing)} is missing: run `{command}`"
        if not (self.models and self.models.are_all):
            return "the OCR data for their scripts is missing: run `lakehouse models --install`"
        return "the machine that read them could not extract them: run `lakehouse make` again"
