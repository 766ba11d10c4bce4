"""Amounts as people write them: 1,234.50 or 1.234,50 or 1 234,50."""

import re
from typing import Literal

import polars as pl

Decimal = Literal[".", ","]
ROUNDED = r"^[0-9][.,][0-9]+[Ee]\+[0-9]+$"
"""How a spreadsheet writes a long code that it took for a number."""


def _reading(mark: str, group: str) -> re.Pattern[str]:
    in_thousands = rf"[1-9]\d{{0,2}}(?:[{group} '’\xa0]\d{{3}})+"
    in_lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"([-+]?)({in_thousands}|{in_lakhs}|\d+)(?:[{mark}](\d+))?", re.ASCII)


_READINGS = {".": _reading(".", ","), ",": _reading(",", ".")}


def is_plain(values: pl.Series) -> pl.Series:
    """True where followthemoney reads the number rightly, and no one could mean it otherwise."""
    return values.str.contains(r"^[-+]?[0-9]+(\.([0-9]{1,2}|[0-9]{4,}))?$")


def _read(text: str, mark: Decimal) -> str | None:
    match = _READINGS[mark].fullmatch(text.strip())
    return match and match[1] + re.sub(r"\D", "", match[2]) + (f".{match[3]}" if match[3] else "")


def mark_shown(text: str) -> Decimal | Literal["either"] | None:
    """What a number proves about its column's decimal mark. None if that makes no difference."""
    point, comma = _read(text, "."), _read(text, ",")
    return None if point == comma else "either" if point and comma else "." if point else ","


def clean(text: str, mark: Decimal | None = None) -> str:
    """The number with a decimal point and no grouping. What is no number stays as it is."""
    return _read(text, mark or ".") or _read(text, ",") or _read(text, ".") or text
