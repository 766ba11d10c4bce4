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
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.readers.tables import APART, Table

_STAYS = pl.col("moved_to").is_null() & pl.col("refusal").is_null()


class Values:
    def __init__(
        self,
        mapping: PropertyMapping,
        table: Table,
        decimal: numbers.Decimal | None,
        lookups: Lookups,
        steady_ids: bool,
    ) -> None:
        self.mapping, self.table, self.decimal, self.lookups = mapping, table, decimal, lookups
        self.type, self._steady_ids = mapping.prop.type, steady_ids
        self._shown: set[Any] | None = None
        self._surveying = threading.Lock()
        self._date = cache(self._date)  # type: ignore[method-assign]
        # These are digits that a spreadsheet or a data frame may have taken for a number.
        self._is_code = self.type in (registry.identifier, registry.phone) or mapping.prop.name == "postalCode"

    def is_unpaired(self) -> pl.Expr | None:
        """Where it would have to join cells of which one has several values, without knowing which go together."""
        mapping = self.mapping
        is_joined = mapping.template is not None or mapping.join is not None
        if not (self.table.has_lists and is_joined and len(set(mapping.refs)) > 1):
            return None
        return pl.any_horizontal(self.table.cells(it).str.contains(APART).fill_null(False) for it in mapping.refs)

    def given(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Pairs of a row's number in the block and one of its values."""
        mapping, cells = self.mapping, self.table.cells
        as_number = self.type == registry.number and mapping.join is None
        parts = [*map(pl.lit, mapping.literals), *(cells(column, as_number=as_number) for column in mapping.refs)]
        if mapping.template is not None:
            pieces = re.split(mapping.FORMAT_PATTERN, mapping.template)

            def filled(cell: Callable[[str], pl.Expr]) -> pl.Expr:
                texts = [cell(piece) if number % 2 else pl.lit(piece) for number, piece in enumerate(pieces)]
                return pl.concat_str(texts, ignore_nulls=True).str.strip_chars()

            parts = [filled(cells)]
            if self.table.has_lists and len(set(mapping.refs)) == 1:
                each = cells(mapping.refs[0]).str.split(APART).list.eval(filled(lambda _: pl.element()))
                parts = [pl.coalesce(each.list.join(APART), *parts)]
        if mapping.join is not None:
            parts = [pl.concat_str(parts, separator=mapping.join, ignore_nulls=True)]
            parts = [parts[0].str.replace_all(APART, mapping.join, literal=True)] if self.table.has_lists else parts
        if (is_unpaired := self.is_unpaired()) is not None:
            parts = [pl.when(~is_unpaired).then(parts[0])]
        found = pl.concat(rows.select(row=pl.int_range(pl.len(), dtype=pl.UInt32), value=part) for part in parts)
        for mark in filter(None, [self.table.has_lists and APART, mapping.split]):
            found = found.with_columns(pl.col("value").str.split(mark)).explode("value")
        return found.filter(pl.col("value") != "")

    def taken(self, given: pl.DataFrame, countries: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        """With each value `cleaned` and, if a lookup had its say, where it is `moved_to` or its `refusal`."""
        if (found := self.lookups.apply(self.type.name, given)) is None:
            return given.with_columns(cleaned=self._cleaned(given, countries))
        stays = found.filter(_STAYS)
        cleaned = self._cleaned(stays.with_columns(value="looked_up"), countries)
        return pl.concat([stays.with_columns(cleaned=cleaned), found.filter(~_STAYS)], how="diagonal")

    def _cleaned(self, given: pl.DataFrame, countries: Callable[[], pl.DataFrame]) -> pl.Series:
        """Null where a value is not valid. A phone number is read by its entity's `countries`."""
        values, mapping = given["value"], self.mapping
        clean = partial(self.type.clean_text, fuzzy=mapping.fuzzy, format=mapping.format or mapping.prop.format)
        if self._is_code:
            values = values.set(values.str.contains(numbers.ROUNDED), None)
        if self._is_code or (self.type == registry.entity and self._steady_ids):
            values = self.table.without_point_zero(values, mapping.refs)
        if self.type == registry.date and mapping.format:
            return cleaning.per_distinct(values, self._date)
        if self.type == registry.date:
            return cleaning.only_where(~dates.is_plain(values), values, self._date)
        if self.type == registry.number:
            return cleaning.only_where(~numbers.is_plain(values), values, self._number)
        if self.type == registry.name:
            return cleaning.unless_plain(values, clean)
        if self.type == registry.phone:
            pairs = given.with_columns(value=values).join(countries(), on="row", how="left", maintain_order="left")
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
                    given = self.given(self.table.sanitised(block.rows))
                    found = self.lookups.apply(self.type.name, given)
                    shown.update(
                        map(shows, (given["value"] if found is None else found.filter(_STAYS)["looked_up"]).unique())
                    )
                self._shown = shown - {None, "either"}
            return self._shown

    def _ambiguous(self, value: str, readings: str, remedy: str) -> InvalidInput:
        columns = ", ".join(f'"{column}"' for column in self.mapping.refs) or "of literals"
        return InvalidInput(
            f'{self.table.name}: in column {columns}, "{value}" could be {readings}, and the other values '
            f"don't settle it: give {self.mapping.prop.name} {remedy}."
        )

    def _date(self, value: str) -> str | None:
        if format_ := self.mapping.format:
            is_serial = format_ in dates.SERIAL_FORMATS
            found = dates.from_serial(value, format_) if is_serial else parse_format(value, format_).text
            if found and ("%y" in format_ or "%x" in format_):
                return dates.in_century(found, self.mapping.prop.name)
            # A spreadsheet stores real dates, whatever it shows, so these arrive in ISO form.
            return found or dates.clean(value)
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
