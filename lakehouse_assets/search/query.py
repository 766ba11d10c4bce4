"""A user's text as a full-text query, and the passage of a hit that answers it."""

import re
from collections import deque
from collections.abc import Iterable

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.search import words

_PIECES = re.compile(r'"[^"]*"|[^\s",;，、。]+')
_MOST_WORDS = 200
_SPAN, _MARGIN = 120, 50


class Query:
    """Every word must occur. Words in quotes, or joined as in an email address, must occur side by side."""

    def __init__(self, text: str) -> None:
        pieces = (words.find(piece) for piece in _PIECES.findall(words.composed(text)))
        self._phrases = [phrase for found in pieces if (phrase := [words.spellings(word[0]) for word in found])]
        if sum(map(len, self._phrases)) > _MOST_WORDS:
            raise InvalidInput(f"The query has more than {_MOST_WORDS} words: shorten it.")
        self._terms = {term: word[0] for phrase in self._phrases for word in phrase for term in word}

    def __bool__(self) -> bool:
        return bool(self._phrases)

    @property
    def expression(self) -> str:
        """For FTS5. A term holds no ASCII punctuation, and is quoted besides, so none is taken as syntax."""
        choices = (
            phrase[0] if len(phrase) == 1 else [" ".join(word[0] for word in phrase)] for phrase in self._phrases
        )
        return " AND ".join("(" + " OR ".join(f'"{term}"' for term in terms) + ")" for terms in choices)

    def snippet(self, values: Iterable[str]) -> str | None:
        """The first short passage with the most words of the query."""
        wanted, most, best = len(set(self._terms.values())), 0, None
        for value in map(words.composed, values):
            near: deque[tuple[int, str]] = deque()
            for word in words.find(value):
                term = next((self._terms[each] for each in words.spellings(word[0]) if each in self._terms), None)
                if term is None:
                    continue
                while near and near[0][0] < word.end() - _SPAN:
                    near.popleft()
                near.append((word.start(), term))
                if (count := len({term for _, term in near})) > most:
                    most, best = count, _passage(value, near[0][0], word.end())
                    if most == wanted:
                        return best
        return best


def _passage(text: str, start: int, end: int) -> str:
    before, after = text[max(start - _MARGIN, 0) : start], text[end : end + _MARGIN]
    if start > _MARGIN:
        before = "…" + re.sub(r"^\S{0,20}\s+", "", before)
    if end + _MARGIN < len(text):
        after = re.sub(r"\s+\S{0,20}$", "", after) + "…"
    return " ".join((before + text[start:end] + after).split())
