"""What a text's own spelling says about its words: one that it writes in lower case is no name."""

import re
from functools import cache

from babel import Locale, UnknownLocaleError

from lakehouse_assets.sources.analyze.lean_spacy import spacy

_WORD = re.compile(r"(?<![\w@./-])[^\W\d_]+(?![\w@]|\.\w)")


@cache
def calendar(language: str) -> frozenset[str]:
    """The names of months and weekdays."""
    try:
        locale = Locale.parse(language)
    except (UnknownLocaleError, ValueError):
        return calendar("en")
    tables = (table["format"][width] for table in (locale.months, locale.days) for width in ("wide", "abbreviated"))
    return frozenset(name.lower().rstrip(".") for table in tables for name in table.values())


@cache
def _stop_words(language: str) -> frozenset[str]:
    """For a two-letter code. English is always in, as mail headers and boilerplate are."""
    try:
        own = spacy.util.get_lang_class(language).Defaults.stop_words
    except ImportError:
        own = set()
    return frozenset(own) | (frozenset() if language == "en" else _stop_words("en"))


class Capitalisation:
    def __init__(self, text: str, language: str) -> None:
        self.text, self.language, self.stop_words = text, language, _stop_words(language)
        self.lower = {word for word in set(_WORD.findall(text)) if word.islower()}
        self.common = self.lower | self.stop_words
