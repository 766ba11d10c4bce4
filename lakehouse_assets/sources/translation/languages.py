"""The languages in each text. A bilingual contract or a mail thread has several."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.models.installed import Model
from lakehouse_assets.sources.texts import catalogue
from lakehouse_assets.sources.texts.codes import language_code
from lakehouse_assets.sources.texts.language import Detector
from lakehouse_assets.sources.texts.sentences import flowed, sentences
from lakehouse_assets.sources.texts.store import Store
from lakehouse_assets.statements.files import Files

_COLUMNS = pl.Schema({"text": pl.String(), "model": pl.String(), "main": pl.String(), "sure": pl.List(pl.String)})
_LEAST_LENGTH, _LEAST_CONFIDENCE, _LEAST_SHARE = 40, 0.9, 0.05
_PORTION_BYTES = 2 << 20
_detector = lru_cache(maxsize=1)(Detector)


def store(dataset: DatasetFolder) -> Store:
    return Store(dataset, f"{layout.TRANSLATIONS}/languages", ["text", "model"], _COLUMNS)


def _guesses(detector: Model, sentence: str) -> list[tuple[str, float]]:
    return [(own, share) for code, share in _detector(detector).guesses(sentence) if (own := language_code(code))]


def _detected(detector: Model, text: str) -> tuple[str | None, list[str]]:
    """Its main language, and those that enough of its sentences are in beyond doubt."""
    main, lengths = _detector(detector).detect(text), Counter[str]()
    for sentence in (flowed(text[start:end]) for start, end in sentences(text, main) if end - start >= _LEAST_LENGTH):
        lengths.update(
            {code: len(sentence) for code, share in _guesses(detector, sentence) if share >= _LEAST_CONFIDENCE}
        )
    return main and language_code(main), sorted(
        code for code, size in lengths.items() if size >= _LEAST_SHARE * len(text)
    )


def added(known: Store, files: Files, texts: pl.DataFrame, detector: Model) -> pl.DataFrame:
    """The catalogue with the `languages` of each text, the main one first."""

    def found() -> pl.DataFrame:
        return known.index().filter(model=detector.identity).unique("text").select("text", "main", "sure")

    new = texts.join(found(), on="text", how="anti", maintain_order="left").unique("text", maintain_order=True)
    with progress.bar("Languages", len(new), " texts") as bar:
        for portion in catalogue.portions(new, _PORTION_BYTES):
            content = zip(portion["text"], catalogue.load(files, portion), strict=True)
            rows = [(hash_, detector.identity, *_detected(detector, text)) for hash_, text in content]
            known.add(pl.DataFrame(rows, _COLUMNS, orient="row"))
            bar.update(len(portion))
    languages = pl.concat_list(pl.coalesce("given", "main"), "sure").list.drop_nulls().list.unique(maintain_order=True)
    return texts.join(found(), on="text", maintain_order="left").with_columns(languages=languages).drop("main", "sure")


def of_sentence(detector: Model, sentence: str, languages: Sequence[str]) -> str:
    """The likeliest among those of its text."""
    guesses = _guesses(detector, sentence) if len(languages) > 1 else []
    return next((code for code, _ in guesses if code in languages), languages[0])
