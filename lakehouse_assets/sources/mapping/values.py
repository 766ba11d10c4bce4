"""The values that one property of a mapping takes from a block of rows, cleaned."""

import re
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import polars as pl
from followthemoney import EntityProxy, PropertyType, model, registry
from followthemoney.mapping.property import PropertyMapping
from prefixdate import parse_format

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.readers import cleaning, dates, numbers
from lakehouse_assets.readers.tables import Table


class Values:
    def __init__(self, mapping: PropertyMapping, table: Table, decimal: numbers.Decimal | None) -> None:
        self.mapping, self.table, self.decimal = mapping, table, decimal
        self.type = mapping.prop.type
        self._shown: set[Any] | None = None
        self._surveying = threading.Lock()
        self._date = cache(self._date)  # type: ignore[method-assign]

    def given(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Pairs of a row's number in the block and one of its values."""
        mapping, names = self.mapping, self.table.names
        parts = [*map(pl.lit, mapping.literals), *(pl.col(names[column]) for column in mapping.refs)]
        if mapping.template is not None:
            pieces = re.split(mapping.FORMAT_PATTERN, mapping.template)
            filled = [pl.col(names[piece]) if number % 2 else pl.lit(piece) for number, piece in enumerate(pieces)]
            parts = [pl.concat_str(filled, ignore_nulls=True).str.strip_chars()]
        if mapping.join is not None:
            parts = [pl.concat_str(parts, separator=mapping.join, ignore_nulls=True)]
        found = pl.concat(rows.select(row=pl.int_range(pl.len(), dtype=pl.UInt32), value=part) for part in parts)
        if mapping.split is not None:
            found = found.with_columns(pl.col("value").str.split(mapping.split)).explode("value")
        return found.filter(pl.col("value") != "")

    def cleaned(self, given: pl.DataFrame, countries: Callable[[], pl.DataFrame]) -> pl.Series:
        """Null where a value is not valid. A phone number is read by its entity's `countries`."""
        values, mapping = given["value"], self.mapping
        clean = partial(self.type.clean_text, fuzzy=mapping.fuzzy, format=mapping.format or mapping.prop.format)
        if self.type == registry.date and mapping.format:
            return cleaning.per_distinct(values, self._date)
        if self.type == registry.date:
            return cleaning.only_where(~dates.is_plain(values), values, self._date)
        if self.type == registry.number:
            return cleaning.only_where(~numbers.is_plain(values), values, self._number)
        if self.type == registry.name:
            return cleaning.unless_plain(values, clean)
        if self.type == registry.phone:
            pairs = given.join(countries(), on="row", how="left", maintain_order="left")
            keyed = pairs.select(pl.concat_str(pl.col("countries").fill_null(""), "value", separator="\0")).to_series()
            return cleaning.per_distinct(keyed, partial(_phone, clean))
        is_kept = self.type == registry.entity or type(self.type).clean_text is PropertyType.clean_text
        return values if is_kept else cleaning.per_distinct(values, clean)

    def _proved(self, shows: Callable[[str], Any]) -> set[Any]:
        """What the whole column says about how its values are written. Read only if one is ambiguous."""
        with self._surveying:
            if self._shown is None:
                shown: set[Any] = set()
                for block in self.table.blocks():
                    shown.update(map(shows, self.given(self.table.sanitised(block.rows))["value"].unique()))
                self._shown = shown - {None, "either"}
            return self._shown

    def _ambiguous(self, value: str, readings: str, remedy: str) -> InvalidInput:
        columns = ", ".join(f'"{column}"' for column in self.mapping.refs) or "of literals"
        return InvalidInput(
            f'{self.table.name}: in column {columns}, "{value}" could be {readings}, and the other values '
            f"don't settle it: give {self.mapping.prop.name} {remedy}."
        )

    def _date(self, value: str) -> str | None:
        if self.mapping.format:
            # A spreadsheet stores real dates, whatever it shows, so these arrive in ISO form.
            return parse_format(value, self.mapping.format).text or dates.clean(value)
        if dates.order_shown(value) != "either":
            return dates.clean(value)
        if len(proved := self._proved(dates.order_shown)) != 1:
            mark = re.findall(r"\d\s?([-./ ])", value)[0]
            raise self._ambiguous(value, "day first or month first", f'a `format`, such as "%d{mark}%m{mark}%Y"')
        return dates.clean(value, *proved)

    def _number(self, value: str) -> str:
        if self.decimal or numbers.mark_shown(value) != "either":
            return numbers.clean(value, self.decimal)
        proved = self._proved(numbers.mark_shown)
        if not proved and "." in value and self.table.separator != ";":
            return value
        if len(proved) != 1:
            raise self._ambiguous(value, "a fraction or thousands", 'its `decimal` mark, "." or ","')
        return numbers.clean(value, *proved)


def _phone(clean: Callable[..., str | None], keyed: str) -> str | None:
    countries, _, value = keyed.partition("\0")
    return clean(value, proxy=EntityProxy(model["Person"], {"properties": {"country": countries.split()}}))
