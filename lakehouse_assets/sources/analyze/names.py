"""From what the model marked to people, organisations and countries, by the shapes that names have."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from lakehouse_assets.sources.analyze import countries
from lakehouse_assets.sources.analyze.recognizer import ORGANIZATION, PERSON, PLACE, Span


@dataclass
class Names:
    people: list[str] = field(default_factory=list)
    organizations: list[str] = field(default_factory=list)
    countries: list[str] = field(default_factory=list)


class Words:
    def __init__(self, text, language, stop):
        self.language = language
        self.common = stop


def settle(marked, words):
    n = Names()
    for p, spans in marked:
        for s in spans:
            t = p.text[s.start : s.end]
            if c := countries.standard(t, words.language):
                n.countries.append(c)
            elif s.kind == PERSON:
                n.people.append(t)
            elif s.kind == ORGANIZATION:
                n.organizations.append(t)
    return n
