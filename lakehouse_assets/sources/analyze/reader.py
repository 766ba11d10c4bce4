"""Everything that is found in a text. This is the costly step, and it knows nothing of the lake."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.analyze import countries, names, patterns
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation
from lakehouse_assets.sources.analyze.language import Detector
from lakehouse_assets.sources.analyze.model_selection import ModelSelection
from lakehouse_assets.sources.analyze.models import Model
from lakehouse_assets.sources.analyze.passages import passages
from lakehouse_assets.sources.analyze.recognizer import Recognizer, stop_words

_loaded: dict[str, "Reader"] = {}
_in_use = threading.Lock()


class Reader:
    def __init__(self, selection: ModelSelection) -> None:
        self._selection = selection
        self._detector = Detector(self._selection.detector)
        self._recognizers: dict[Model, Recognizer] = {}

    def read(self, texts: Sequence[str], given: Sequence[str | None]) -> list[dict[str, Any]]:
        """One row of findings for each text. `given` holds the languages that their documents state."""
        detected = [self._detector.detect(text) for text in texts]
        groups: defaultdict[Model, list[int]] = defaultdict(list)
        for number, language in enumerate(detected):
            groups[self._selection.model(given[number] or language)].append(number)
        rows: list[dict[str, Any]] = [{} for _ in texts]
        for model, numbers in groups.items():
            if model not in self._recognizers:
                self._recognizers[model] = Recognizer(model)
            cases = [Capitalisation(texts[n], detected[n] or "en", stop_words(detected[n] or "en")) for n in numbers]
            cut = [list(passages(case.text, case.common)) for case in cases]
            spans = self._recognizers[model].spans(passage.text for own in cut for passage in own)
            for number, case, own in zip(numbers, cases, cut, strict=True):
                found = names.settle([(passage, spans[passage.text]) for passage in own], case)
                rows[number] = {"model": self._selection.recipe(model), "language": detected[number]}
                rows[number] |= _row(case, found)
        return rows


def _row(case: Capitalisation, found: names.Names) -> dict[str, list[str]]:
    text, accounts = case.text, list(patterns.ibans(case.text))
    # The digits of an IBAN are no phone number.
    edges = [0, *(edge for _, start, end in accounts for edge in (start, end)), len(text)]
    rest = "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    home = countries.main_country(case.language)
    return {
        "people": found.people,
        "organizations": found.organizations,
        "countries": found.countries,
        "ibans": sorted({iban for iban, _, _ in accounts}),
        "emails": sorted(patterns.emails(text)),
        "phones": sorted(patterns.phones(rest, [*found.countries, *filter(None, [home])])),
    }


def read(configured: dict[str, str], texts: Sequence[str], given: Sequence[str | None]) -> list[dict[str, Any]]:
    """A process keeps the models that it used last."""
    selection = ModelSelection(configured)
    with _in_use:
        if (key := fingerprint(selection.identity, selection.detector.path)) not in _loaded:
            _loaded.clear()
            _loaded[key] = Reader(selection)
        return _loaded[key].read(texts, given)
