"""Whether a stretch that the model marked has the shape of a name, where that name ends, and whose it is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lakehouse_assets.sources.analyze import countries, vocabulary
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation, calendar
from lakehouse_assets.sources.analyze.recognizer import ORGANIZATION, OTHER, PERSON, PLACE, Span
from lakehouse_assets.sources.analyze.words import form, is_initial, is_lower, is_noun, plain, written

_MOST_WORDS = {PERSON: 6, ORGANIZATION: 10}
_CLAUSE = re.compile(r"(?:(?! [-—/] |(?<=[a-z]{4})\. | from | in the )[^:;!?()\[\]<>=*])+")
_POSSESSIVE = re.compile(r" ?['’]s$")
_NOT_IN_PERSON = re.compile(r"[\d@&/_#$%+\\]")
_GERMAN_ADJECTIVE = re.compile(r"[a-zäöüß-]{4,}e[mnrs]?")
_THINGS = vocabulary.THINGS | vocabulary.THINGS_OR_SURNAMES


class Marked(NamedTuple):
    name: str
    kind: str
    is_sure: bool = False
    """A legal form or a title says so, whatever the model thinks."""


def _follows_determiner(before: list[str], case: Capitalisation) -> bool:
    if case.language == "de" and before and _GERMAN_ADJECTIVE.fullmatch(before[-1]):
        before = before if before[-1] in vocabulary.DETERMINERS["de"] else before[:-1]
    is_relative_pronoun = case.language == "de" and len(before) > 1 and before[-2].endswith(",")
    determiners = vocabulary.DETERMINERS.get(case.language, ())
    return bool(before) and before[-1].lower() in determiners and not is_relative_pronoun


def _starts_no_person(words: list[str], before: list[str], case: Capitalisation) -> bool:
    first = words[0]
    if is_initial(first):
        # The end of an abbreviation such as "z. B.".
        return bool(before) and is_initial(before[-1]) and before[-1].islower() and before[-1].endswith(".")
    is_word = plain(first) in case.stop_words and plain(first) not in vocabulary.PARTICLES
    has_own_article = case.language == "de" and _follows_determiner(before, case) and not is_lower(words[1])
    return is_word or has_own_article or is_noun(first, case) or countries.is_nationality(first)


def _ends_no_person(words: list[str], case: Capitalisation) -> bool:
    last = plain(words[-1])
    if len(words) == 2 or is_initial(words[-1]):
        return is_lower(words[-1]) or (words[-1] == "I" and case.language == "en")
    return is_lower(words[-1]) or last in case.stop_words or last in vocabulary.TITLES


def _person(words: list[str], before: list[str], case: Capitalisation) -> Marked | None:
    # What precedes a title is part of it: "Finance Minister".
    start = max((place + 1 for place, word in enumerate(words[:-1]) if plain(word) in vocabulary.TITLES), default=0)
    before, words = before + words[:start], words[start:]
    while len(words) > 2 and _starts_no_person(words, before, case):
        before, words = [*before, words[0]], words[1:]
    while len(words) > 1 and _ends_no_person(words, case):
        words = words[:-1]
    name = _POSSESSIVE.sub("", written(words))
    bare = [plain(word) for word in name.split()]
    has_small_word = any(word.isalpha() and word.islower() and word not in vocabulary.PARTICLES for word in words)
    if _NOT_IN_PERSON.search(name) or has_small_word or len(name) < 2 or all(map(is_initial, words)):
        return None
    if all(word in vocabulary.TITLES for word in bare):
        return None
    if before and plain(before[-1]) in vocabulary.TITLES and before[-1][-1] not in ",:;)":
        return Marked(name, PERSON, True)
    if all(word in case.common or word in calendar(case.language) for word in bare):
        return None
    if bare[-1] in (_THINGS if len(words) > 2 else vocabulary.THINGS) or _follows_determiner(before, case):
        return Marked(name, OTHER)
    if len(words) == 1 and before and before[-1].lower() in vocabulary.LOCATIVES:
        return Marked(name, PLACE)
    is_word = len(words) == 1 and (is_noun(name, case) or countries.is_nationality(name))
    return None if is_word else Marked(name, PERSON)


def _german_core(words: list[str], case: Capitalisation) -> list[str]:
    """The model takes in the nouns around a name, since they have capitals too."""
    clubs = [place for place, word in enumerate(words[:-1]) if word in vocabulary.CLUB_FORMS]
    if clubs and not words[0][0].isdigit():
        words = words[clubs[0] :]
    while len(words) > 2 and not is_lower(words[1]) and plain(words[0]) not in vocabulary.LEADING_INSTITUTIONS:
        if plain(words[0]) not in vocabulary.DESCRIPTORS | vocabulary.TITLES and not is_noun(words[0], case):
            break
        words = words[1:]
    articles = (place for place, word in enumerate(words) if word in ("das", "die", "den", "dem", "ein", "eine"))
    article = next(articles, 0)
    return words[:article] if article and words[article - 1] not in vocabulary.LINKS else words


def _organization(words: list[str], case: Capitalisation) -> Marked | None:
    words = _german_core(words, case) if case.language == "de" else words
    name, last = written(words), plain(words[-1])
    if "@" in name or len(name) < 2 or sum(map(str.isdigit, name)) * 2 > len(name):
        return None
    if last.rpartition("-")[2] in vocabulary.THINGS:
        return Marked(name, OTHER)
    if len(words) > 1:
        # "West Germany" in a sports result.
        return Marked(name, PLACE if countries.of_place(name, case.language) else ORGANIZATION)
    is_acronym = name.isupper() and len(name) < 5 and last not in case.stop_words
    is_generic = last in vocabulary.TITLES or last in vocabulary.HEADS
    is_word = last in case.common or last in calendar(case.language) or is_noun(name, case)
    is_no_name = is_generic or form(name) in vocabulary.LEGAL_FORMS or (is_word and not is_acronym)
    return None if is_no_name else Marked(name, ORGANIZATION)


def _is_announced(words: list[str], before: list[str], kind: str) -> bool:
    """Whether its own words, or the one before it, make this an organisation."""
    if kind != PLACE and before and before[-1].lower() in vocabulary.DESCRIPTORS:
        return True
    is_club = any(form(word) in vocabulary.CLUB_FORMS for word in (words[0], words[-1]))
    has_head = plain(words[0]) in vocabulary.LEADING_INSTITUTIONS or plain(words[-1]) in vocabulary.INSTITUTIONS
    return len(words) > 1 and (is_club or has_head)


def _is_filler(word: str, kind: str, case: Capitalisation) -> bool:
    """Whether this can't start a name. "Will" and "May" can, if the text never has them in lower case."""
    if (kind, word) == (ORGANIZATION, "The") or (kind == PERSON and word in vocabulary.PARTICLES) or word[1:] == ".":
        return False
    bare = plain(word)
    return is_lower(word) or bare in vocabulary.FORMULAS or (bare in case.stop_words and bare in case.lower)


def examine(text: str, span: Span, case: Capitalisation) -> Iterator[Marked]:
    """The names in one span: the model often runs on over a dash or a colon."""
    for clause in _CLAUSE.finditer(text, span.start, span.end):
        words, before = clause.group().split(), text[max(clause.start() - 60, 0) : clause.start()].split()
        name = _POSSESSIVE.sub("", " ".join(words))
        if countries.standard(name, case.language):
            has_title = bool(before) and plain(before[-1]) in vocabulary.TITLES and span.kind == PERSON
            yield Marked(name, PERSON if has_title else PLACE, True)
            continue
        while words and _is_filler(words[0], span.kind, case):
            before.append(words.pop(0))
        while words and (is_lower(words[-1]) or plain(words[-1]) in vocabulary.FORMULAS):
            words.pop()
        if words and before and before[-1].istitle() and before[-1].lower() in vocabulary.LEADING_INSTITUTIONS:
            words.insert(0, before.pop())
        kind = ORGANIZATION if words and _is_announced(words, before, span.kind) else span.kind
        if not 0 < len(words) <= _MOST_WORDS.get(kind, 8):
            continue
        if kind not in (PERSON, ORGANIZATION):
            yield Marked(written(words), kind)
        elif found := _person(words, before, case) if kind == PERSON else _organization(words, case):
            yield found
