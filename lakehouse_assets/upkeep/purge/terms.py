"""What a purge looks for, and finding it in text however it is spelt out."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

_SHORTEST_NUMBER = 7
_APOSTROPHE = "['\u2019\u02bc`]"
_UNSPACED = re.compile("[\u0e00-\u0eff\u2e80-\u9fff]")


def _folded(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()


def _words(folded: pl.Series) -> pl.Series:
    return folded.str.replace_all(r"%20|[^\p{L}\p{N}]+", " ").str.replace_all(" +", " ").str.strip_chars()


def _joined(texts: pl.Series) -> pl.Series:
    """O'Brien is written OBrien too, but "she'll" is not Shell."""
    return texts.str.replace_all(rf"\b(\p{{L}}){_APOSTROPHE}(\p{{L}}{{3}})", "$1$2")


def keys(texts: pl.Series) -> pl.Series:
    """Without case, accents and punctuation."""
    return _words(_folded(texts.cast(pl.String)))


def _keys(texts: Iterable[str]) -> list[str]:
    given = pl.Series(list(texts), dtype=pl.String)
    return sorted({*keys(given), *keys(_joined(given))} - {""})


def _orders(name: str) -> Iterator[str]:
    """A person's name with the surname first or last, and without the middle names."""
    first, *middle, last = words if len(words := name.split()) > 1 else ["", name]
    if len(first) > 1 and len(last) > 1:
        yield from map(" ".join, ([last, first, *middle], [*middle, last, first], [first, last], [last, first]))


@dataclass
class Terms:
    names: list[str] = field(default_factory=list)
    """The `keys` of names and mail addresses. A document that has one of them holds the erased."""
    numbers: list[str] = field(default_factory=list)
    """Of phones, passports and accounts. These may be another's too, or chance, and so are only reported."""
    ids: list[str] = field(default_factory=list)
    checksums: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    """The `keys` of weak aliases and postal addresses, which are only reported too."""

    @classmethod
    def of(
        cls, names: Iterable[str], personal: Iterable[str], numbers: Iterable[str] = (), hints: Iterable[str] = ()
    ) -> "Terms":
        people = _keys(personal)
        spellings = {*_keys(names), *people, *(order for name in people for order in _orders(name))}
        compact = {key.replace(" ", "") for key in _keys(numbers)}
        long_enough = (key for key in compact if len(key) >= _SHORTEST_NUMBER)
        return cls(sorted(spellings), sorted(long_enough), hints=[key for key in _keys(hints) if " " in key])

    def is_name(self, texts: pl.Series) -> pl.Series:
        """Which texts are just one of the names, however they are spaced."""
        return keys(texts).str.replace_all(" ", "").is_in([name.replace(" ", "") for name in self.names])

    def has_name(self, texts: pl.Series, *, loosely: bool = False) -> pl.Series:
        """Names count as whole words, or "Al" would be in every "also". `loosely` adds endings and the `hints`."""
        absent, names = pl.repeat(False, len(texts), eager=True), self.names + (self.hints if loosely else [])
        if not names:
            return absent
        folded = _folded(texts.fill_null(""))
        bare = folded.str.replace_all(_APOSTROPHE, "")
        # Few texts have a name's longest word, and taking a text apart is slow.
        places = bare.str.contains_any([max(name.split(), key=len) for name in names]).arg_true()
        needles = [
            name if _UNSPACED.search(name) else f" {name}" if loosely and " " in name else f" {name} " for name in names
        ]
        if places.is_empty():
            return absent
        likely = folded.gather(places)
        words = " " + _words(likely) + " | " + _words(_joined(likely)) + " "
        return absent.scatter(places, words.str.contains_any(needles))

    def has_number(self, texts: pl.Series) -> bool:
        # A phone number is written with or without its country's code.
        ends = (number[-9:] if number.isdecimal() else number for number in self.numbers)
        pattern = "|".join("[ ()./-]{0,2}".join(end) for end in ends)
        return bool(pattern) and bool(texts.str.contains(f"(?i){pattern}").any())

    @cached_property
    def _id_patterns(self) -> dict[str, re.Pattern[str]]:
        """The less an id stands out from ordinary text, the more must stand around it."""

        def pattern(id_: str) -> str:
            text = re.escape(id_)
            if id_.isdecimal() or len(id_) < 3:
                return rf'id\\*": ?\\*"?{text}\\*[",}}]'
            if id_.isalpha():
                return rf"""(?<![^"',;\t\n]){text}(?![^\\"',;\t\r\n])"""
            return rf"(?<![\w-]){text}(?![\w-])"

        return {id_: re.compile(pattern(id_)) for id_ in self.ids}

    def has_id(self, texts: pl.Series) -> bool:
        if not self.ids:
            return False
        likely = texts.filter(texts.str.contains_any(self.ids))
        found = likely.str.extract_many(self.ids, overlapping=True).list.unique()
        return any(self._id_patterns[id_].search(text) for text, ids in zip(likely, found, strict=True) for id_ in ids)
