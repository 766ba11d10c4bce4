"""Questions about single words, as they stand in a text with their punctuation."""

import re
from functools import lru_cache

_EDGES = " ,\"'“”„‘’«»-–—/&"
_INITIAL = re.compile(r"(?:[^\W\d_]\.-?)+|[^\W\d_]")
_GERMAN_NOUN = re.compile(
    r"[A-ZÄÖÜ][a-zäöüß]{2,}(?:ung|ungen|heit|keit|schaft|schaften|tät|tion|tionen|ismus|ist|isten|istin|nis|tum|enten"
    r"|eur|spieler|meister|sieger|führer|leiter|minister|könig)"
)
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


def is_german_noun(word: str) -> bool:
    return _GERMAN_NOUN.fullmatch(word.rpartition("-")[2]) is not None


def written(words: list[str]) -> str:
    """The name, without the punctuation of the sentence around it."""
    name = " ".join(words).strip(_EDGES + ";:!?").removeprefix("(")
    name = name.replace(")", "") if "(" not in name else name
    last = name.rpartition(" ")[2]
    if "." not in last.rstrip(".") and form(last) not in _ABBREVIATED:
        name = name.rstrip(_EDGES + ".")
    return name + "»" * (name.count("«") > name.count("»")) + '"' * (name.count('"') % 2)
