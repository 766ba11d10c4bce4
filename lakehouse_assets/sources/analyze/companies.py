"""Organisations that need no model: a legal form or a word such as "University" says what they are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lakehouse_assets.sources.analyze import vocabulary
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation
from lakehouse_assets.sources.analyze.words import form, is_initial, is_lower, is_noun, plain, written

_MOST_WORDS = 6
_QUOTED = re.compile(r' [«"„“][^«»"“”]{2,80}[»"“”]')
_FORMS_AFTER_COMMA = ("Inc", "Ltd", "LLC", "LLP", "LP", "SA", "SL")
_OF = ("of", "for", "für")
_NO_PART = vocabulary.TITLES - {"general"} | vocabulary.FORMULAS


class Company(NamedTuple):
    start: int
    end: int
    name: str
    has_form: bool


def _is_closed(word: str) -> bool:
    """Whether punctuation ends a name after this word."""
    is_abbreviation = is_initial(word) or form(word) in vocabulary.LEGAL_FORMS
    return word[-1] in ',:;!?)"”' or (word[-1] == "." and not is_abbreviation)


def _is_part(word: str, case: Capitalisation) -> bool:
    is_common = plain(word) in case.stop_words and plain(word) in case.lower and not is_initial(word)
    is_article = plain(word) in vocabulary.DETERMINERS.get(case.language, ()) or plain(word) == "the"
    return not (is_lower(word) or is_common or is_article or "@" in word) and any(map(str.isalpha, word))


def _first(words: list[str], last: int, case: Capitalisation) -> int:
    first = last
    while first > 0 and last - first < _MOST_WORDS and words[first][0] not in '("“„«':
        word, following = words[first - 1], form(words[first])
        if word.endswith(",") and following in _FORMS_AFTER_COMMA:
            word = word[:-1]
        if form(word) in vocabulary.LEGAL_FORMS and following not in vocabulary.LEGAL_FORMS and words[first] != "&":
            break
        is_part = word == "&" or form(word) in vocabulary.LEGAL_FORMS or _is_part(word, case)
        if not is_part or not word or _is_closed(word) or plain(word) in _NO_PART:
            break
        first -= 1
    while first < last and _opens_only(words, first, last, case):
        first += 1
    return first


def _opens_only(words: list[str], first: int, last: int, case: Capitalisation) -> bool:
    """A word that has its capital from grammar, and not from the name."""
    word = words[first]
    if case.language == "de" and (is_noun(word, case) or plain(word) in vocabulary.DESCRIPTORS):
        return True
    opens_sentence = first == 0 or words[first - 1][-1] in ".!?"
    is_common = plain(word) in (case.common if last - first > 1 else case.stop_words)
    return word == "&" or (opens_sentence and is_common and not is_initial(word))


def _last(words: list[str], head: int, case: Capitalisation) -> int:
    """Take in "of Cyprus" after "Bank"."""
    last = head
    if head + 2 < len(words) and words[head + 1] in _OF and not _is_closed(words[head]):
        for place in range(head + 2, min(head + 2 + _MOST_WORDS, len(words))):
            if not _is_part(words[place], case) or words[place][0] == "(":
                break
            last = place
            if _is_closed(words[place]) or case.language == "de":
                break
    return last


def _ends_with_form(words: list[str], place: int) -> bool:
    """Not so in the middle of "GmbH & Co. KG", nor in "AB Volvo"."""
    own, following = form(words[place]), [word for word in words[place + 1 : place + 3] if word != "&"]
    if own not in vocabulary.LEGAL_FORMS or (following and form(following[0]) in vocabulary.LEGAL_FORMS):
        return False
    is_ambiguous = own in ("AB", "SE", "SA", "Limited", "Co") and words[place] == own
    return not (is_ambiguous and following and following[0].istitle())


def find(text: str, case: Capitalisation) -> Iterator[Company]:
    places = list(re.finditer(r"\S+", text))
    words = [place.group() for place in places]
    for place, word in enumerate(words):
        if word.islower() and word not in ("plc", "s.r.o.", "d.o.o."):
            continue
        if form(word) in vocabulary.LEADING_FORMS and (quoted := _QUOTED.match(text, places[place].end())):
            yield Company(places[place].start(), quoted.end(), form(word) + quoted.group(), True)
            continue
        has_form = _ends_with_form(words, place)
        if not has_form and plain(word) not in vocabulary.HEADS:
            continue
        last = place if has_form else _last(words, place, case)
        first = _first(words, place, case) if has_form or case.language == "en" else place
        own = words[first : last + 1]
        goes_on = not _is_closed(words[last]) and last + 1 < len(words) and _is_part(words[last + 1], case)
        if len(own) > 1 and not all(form(word) in vocabulary.LEGAL_FORMS for word in own) and (has_form or not goes_on):
            yield Company(places[first].start(), places[last].end(), written(own), has_form)
