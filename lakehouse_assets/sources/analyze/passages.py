"""Cutting a text down to the stretches that can hold a name. The model is the cost, and it needs no more."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lakehouse_assets.sources.texts.sentences import blocks, flowed

# The small models look four tokens to each side.
_CONTEXT = 3
_WORDS, _OVERLAP = 200, 15
# Scripts without spaces, and encoded blobs, would else be one endless word.
_WORD = re.compile(r"\S{1,60}")
_LETTERS = re.compile(r"[^\W\d_]+")
_SENTENCE_END = (".", "!", "?", '."', ".”")


class Passage(NamedTuple):
    text: str
    start: int
    end: int
    """A name counts here if it starts between these two. The rest belongs to a neighbour."""


def _blocks(text: str) -> Iterator[str]:
    own = (flowed(text[start:end]) for start, end in blocks(text))
    # A cell of three letters is a code.
    return (block for block in own if len(block) > 3 or not block.isascii())


def _may_be_name(words: list[str], place: int, common: Collection[str]) -> bool:
    letters = _LETTERS.search(words[place])
    if letters is None or len(words[place]) > 40 or "@" in words[place] or "://" in words[place]:
        return False
    word = letters.group().lower()
    opens_sentence = place == 0 or words[place - 1].endswith(_SENTENCE_END)
    return not (word in common and (opens_sentence or len(word) == 1))


def _stretches(words: list[str], common: Collection[str]) -> Iterator[list[str]]:
    start = end = 0
    for place, word in enumerate(words):
        if word.islower() or not _may_be_name(words, place, common):
            continue
        if place - _CONTEXT > end:
            yield words[start:end]
            start = place - _CONTEXT
        end = place + _CONTEXT + 1
    yield words[start:end]


def paragraphs(text: str) -> Iterator[Passage]:
    """For a model that looks at whole sentences, and has windows of its own."""
    return (Passage(block, 0, len(block)) for block in _blocks(text) if any(map(str.isalpha, block)))


def passages(text: str, common: Collection[str]) -> Iterator[Passage]:
    """`common` holds the words that are capitalised only because a sentence starts with them."""
    for block in _blocks(text):
        for words in _stretches(_WORD.findall(block), common):
            for first in range(0, len(words), _WORDS):
                before = "".join(f"{word} " for word in words[max(first - _OVERLAP, 0) : first])
                own = before + " ".join(words[first : first + _WORDS])
                after = words[first + _WORDS : first + _WORDS + _OVERLAP]
                yield Passage(" ".join([own, *after]), len(before), len(own))
