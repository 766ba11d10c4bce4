"""Everything that is found in a text. This is the costly step, and it knows nothing of the lake."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lakehouse_assets.sources.analyze import countries, names, patterns
from lakehouse_assets.sources.analyze.choice import Choice
from lakehouse_assets.sources.analyze.language import Detector
from lakehouse_assets.sources.analyze.models import Model
from lakehouse_assets.sources.analyze.passages import passages
from lakehouse_assets.sources.analyze.recognizer import Recognizer, stop_words
from lakehouse_assets.sources.analyze.wording import Wording


class Reader:
    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._detector = Detector(self._choice.detector)
        self._recognizers: dict[Model, Recognizer] = {}

    def read(self, texts: Sequence[str], given: Sequence[str | None]) -> list[dict[str, Any]]:
        """One row of findings for each text. `given` holds the languages that their documents state."""
        detected = [self._detector.detect(text) for text in texts]
        groups: defaultdict[Model, list[int]] = defaultdict(list)
        for number, language in enumerate(detected):
            groups[self._choice.model(given[number] or language)].append(number)
        rows: list[dict[str, Any]] = [{} for _ in texts]
        for model, numbers in groups.items():
            if model not in self._recognizers:
                self._recognizers[model] = Recognizer(model)
            wordings = [Wording(texts[n], detected[n] or "en", stop_words(detected[n] or "en")) for n in numbers]
            cut = [list(passages(wording.text, wording.common)) for wording in wordings]
            spans = self._recognizers[model].spans(passage.text for own in cut for passage in own)
            for number, wording, own in zip(numbers, wordings, cut, strict=True):
                found = names.settle([(passage, spans[passage.text]) for passage in own], wording)
                rows[number] = {"model": self._choice.recipe(model), "language": detected[number]}
                rows[number] |= _row(wording, found)
        return rows


def _row(wording: Wording, found: names.Names) -> dict[str, list[str]]:
    text, accounts = wording.text, list(patterns.ibans(wording.text))
    # The digits of an IBAN are no phone number.
    edges = [0, *(edge for _, start, end in accounts for edge in (start, end)), len(text)]
    rest = "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    home = countries.main_country(wording.language)
    return {
        "people": found.people,
        "organizations": found.organizations,
        "countries": found.countries,
        "ibans": sorted({iban for iban, _, _ in accounts}),
        "emails": sorted(patterns.emails(text)),
        "phones": sorted(patterns.phones(rest, [*found.countries, *filter(None, [home])])),
    }
