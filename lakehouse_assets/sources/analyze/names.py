"""From what a model marked to a text's people, organisations and countries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from lakehouse_assets.sources.analyze import countries, rules
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation
from lakehouse_assets.sources.analyze.companies import COMPANY
from lakehouse_assets.sources.analyze.passages import Passage
from lakehouse_assets.sources.analyze.rules import Name
from lakehouse_assets.sources.analyze.spans import ORGANIZATION, PERSON, PLACE, Span
from lakehouse_assets.sources.analyze.words import written


@dataclass
class Names:
    people: list[str]
    organizations: list[str]
    countries: list[str]


def _corrected(name: Name, case: Capitalisation) -> Name | None:
    if name.kind == COMPANY:
        return name._replace(kind=ORGANIZATION)
    for rule in rules.OF_NAMES:
        if not name.words or countries.standard(" ".join(name.words), case.language):
            break
        if (corrected := rule(name, case)) is None:
            return None
        name = corrected
    return name if name.words else None


def _marked(passage: Passage, spans: Sequence[Span], case: Capitalisation) -> Iterator[Name]:
    text = passage.text
    # A cell gives a model nothing to go by.
    if countries.standard(text, case.language):
        spans = [Span(0, len(text), PLACE)]
    for rule in rules.OF_SPANS:
        spans = list(rule(text, spans, case))
    for start, end, kind in spans:
        if passage.start <= start < passage.end:
            before = "".join(text[max(start - 30, 0) : start].split()[-1:])
            yield from filter(None, [_corrected(Name(text[start:end].split(), kind, before), case)])


def settle(passages: Iterable[tuple[Passage, Sequence[Span]]], case: Capitalisation) -> Names:
    found: defaultdict[str, set[str]] = defaultdict(set)
    for passage, spans in passages:
        for name in _marked(passage, spans, case):
            text = written(name.words)
            if len(text) > 1 and any(map(str.isalpha, text)):
                is_country = countries.standard(text, case.language) and not rules.has_title(name)
                found[PLACE if is_country else name.kind].add(text)
    places = {countries.of_place(name, case.language) for name in found[PLACE]}
    return Names(sorted(found[PERSON]), sorted(found[ORGANIZATION]), sorted(filter(None, places)))
