"""Questions about single words, as they stand in a text with their punctuation."""

import re
from functools import lru_cache

from lakehouse_assets.sources.analyze import vocabulary
from lakehouse_assets.sources.analyze.capitalisation import Capitalisation

_EDGES = " ,\"'“”„‘’«»-–—/&"
_INITIAL = re.compile(r"(?:[^\W\d_]\.-?)+|[^\W\d_]")
_ENDINGS = {language: re.compile(pattern) for language, pattern in vocabulary.NOUN_ENDINGS.items()}
_ABBREVIATED = ("Inc", "Co", "Corp", "Jr", "Sr")


@lru_cache(maxsize=1 << 16)
def form(word: str) -> str:
    """Without punctuation."""
    return word.strip(_EDGES + ";:()!?.").replace(".", "")


@lru_cache(maxsize=1 << 16)
def plain(word: str) -> str:
    return form(word).lower()


def is_lower(word: str) -> bool:
    return word.islower() or not any(map(str.isalnum, word))


def is_initial(word: str) -> bool:
    return _INITIAL.fullmatch(word) is not None


def is_noun(word: str, case: Capitalisation) -> bool:
    return case.language in _ENDINGS and _ENDINGS[case.language].search(word) is not None


def written(words: list[str]) -> str:
    """The name, without the punctuation of the sentence around it."""
    name = " ".join(words).strip(_EDGES + ";:!?").removeprefix("(")
    name = name.replace(")", "") if "(" not in name else name
    last = name.rpartition(" ")[2]
    if "." not in last.rstrip(".") and form(last) not in _ABBREVIATED:
        name = name.rstrip(_EDGES + ".")
    return name + "»" * (name.count("«") > name.count("»")) + '"' * (name.count('"') % 2)
