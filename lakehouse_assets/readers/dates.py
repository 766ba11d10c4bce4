"""Dates as people write them. followthemoney would shorten 2019/07/08 to 2019; this never does."""

import re
from datetime import datetime, timedelta
from functools import cache
from typing import Literal

import polars as pl

from lakehouse_assets import clock

DateOrder = Literal["day first", "month first"]

_TIME = (
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:[.,]\d+)?)?)?"
    r"\s*(?P<half>[AP]M)?\s*(?:Z|UTC|GMT|(?P<sign>[+-])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?)?"
)
_YEAR, _NAME, _DAY = r"(?P<year>[12]\d{3})", r"(?P<name>[^\W\d]{3,})\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_WEEKDAY = r"(?:[^\W\d]{2,}\.?,\s*)?"
_EITHER = rf"(?P<one>\d\d?)\s?[-./ ]\s?(?P<two>\d\d?)\s?[-./ ]\s?{_YEAR}\.?{_TIME}"
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}(?:[-./]\s?(?P<month>\d\d?)(?:[-./]\s?{_DAY}\.?{_TIME})?)?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        _EITHER,
        rf"(?P<month>\d\d?)[-./]{_YEAR}",
        rf"{_WEEKDAY}(?:{_DAY}[-./ ]*(?:de |of )?)?{_NAME}[-,/ ]*(?:de )?{_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_NAME}[- ]+{_DAY}[-, ]+{_YEAR}{_TIME}",
    )
]
_EITHER_WAY = _SPELLINGS[2]
SERIAL_FORMATS = {"excel": datetime(1899, 12, 30), "excel1904": datetime(1904, 1, 1)}
_YEARS_AHEAD = dict.fromkeys(["endDate", "periodEnd", "maturityDate"], 30) | dict.fromkeys(
    ["date", "startDate", "periodStart", "closeDate", "electionDate", "clarificationDeadline", "submissionDeadline"], 5
)
_FIELDS = ("year", "month", "day", "hour", "minute", "second")


@cache
def _months() -> dict[str, int]:
    from babel.dates import get_month_names

    return {
        name.lower().rstrip("."): number
        for locale in ("ru", "pt", "nl", "it", "es", "fr", "de", "en_GB", "en")
        for width in ("abbreviated", "wide")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, locale).items()
    }


def is_plain(values: pl.Series) -> pl.Series:
    """True for real days written as YYYY-MM-DD, which need no cleaning."""
    return (
        values.str.contains(r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}$")
        & values.str.to_date("%Y-%m-%d", strict=False, cache=False).is_not_null()
    )


def order_shown(text: str) -> DateOrder | Literal["either"] | None:
    """What a date such as 28.10.1988 proves about its column. None if the order doesn't matter."""
    match = _EITHER_WAY.fullmatch(text.strip())
    if match is None or int(match["one"]) == int(match["two"]):
        return None
    readings: list[DateOrder] = [order for order in ("day first", "month first") if clean(text, order)]
    return "either" if len(readings) == 2 else next(iter(readings), None)


def clean(text: str, order: DateOrder | None = None) -> str | None:
    """The date in followthemoney's form, or None if it is invalid or could mean two days."""
    match = next(filter(None, (spelling.fullmatch(text.strip()) for spelling in _SPELLINGS)), None)
    if match is None:
        return None
    found = {key: value for key, value in match.groupdict().items() if value}
    parts = {key: int(found[key]) for key in _FIELDS if key in found}
    if "name" in found:
        parts["month"] = _months().get(found["name"].lower(), 13)
    if "one" in found:
        one, two = int(found["one"]), int(found["two"])
        if order is None and one != two and max(one, two) <= 12:
            return None
        is_day_first = order == "day first" if order else one > 12
        parts["day"], parts["month"] = (one, two) if is_day_first else (two, one)
    if "half" in found:
        parts["hour"] = parts["hour"] % 12 + (12 if found["half"].upper() == "PM" else 0)
    # Registers write 1974-00-00 for a year alone.
    for key, finer in (("day", "hour"), ("month", "day")):
        if parts.get(key) == 0 and finer not in parts:
            del parts[key]
    try:
        moment = datetime(*(parts.get(key, int(key in _FIELDS[:3])) for key in _FIELDS))  # type: ignore[arg-type]
    except ValueError:
        return None
    if "sign" in found:
        offset = timedelta(hours=int(found["zone_hours"]), minutes=int(found.get("zone_minutes", 0)))
        moment += -offset if found["sign"] == "+" else offset
    return moment.isoformat()[: 1 + 3 * len(parts)] if 1000 <= moment.year < 3000 else None


def from_serial(text: str, format_: str) -> str | None:
    """A spreadsheet's count of days. Excel counts a 29 February 1900, which never was."""
    if not re.fullmatch(r"[0-9]{1,6}([.,][0-9]+)?", text.strip()):
        return None
    days, start = float(text.replace(",", ".")), SERIAL_FORMATS[format_]
    if start.year < 1900 and days < 61:
        if not 1 <= days < 60:
            return None
        days += 1
    return clean((start + timedelta(seconds=round(days * 86_400))).isoformat().removesuffix("T00:00:00"))


def in_century(text: str, prop: str) -> str | None:
    """For a date whose year had two digits: the latest such day that is past or, for a deadline, not far ahead."""
    today = clock.now().date()
    limit = f"{today.year + _YEARS_AHEAD.get(prop, 0)}{today:-%m-%d}"
    readings = (f"{century}{text[2:]}" for century in range(today.year // 100 + 1, 17, -1))
    return clean(next(reading for reading in readings if reading[:10] <= limit))
