"""Everything that is found in a text. This is the costly step, and it knows nothing of the lake."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from more_itertools import map_reduce

from lakehouse_assets.sources import analyze
from lakehouse_assets.sources.analyze import countries, names, patterns
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation
from lakehouse_assets.sources.analyze.model_selection import ModelSelection
from lakehouse_assets.sources.analyze.passages import paragraphs, passages
from lakehouse_assets.sources.analyze.recognizer import Recognizer
from lakehouse_assets.sources.models.installed import Model
from lakehouse_assets.sources.texts.language import Detector

_in_use = threading.Lock()


def _recognizer(model: Model) -> "Recognizer | analyze.tagger.Tagger":
    return analyze.tagger.Tagger(model) if model.card.is_neural else Recognizer(model)


@lru_cache(maxsize=1)
def _loaded(
    detector: Model, installed: frozenset[Model | None]
) -> tuple[Detector, Callable[[Model], "Recognizer | analyze.tagger.Tagger"]]:
    """A process keeps its models until other ones are `installed` for it. Each recogniser loads on first use."""
    return Detector(detector), cache(_recognizer)


def _row(case: Capitalisation, found: names.Names) -> dict[str, list[str]]:
    text, accounts = case.text, list(patterns.ibans(case.text))
    # The digits of an IBAN are no phone number.
    edges = [0, *(edge for _, start, end in accounts for edge in (start, end)), len(text)]
    rest = "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    home = countries.main_country(case.language)
    return {
        **vars(found),
        "ibans": sorted({iban for iban, _, _ in accounts}),
        "emails": sorted(patterns.emails(text)),
        "phones": sorted(patterns.phones(rest, [*found.countries, *filter(None, [home])])),
    }


def read(configured: dict[str, str], texts: Sequence[str], given: Sequence[str | None]) -> list[dict[str, Any]]:
    """One row of findings for each text. `given` holds the languages that their documents state."""
    selection = ModelSelection(configured)
    with _in_use:
        detector, recognizer = _loaded(selection.detector, frozenset(selection.found.values()))
        detected = [detector.detect(text) for text in texts]
        rows: list[dict[str, Any]] = [{"language": language} for language in detected]
        by_model = map_reduce(range(len(texts)), lambda number: selection.model(given[number] or detected[number]))
        for model, numbers in by_model.items():
            cases = [Capitalisation(texts[number], detected[number] or "en") for number in numbers]
            cut = [list(paragraphs(it.text) if model.card.is_neural else passages(it.text, it.common)) for it in cases]
            spans = recognizer(model).spans(passage.text for own in cut for passage in own)
            for number, case, own in zip(numbers, cases, cut, strict=True):
                found = names.settle([(passage, spans[passage.text]) for passage in own], case)
                rows[number] |= _row(case, found) | {"model": selection.recipe(model)}
    return rows
