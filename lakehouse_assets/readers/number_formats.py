"""What a workbook's cell shows under its number format.

A format adds zeros, text and a percent sign, which are kept. Where it only rounds, the stored digits stay.
"""

import operator
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]|[\\_*].|general|e[-+]|.', re.I | re.S)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne}
_DIGITS = ("0", "#", "?")


def plain(value: Any) -> str:
    """A cell that has no format."""
    if isinstance(value, float):
        if value.is_integer() and abs(value) <= 2**53:
            return str(int(value))
        # Excel keeps 15 digits. The rest is binary noise.
        return text if "e" not in (text := f"{value:.15g}") else f"{Decimal(text):f}"
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return {'"': token.strip('"'), "\\": token[1:], "[": "", "_": "", "*": ""}.get(token[0], token)


@dataclass
class _Section:
    """One of the parts between a format's semicolons."""

    tokens: list[str]

    def __post_init__(self) -> None:
        self.condition = next(filter(None, map(_CONDITION.fullmatch, self.tokens)), None)
        self.signs = "".join(token.lower() for token in self.tokens if token[0] not in '"\\[_*')
        self.has_digits = bool(re.search("[0#?]", self.signs))
        self.words = re.findall(r"[^\W\d_]+", self.around(""))
        is_scaled = bool(re.search(r"[0#?],+(?![0#?,])", self.signs))
        self.loses_digits = is_scaled or bool(re.search("e[-+]", self.signs))
        # The digits before and after the point. Commas only group.
        kept = [token for token in self.tokens if token != ","]
        end = max((place + 1 for place, token in enumerate(kept) if token in _DIGITS), default=0)
        point = kept.index(".") if "." in kept[:end] else end
        self.whole, self.fraction = kept[:point], kept[point + (point < end) :]

    def around(self, text: str) -> str:
        return "".join(text if token.lower() in ("@", "general") else _literal(token) for token in self.tokens)

    def show(self, number: float) -> str:
        """A number that is not negative."""
        if "general" in self.signs or "@" in self.signs:
            return self.around(plain(number))
        if not self.has_digits:
            # A dash for zero, or a hidden number, is that number still.
            return text if re.search(r"[^\W_]{2}", text := self.around("")) else plain(number)
        if found := re.search(r"[0#?]/([1-9]\d*|[0#?]+)", self.signs):
            return _fraction(number, found[1])
        if self.loses_digits:
            return plain(number)
        whole, _, fraction = plain(number * 100.0 ** self.signs.count("%")).partition(".")
        point = "." if fraction or "0" in self.fraction else ""
        before = _filled(self.whole[::-1], whole[::-1], backwards=True)
        return before + point + _filled(self.fraction, fraction, backwards=False)


def _filled(tokens: list[str], digits: str, *, backwards: bool) -> str:
    """The digits in the places that are there for them, from the point outwards. The last place takes the rest."""
    places = [number for number, token in enumerate(tokens) if token in _DIGITS]
    parts = [token.replace("#", "").replace("?", "") if token in _DIGITS else _literal(token) for token in tokens]
    for place, digit in zip(places, digits, strict=False):
        parts[place] = digit
    rest = digits[len(places) :]
    parts.insert(places[-1] + 1 if places else 0, rest[::-1] if backwards else rest)
    return "".join(parts[::-1] if backwards else parts)


def _fraction(number: float, denominator: str) -> str:
    most = int(denominator) if denominator[0] not in _DIGITS else 10 ** len(denominator) - 1
    whole, rest = divmod(near := Fraction(number).limit_denominator(most), 1)
    return f"{whole or ''} {rest}".strip() if rest and abs(near - Fraction(number)) < 1e-12 else plain(number)


@lru_cache(maxsize=1000)
def _sections(code: str) -> list[_Section]:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        parts.append([]) if token == ";" else parts[-1].append(token)
    return list(map(_Section, parts))


def _section_for(number: float, sections: list[_Section]) -> _Section:
    """Negative numbers take the first too, with a minus, since red or brackets would not survive as a sign."""
    if not any(section.condition for section in sections):
        return sections[2] if number == 0 and sections[2:] and not sections[2].has_digits else sections[0]
    fitting = (it for it in sections if not it.condition or _TESTS[it.condition[1]](number, float(it.condition[2])))
    return next(fitting, _Section(["General"]))


def _date(value: date, signs: str) -> str:
    """Someone who types a month or a year alone gets its first day stored."""
    text = plain(value)
    if "y" not in signs or re.search("[dhs]", signs):
        return text
    return re.sub("-01$" if "m" in signs else "(-01){1,2}$", "", text)


def shown(value: Any, code: str) -> str:
    sections = _sections(code)
    if isinstance(value, str):
        return sections[-1].around(value).strip() if value and "@" in sections[-1].signs else value
    if isinstance(value, date):
        return _date(value, sections[0].signs)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return plain(value)
    # Words that only a negative number has, such as "DR", are its sign.
    if value < 0 and sections[1:] and not sections[0].condition and sections[1].words != sections[0].words:
        return sections[1].show(-float(value)).strip() if sections[1].has_digits else plain(value)
    return "-" * (value < 0) + _section_for(value, sections).show(abs(float(value))).strip()


def may_matter(code: str) -> bool:
    """Whether any cell can show otherwise under this format than under none."""
    first, *_ = sections = _sections(code)
    if re.search("[dhs]", first.signs):
        return False
    is_plain = re.fullmatch(r"general|@|[#,]*0?(\.#*)?", "".join(first.tokens), re.I)
    return not is_plain or bool(sections[2:]) or any(section.words for section in sections)
