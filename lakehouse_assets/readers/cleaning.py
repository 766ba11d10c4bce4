"""Cleaning values, once for each distinct one."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any

import polars as pl
from followthemoney import registry

from lakehouse_assets import clock
from lakehouse_assets.readers import dates, numbers
from lakehouse_assets.statements.text import patched

EXPECTED = {
    "date": "a valid, unambiguous date such as 2001-04-03",
    "country": "a known country",
    "language": "a known language",
    "topic": "a known topic",
    "gender": "a known gender",
}
"""The types that an import cleans."""
_kind, _value = pl.col("prop_type").cast(pl.String), pl.col("value").str.strip_chars()
FAULT = (
    pl.when((_kind == "date") & _value.str.contains(r"^[0-9]{5}([.,][0-9]+)?$"))
    .then(pl.lit("looks like a spreadsheet's serial number for a date, which a mapping reads with `format: excel`"))
    .when((_kind == "date") & _value.str.contains(r"^[0-9]{1,2}[-./ ]\w+[-./ ][0-9]{2}$"))
    .then(pl.lit('is not a valid date without its century, which a mapping adds with a `format` such as "%d.%m.%y"'))
    .when(_value.str.contains(numbers.ROUNDED))
    .then(pl.lit("is a number that a spreadsheet has rounded, and lacks its last digits"))
    .otherwise("is not " + _kind.replace_strict(EXPECTED, default="valid"))
)
"""Why a `value` of a `prop_type` could not be cleaned."""
NO_SUCH_TARGET = pl.format("is moved by a lookup to {}, which its schema does not have", "moved_to")
_LETTER = r"!#-&(-~À-ɏА-я"
_PLAIN = rf"""^[{_LETTER}]( ?[{_LETTER}"'])*$"""


def per_distinct(values: pl.Series, convert: Callable[[Any], Any], dtype: Any = pl.String) -> pl.Series:
    distinct = values.drop_nulls().unique()
    converted = pl.Series([convert(value) for value in distinct.to_list()], dtype=dtype)
    return values.replace_strict(distinct, converted, default=None, return_dtype=dtype)


def only_where(is_due: pl.Series, values: pl.Series, clean: Callable[[str], str | None]) -> pl.Series:
    """Clean some of the values, and leave the others as they are."""
    places = is_due.arg_true()
    return patched(values, places, per_distinct(values.gather(places), clean)) if len(places) else values


def unless_plain(values: pl.Series, clean: Callable[[str], str | None]) -> pl.Series:
    """Apply a cleaner of spaces, quotes and Unicode, sparing it the values that have none to clean."""
    return only_where(~values.str.contains(_PLAIN), values, clean)


def timestamp(text: str) -> datetime | None:
    try:
        return clock.utc(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        cleaned = dates.clean(text)
        return None if cleaned is None else datetime.fromisoformat(cleaned + "-01-01"[max(len(cleaned) - 4, 0) :])


@lru_cache(maxsize=100_000)
def clean(type_name: str, value: str) -> str | None:
    return dates.clean(value) if type_name == "date" else registry.get(type_name).clean(value)


def clean_imported(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `cleaned`, which is null where a value is not valid for its type."""
    cleaned = rows["value"]
    places, values = [], []
    for type_name in EXPECTED:
        where = (rows["prop_type"] == type_name).arg_true()
        given = cleaned.gather(where)
        if type_name == "date":
            is_open = ~dates.is_plain(given)
            where, given = where.filter(is_open), given.filter(is_open)
        distinct = given.unique().to_list()
        changes = {value: found for value in distinct if (found := clean(type_name, value)) != value}
        if changes:
            places.append(where)
            values.append(given.replace(changes))
    return rows.with_columns(cleaned=patched(cleaned, pl.concat(places), pl.concat(values)) if places else cleaned)


def keep_original(rows: pl.DataFrame) -> pl.DataFrame:
    """Make `cleaned` the value, and keep what it was in `original_value` if that differs."""
    if "original_value" not in rows and rows["cleaned"].equals(rows["value"]):
        return rows.drop("cleaned")
    original = pl.coalesce("original_value", "value") if "original_value" in rows else pl.col("value")
    return rows.with_columns(
        original_value=pl.when(original != pl.col("cleaned")).then(original), value="cleaned"
    ).drop("cleaned")
