"""What the settings and this machine let the ingestor do."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.ingest import ocr_data

LIBRARIES = ["kreuzberg", "oxmsg", "PIL", "lxml"]


@dataclass(frozen=True)
class IngestSettings:
    is_wanted: bool
    is_installed: bool
    languages: list[str]
    missing_languages: list[str]
    timeout: float

    @classmethod
    def of(cls, dataset: DatasetFolder) -> Self:
        settings = dataset.config().ingest
        languages = settings.ocr_languages
        return cls(
            settings.extract, all(map(find_spec, LIBRARIES)), languages, ocr_data.missing(languages), settings.timeout
        )

    @property
    def can_extract(self) -> bool:
        return self.is_wanted and self.is_installed

    @property
    def can_recognise(self) -> bool:
        return self.can_extract and bool(self.languages) and not self.missing_languages

    def remedy(self) -> str:
        """What lets pending documents go on."""
        if not self.is_installed:
            return "the extraction libraries are missing: run `pip install 'lakehouse-assets[documents]'`"
        if not self.languages:
            return "scans need OCR: name a language under ingest.ocr_languages in config.yml"
        if self.missing_languages:
            command = " ".join(["lakehouse models --install", *(f"ocr-{code}" for code in self.languages)])
            return f"the OCR data for {', '.join(self.missing_languages)} is missing: run `{command}`"
        return "the machine that read them could not extract them: run `lakehouse make` again"
