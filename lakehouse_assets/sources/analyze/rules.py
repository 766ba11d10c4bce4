"""Corrections to what a model marks. Each stays only while it pays on texts that it was not chosen on.

`python -m benchmarks rules` measures each of them alone.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from simplemma.strategies.dictionaries import DEFAULT_DICTIONARY_FACTORY

from lakehouse_assets.sources.analyze import companies, vocabulary
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation, calendar
from lakehouse_assets.sources.analyze.spans import ORGANIZATION, OTHER, PERSON, PLACE, Span
from lakehouse_assets.sources.analyze.words import form, is_german_noun, is_lower, plain

_CLAUSE = re.compile(r"(?:(?! [-—/] |(?<=[a-z]{4})\. | from | in the )[^:;!?()\[\]<>=*])+")
_POSSESSIVE = re.compile(r" ?['’]s$")
_LONGEST_NAME_THAT_IS_A_WORD = 7


class Name(NamedTuple):
    words: list[str]
    kind: str
    before: str = ""
    """The word in front of it."""

    def without_first(self, count: int = 1) -> "Name":
        return Name(self.words[count:], self.kind, self.words[count - 1] if count else self.before)


def clauses(text: str, spans: Sequence[Span], case: Capitalisation) -> Iterator[Span]:
    """A name ends at a bracket, a colon or a dash."""
    return (Span(*clause.span(), span.kind) for span in spans for clause in _CLAUSE.finditer(text, *span[:2]))


def seats(text: str, spans: Sequence[Span], case: Capitalisation) -> Iterator[Span]:
    """In Russian, the place after an organisation says whose ministry or bank it is."""
    for span, following in pairwise([*spans, Span(0, 0, OTHER)]):
        is_seat = (span.kind, following.kind, text[span.end : following.start]) == (ORGANIZATION, PLACE, " ")
        yield span._replace(end=following.end) if is_seat and case.language == "ru" else span


def _is_filler(word: str, name: Name, case: Capitalisation) -> bool:
    """ "Will" and "May" are none, if the text never has them in lower case."""
    if (name.kind, word) == (ORGANIZATION, "The") or word in vocabulary.PARTICLES or word[1:] == ".":
        return False
    bare = plain(word)
    return is_lower(word) or bare in vocabulary.FORMULAS or (bare in case.stop_words and bare in case.lower)


def edges(name: Name, case: Capitalisation) -> Name | None:
    """An English name neither starts nor ends with a word in lower case, a greeting or a possessive."""
    if case.language != "en":
        return name
    while name.words and _is_filler(name.words[0], name, case):
        name = name.without_first()
    words = _POSSESSIVE.sub("", " ".join(name.words)).split()
    while words and (
        is_lower(last := words[-1]) or plain(last) in vocabulary.FORMULAS or (last, len(words)) == ("I", 2)
    ):
        words.pop()
    return name._replace(words=words)


def institutions(name: Name, case: Capitalisation) -> Name | None:
    """A word such as "University" makes an organisation."""
    has_head = (
        plain(name.words[-1]) in vocabulary.INSTITUTIONS or plain(name.words[0]) in vocabulary.LEADING_INSTITUTIONS
    )
    return name._replace(kind=ORGANIZATION) if has_head and len(name.words) > 1 else name


def acronyms(name: Name, case: Capitalisation) -> Name | None:
    """In English, an acronym of no known kind is an organisation."""
    if (name.kind, case.language, len(name.words)) != (OTHER, "en", 1):
        return name
    word = name.words[0]
    is_acronym = word.isupper() and word.isalpha() and 2 < len(word) < 6 and _lemma(word.lower()) is None
    return name._replace(kind=ORGANIZATION) if is_acronym else name


def titles(name: Name, case: Capitalisation) -> Name | None:
    """A title, and all before it, is no part of a person's name."""
    if name.kind != PERSON:
        return name
    places = [place for place, word in enumerate(name.words, 1) if plain(word) in vocabulary.TITLES]
    # The last word may be a surname, as in "John Major".
    is_all = len(places) == len(name.words)
    return None if is_all else name.without_first(max(set(places) - {len(name.words)}, default=0))


def has_title(name: Name) -> bool:
    return plain(name.before) in vocabulary.TITLES


def common_words(name: Name, case: Capitalisation) -> Name | None:
    """Words that the text also has in lower case are no person, nor is a month."""
    is_common = all(word in case.common or word in calendar(case.language) for word in map(plain, name.words))
    return None if name.kind == PERSON and is_common and not has_title(name) else name


def _lemma(word: str) -> str | None:
    return DEFAULT_DICTIONARY_FACTORY.get_dictionary("en").get(word)


def _is_ordinary(word: str) -> bool:
    return bool(_lemma(word.lower())) and not (_lemma(word.title()) or _lemma(word.upper()))


def dictionary(name: Name, case: Capitalisation) -> Name | None:
    """Ordinary English words are no person if the first is long or inflected: "Governing Law", but not "Rose Hill"."""
    if (name.kind, case.language) != (PERSON, "en") or has_title(name):
        return name
    first = plain(name.words[0])
    is_unlikely = len(first) > _LONGEST_NAME_THAT_IS_A_WORD or _lemma(first) != first
    return None if is_unlikely and all(_is_ordinary(form(word)) for word in name.words) else name


def things(name: Name, case: Capitalisation) -> Name | None:
    """What ends in a word such as "Agreement" or "Street" is neither a person nor an organisation."""
    is_thing = name.kind in (PERSON, ORGANIZATION) and plain(name.words[-1]).rpartition("-")[2] in vocabulary.THINGS
    return None if is_thing and not has_title(name) else name


def german_nouns(name: Name, case: Capitalisation) -> Name | None:
    """A German noun has a capital too, so one word with an ending such as "-ung" is no name."""
    is_noun = case.language == "de" and len(name.words) == 1 and is_german_noun(name.words[0])
    return None if is_noun and name.kind in (PERSON, ORGANIZATION) else name


OF_SPANS: list[Callable[[str, Sequence[Span], Capitalisation], Iterable[Span]]] = [
    clauses,
    seats,
    companies.legal_forms,
]
OF_NAMES: list[Callable[[Name, Capitalisation], Name | None]] = [edges, institutions, acronyms, titles]
OF_NAMES += [common_words, dictionary, things, german_nouns]
