"""Cutting a text into paragraphs, cells and sentences. Each is given as its start and end in the text."""

import re
import threading
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import icu
from rigour.langs import iso_639_alpha2

Stretch = tuple[int, int]
LONGEST = 600
"""In characters. A longer sentence is a list or has lost its punctuation, and is cut between clauses."""
_WRAPPED_LINE = 40
_LINE = re.compile(r"[> ]*([^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*)(?:\r\n|.|\Z)", re.DOTALL)
_OPENING = re.compile(r"[> ]*([^\W\d_]+)[,.]?(?:[ \r\n]|$)")
_CELL_END = re.compile(r"[\t|]|[,;](?=\S)(?:(?<!\d.)|(?!\d))(?![”’»])")
# With a mail's quotation marks, which would stand in the middle of a wrapped sentence.
_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029][> ]*")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_INITIAL = r"(?:^|[\s(.])[^\W\d_]\.\s*$"
_AFTER_INITIAL = re.compile(_INITIAL)
# These languages write an ordinal with a full stop: "am 3. Mai".
_AFTER_ORDINAL = re.compile(rf"{_INITIAL}|(?:\b[a-zß-ÿ]+|^[A-Z][a-z]{{1,2}}) \d{{1,2}}\.\s*$")
_WITH_ORDINALS = {"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "no", "pl", "sk", "sl", "sr", "tr"}
_CUTS = [re.compile(pattern) for pattern in (r"[.!?] ", r"[;:] |[；：]", r", |[，、]", r"\s")]
_in_use = threading.Lock()


def _goes_on(text: str, line: re.Match[str]) -> bool:
    """A long line was wrapped. So was a short one, as in a narrow column, if a word in lower case follows."""
    if line.end(1) - line.start(1) >= _WRAPPED_LINE:
        return True
    following = _OPENING.match(text, line.end())
    return bool(following and following[1].islower()) and line[1].rstrip()[-1:] not in ("", ".", ":", "!", "?")


def blocks(text: str) -> Iterator[Stretch]:
    """Paragraphs and cells."""
    start = None
    for line in _LINE.finditer(text):
        first, end = line.span(1)
        start = first if start is None else start
        cells = list(_CELL_END.finditer(text, first, end))
        if cells or not _goes_on(text, line):
            for cell in cells:
                yield start, cell.start()
                start = cell.end()
            yield start, end
            start = None


def flowed(text: str) -> str:
    """On one line, as a model is to read it."""
    return " ".join(_LINE_BREAK.sub(" ", text).split())


def middle(text: str) -> int:
    """Where to cut in two: after the strongest punctuation that is not near an end."""
    size = len(text)
    cuts = (pattern.search(text, start, size * 3 // 4) for pattern in _CUTS for start in (size * 2 // 5, size // 4))
    return next((cut.end() for cut in cuts if cut), size // 2)


def fitted(text: str, start: int, end: int, fits: Callable[[str], bool]) -> Iterator[Stretch]:
    """This stretch without the space around it, halved until each part fits."""
    own = text[start:end]
    start, own = end - len(own.lstrip()), own.strip()
    if len(own) > 1 and not fits(own):
        cut = start + middle(own)
        yield from (*fitted(text, start, cut, fits), *fitted(text, cut, start + len(own), fits))
    elif own:
        yield start, start + len(own)


@cache
def _breaks(language: str) -> Any:
    """`ss` has ICU pass over the abbreviations of the language."""
    return icu.BreakIterator.createSentenceInstance(icu.Locale.createCanonical(f"{language}@ss=standard"))


def sentences(text: str, language: str | None = None) -> Iterator[Stretch]:
    language = language and (iso_639_alpha2(language) or language)
    breaks, goes_on = _breaks(language or "en"), _AFTER_ORDINAL if language in _WITH_ORDINALS else _AFTER_INITIAL
    for first, last in blocks(text):
        # Of the same length, also for ICU, which counts some characters twice.
        line = _ASTRAL.sub("_", _LINE_BREAK.sub(lambda found: " " * len(found[0]), text[first:last]))
        with _in_use:
            breaks.setText(line)
            start, ends = 0, list(breaks)
        for end in ends:
            if end == len(line) or not goes_on.search(line[max(start, end - 30) : end]):
                for own, stop in fitted(line, start, end, lambda part: len(part) <= LONGEST):
                    yield first + own, first + stop
                start = end
