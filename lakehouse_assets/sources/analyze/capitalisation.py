"""What a text's own spelling says about its words: one that it writes in lower case is no name."""

import re
from functools import cache, cached_property

from babel import Locale, UnknownLocaleError

_WORD = re.compile(r"(?<![\w@./-])[^\W\d_]+(?![\w@]|\.\w)")
_MID_SENTENCE = re.compile(r"(?<=[\w,;] )[^\W\d_a-z]\w+")


@cache
def calendar(language: str) -> frozenset[str]:
    """The names of months and weekdays."""
    try:
        locale = Locale.parse(language)
    except (UnknownLocaleError, ValueError):
        return calendar("en")
    tables = (table["format"][width] for table in (locale.months, locale.days) for width in ("wide", "abbreviated"))
    return frozenset(name.lower().rstrip(".") for table in tables for name in table.values())


class Capitalisation:
    def __init__(self, text: str, language: str, stop_words: frozenset[str]) -> None:
        self.text, self.language, self.stop_words = text, language, stop_words
        self.words = set(_WORD.findall(text))
        self.lower = {word for word in self.words if word.islower()}
        self.common = self.lower.union(stop_words)

    @cached_property
    def mid_sentence(self) -> set[str]:
        """Words that have a capital where no sentence starts."""
        return set(_MID_SENTENCE.findall(self.text))
