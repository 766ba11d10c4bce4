"""From what the model marked to a text's people, organisations and countries: one text, one reading of a name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from lakehouse_assets.sources.analyze import companies, countries, shapes, vocabulary
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation
from lakehouse_assets.sources.analyze.companies import Company
from lakehouse_assets.sources.analyze.passages import Passage
from lakehouse_assets.sources.analyze.recognizer import ORGANIZATION, OTHER, PERSON, PLACE, Span
from lakehouse_assets.sources.analyze.shapes import Marked

_SURE = 100
_WEIGHTS = {PERSON: 1.1, ORGANIZATION: 1.2, PLACE: 1.0, OTHER: 0.6}


@dataclass
class Names:
    people: list[str]
    organizations: list[str]
    countries: list[str]


def _evident(text: str, spans: Sequence[Span], case: Capitalisation) -> Iterator[Company]:
    """The model knows better where a name with small words in it starts and ends: "Bank of Cyprus Ltd"."""
    found = list(companies.find(text, case))
    for company in found:
        start, end, name, has_form = company
        if any(other.start <= start and end <= other.end and other != company for other in found):
            continue
        own = [span for span in spans if span.start < end and start < span.end]
        if not has_form and any(span.kind == ORGANIZATION and span.end - span.start >= len(name) for span in own):
            continue
        if own and own[0].start < start and text[:start].split()[-1] in vocabulary.LINKS:
            company = Company(own[0].start, end, text[own[0].start : start] + name, has_form)
        if has_form or own:
            yield company


def _marked(passage: Passage, spans: Sequence[Span], case: Capitalisation) -> Iterator[Marked]:
    if countries.standard(passage.text, case.language):
        yield Marked(passage.text, PLACE, True)
        return
    evident = list(_evident(passage.text, spans, case))
    for company in evident:
        if passage.start <= company.start < passage.end:
            yield Marked(company.name, ORGANIZATION, True)
    for span in spans:
        is_taken = any(span.start < company.end and company.start < span.end for company in evident)
        if passage.start <= span.start < passage.end and not is_taken:
            yield from shapes.examine(passage.text, span, case)


def settle(passages: Iterable[tuple[Passage, Sequence[Span]]], case: Capitalisation) -> Names:
    votes: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for passage, spans in passages:
        for name, kind, is_sure in _marked(passage, spans, case):
            if sum(map(str.isalpha, name)) > 1 or name.isalnum():
                votes[name][kind] += _SURE if is_sure else _WEIGHTS[kind]
    kinds = {name: max(own, key=own.__getitem__) for name, own in votes.items()}
    full = [name.split() for name, kind in kinds.items() if kind == PERSON and " " in name]
    surnames, first_names = {words[-1] for words in full}, {words[0] for words in full}
    leads = {name.split()[0] for name, kind in kinds.items() if kind == ORGANIZATION and " " in name}
    for name, kind in kinds.items():
        if " " in name or votes[name][kind] >= _SURE:
            continue
        if name in surnames:
            kinds[name] = PERSON
        elif kind == PERSON and name not in first_names and name in leads:
            kinds[name] = ORGANIZATION
        elif kind in (PERSON, ORGANIZATION) and name not in first_names and _is_doubtful(name, case):
            kinds[name] = OTHER
    places = (countries.of_place(name, case.language) for name, kind in kinds.items() if kind == PLACE)
    return Names(
        sorted(name for name, kind in kinds.items() if kind == PERSON),
        sorted(name for name, kind in kinds.items() if kind == ORGANIZATION),
        sorted(set(filter(None, places))),
    )


def _is_doubtful(word: str, case: Capitalisation) -> bool:
    """A lone word whose capital proves nothing, since it only ever opens a sentence."""
    return word.istitle() and word.isalpha() and word not in case.mid_sentence
