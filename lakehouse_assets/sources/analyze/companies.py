"""Companies that need no model, since a legal form says what they are."""

import re
from collections.abc import Iterator, Sequence

from lakehouse_assets.sources.analyze import vocabulary
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation
from lakehouse_assets.sources.analyze.spans import Span
from lakehouse_assets.sources.analyze.words import form, is_german_noun, is_initial, is_lower, plain

COMPANY = "Company"
"""The kind of an organisation that no other rule may change."""
_MOST_WORDS = 6
_QUOTED = re.compile(r' [«"„“][^«»"“”]{2,80}[»"“”]')
_FORMS_AFTER_COMMA = ("Inc", "Ltd", "LLC", "LLP", "LP", "SA", "SL")
_NO_PART = vocabulary.TITLES - {"general"} | vocabulary.FORMULAS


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
    if case.language == "de" and (is_german_noun(word) or plain(word) in vocabulary.DESCRIPTORS):
        return True
    opens_sentence = first == 0 or words[first - 1][-1] in ".!?"
    is_common = plain(word) in (case.common if last - first > 1 else case.stop_words)
    return word == "&" or (opens_sentence and is_common and not is_initial(word))


def _ends_with_form(words: list[str], place: int) -> bool:
    """Not so in the middle of "GmbH & Co. KG", nor in "AB Volvo"."""
    own, following = form(words[place]), [word for word in words[place + 1 : place + 3] if word != "&"]
    if own not in vocabulary.LEGAL_FORMS or (following and form(following[0]) in vocabulary.LEGAL_FORMS):
        return False
    is_ambiguous = own in ("AB", "SE", "SA", "Limited", "Co") and words[place] == own
    return not (is_ambiguous and following and following[0].istitle())


def _find(text: str, case: Capitalisation) -> Iterator[Span]:
    if vocabulary.ANY_FORMS.isdisjoint(map(form, words := text.split())):
        return
    places = list(re.finditer(r"\S+", text))
    for place, word in enumerate(words):
        if form(word) in vocabulary.LEADING_FORMS and (quoted := _QUOTED.match(text, places[place].end())):
            yield Span(places[place].start(), quoted.end(), COMPANY)
        elif _ends_with_form(words, place):
            first = _first(words, place, case)
            if not all(form(word) in vocabulary.LEGAL_FORMS for word in words[first : place + 1]):
                yield Span(places[first].start(), places[place].end(), COMPANY)


def legal_forms(text: str, spans: Sequence[Span], case: Capitalisation) -> Iterator[Span]:
    """A legal form ends a company's name, or stands before it in quotes."""
    found = list(_find(text, case))
    for company in found:
        if not any(other.start <= company.start and company.end <= other.end and other != company for other in found):
            # The model knows better where a name with small words in it starts: "Bank of Cyprus Ltd".
            starts = [span.start for span in spans if span.start < company.start < span.end]
            is_linked = starts and text[: company.start].split()[-1] in vocabulary.LINKS
            yield company._replace(start=starts[0]) if is_linked else company
    yield from (span for span in spans if not any(span.start < it.end and it.start < span.end for it in found))
