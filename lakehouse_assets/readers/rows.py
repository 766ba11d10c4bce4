"""Checks raw statement rows against the model: what fits is typed, the rest gets a reason."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from lakehouse_assets import limits
from lakehouse_assets.readers import cleaning, dates
from lakehouse_assets.statements import ontology, ranges, schema

if TYPE_CHECKING:
    from lakehouse_assets.readers.lookups import Lookups

STATEMENT_FIELDS = [
    *schema.REQUIRED,
    *("dataset", "lang", "original_value", "external", "canonical_id", "first_seen", "last_seen", "origin"),
]
ENTITY_TIMES = ["first_seen", "last_seen", "last_change"]
PROBLEM: dict[str, Any] = {"line": pl.Int64, "reason": pl.String, "is_whole": pl.Boolean}
VALUE = dict.fromkeys(["prop", "type", "value"], pl.String)
"""What a problem has too, if it is that of one value."""
_TRUTH = dict.fromkeys(["t", "true", "1", "yes", "y"], True) | dict.fromkeys(["f", "false", "0", "no", "n"], False)


@dataclass
class Raw:
    """One block of a file, taken apart but not yet checked. Every row has its `line`."""

    lines: pl.DataFrame
    entities: list[pl.DataFrame]
    statements: list[pl.DataFrame]
    problems: list[pl.DataFrame]


@dataclass
class RowBlock:
    rows: pl.DataFrame
    """`line`, and the columns that were asked for."""
    lines: pl.DataFrame
    problems: pl.DataFrame


@dataclass
class Checked:
    frames: list[pl.DataFrame]
    rejects: pl.DataFrame
    spoiled: list[pl.DataFrame] = field(default_factory=list)
    """The `entity_id` of each rejected value, with its `prop` if that is one."""
    undecided: list[pl.DataFrame] = field(default_factory=list)
    """Rows with a date that could be day first or month first, each with the `text` of its line."""
    orders: set[tuple[str, dates.DateOrder]] = field(default_factory=set)
    """What the dates of each property show about that."""


def problems(rows: pl.DataFrame, reason: pl.Expr, *, is_whole: bool) -> pl.DataFrame:
    return rows.with_columns(reason=reason, is_whole=is_whole).select(list(PROBLEM))


def value_problems(rows: pl.DataFrame, cause: pl.Expr) -> pl.DataFrame:
    """The rows have `prop`, `prop_type` and `value`."""
    reason = pl.format("{} {} {}", pl.col("prop").cast(pl.String), quoted("value"), cause)
    return problems(rows, reason, is_whole=False).hstack(
        rows.select("prop", type="prop_type", value="value").cast(pl.String)
    )


def quoted(column: str) -> pl.Expr:
    return pl.format('"{}"', pl.col(column).cast(pl.String).str.head(80).fill_null(""))


class _Sieve:
    """Takes the bad ones out of `rows`, and gathers them over all the frames that are put there in turn."""

    rows: pl.DataFrame

    def __init__(self, refused: list[pl.DataFrame]) -> None:
        self.refused = refused
        self.spoiled: list[pl.DataFrame] = []
        self.undecided: list[pl.DataFrame] = []
        self.orders: set[tuple[str, dates.DateOrder]] = set()

    def refuse(self, where: pl.Expr, reason: pl.Expr, *, is_whole: bool = False, is_value: bool = False) -> None:
        fails = self.rows.select(where.fill_null(False)).to_series()
        if fails.any():
            bad = self.rows.filter(fails)
            found = value_problems(bad, reason) if is_value else problems(bad, reason, is_whole=is_whole)
            self.refused.append(found.unique())
            if not is_whole:
                prop = pl.when(pl.col("prop_type").is_not_null()).then("prop")
                self.spoiled.append(bad.select("entity_id", prop, value=pl.lit("")))
            self.rows = self.rows.filter(~fails)

    def look_up(self, lookups: "Lookups") -> None:
        for type_name in lookups.types:
            is_of_type = (pl.col("prop_type") == type_name) & ~pl.col("is_final")
            rows = self.rows if "is_final" in self.rows else self.rows.with_columns(is_final=False)
            if (found := lookups.apply(type_name, rows.filter(is_of_type))) is None:
                continue
            self.rows = found
            self.refuse(pl.col("refusal").is_not_null(), pl.col("refusal"), is_value=True)
            target = pl.coalesce(pl.col("moved_to").cast(ontology.PROP), "prop")
            is_lost = pl.lit(
                self.rows.with_columns(prop=target).select(ontology.prop_type("schema")).to_series().is_null()
            )
            self.refuse(is_lost, cleaning.NO_SUCH_TARGET, is_value=True)
            moved = self.rows.with_columns(prop=target, cleaned="looked_up", is_final=True)
            moved = cleaning.keep_original(moved.with_columns(prop_type=ontology.prop_type("schema")))
            self.rows = pl.concat(
                [rows.filter(~is_of_type), moved.drop("looked_up", "moved_to", "refusal")], how="diagonal"
            )

    def defer_dates(self) -> None:
        """Take out the dates whose order only the rest of the file can tell."""
        is_odd = (pl.col("prop_type") == "date") & pl.col("cleaned").ne_missing(pl.col("value"))
        odd = self.rows.filter(is_odd).select(pl.col("prop").cast(pl.String), "value").unique()
        shown = [(prop, value, dates.order_shown(value)) for prop, value in odd.iter_rows()]
        self.orders |= {(prop, order) for prop, _, order in shown if order is not None and order != "either"}
        if either := [value for _, value, order in shown if order == "either"]:
            is_undecided = is_odd & pl.col("value").is_in(either)
            self.undecided.append(self.rows.filter(is_undecided))
            self.rows = self.rows.filter(~is_undecided)

    def convert(self, column: str, converted: pl.Expr, cause: str) -> None:
        self.rows = self.rows.with_columns(converted=converted)
        fails = pl.col("converted").is_null() & pl.col(column).is_not_null()
        self.refuse(fails, pl.format(f"{column} {{}} {cause}", quoted(column)), is_whole=True)
        self.rows = self.rows.drop(column).rename({"converted": column})


def _named(names: pl.Series, kind: pl.Enum) -> pl.Series:
    """Look names up in the model, in any letter case."""
    found = names.cast(kind, strict=False)
    if found.has_nulls():
        by_case = {name.lower(): name for name in kind.categories}
        found = found.fill_null(
            names.str.strip_chars().str.to_lowercase().replace_strict(by_case, default=None).cast(kind)
        )
    return found


def _time(column: str) -> pl.Expr:
    def parse(texts: pl.Series) -> pl.Series:
        usual = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False)
        return usual.fill_null(
            cleaning.per_distinct(texts.set(usual.is_not_null(), None), cleaning.timestamp, schema.TIME)
        )

    return pl.col(column).map_batches(parse, schema.TIME)


def _entity_times(sieve: _Sieve, rows: pl.DataFrame) -> pl.DataFrame:
    """An entity's times as those of its statements, among which the `id` statement stands for the last change."""
    if "last_change" not in rows:
        return rows
    for column in ENTITY_TIMES:
        times = rows.select(_time(column)).to_series()
        unread = rows.filter(times.is_null() & (rows[column].str.strip_chars() != ""))
        sieve.refused.append(
            problems(unread, pl.format(f"{column} {{}} is not a time", quoted(column)), is_whole=False)
        )
        rows = rows.with_columns(times)
    first = pl.coalesce("first_seen", "last_change", "last_seen")
    changed = pl.max_horizontal(first, "last_change")
    return rows.with_columns(
        first_seen=pl.when(pl.col("prop") == ontology.ID).then(changed).otherwise(first), last_change=changed
    )


def _statement_fields(sieve: _Sieve, rows: pl.DataFrame, own_origins: bool) -> pl.DataFrame:
    """Type the columns that only statements have."""
    rows = rows if "schema" in rows else rows.with_columns(schema=pl.lit(None, pl.String))
    rows = rows.with_columns(pl.exclude("line", "value").replace("", None))
    rows = rows.drop(name for name in STATEMENT_FIELDS[4:] if name in rows and rows[name].null_count() == len(rows))
    if "origin" in rows and own_origins:
        rows = rows.with_columns(source=schema.OWN_ORIGIN + pl.col("origin"))
    if "dataset" in rows:
        rows = rows.with_columns(pl.col("dataset").replace("undefined", None))
    if "canonical_id" in rows:
        rows = rows.with_columns(
            canonical_id=pl.when(pl.col("canonical_id") != pl.col("entity_id")).then("canonical_id")
        )
    sieve.rows = rows
    if "external" in rows:
        truth = pl.col("external").str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
        sieve.convert("external", truth, "is neither true nor false")
    for column in ("first_seen", "last_seen"):
        if column in rows:
            sieve.convert(column, _time(column), "is not a time")
    if rows["prop"].str.contains(":", literal=True).any():
        # Pack files, and some others, write `Schema:prop`.
        parts = pl.col("prop").str.split_exact(":", 1).struct
        is_packed = parts.field("field_1").is_not_null()
        sieve.rows = sieve.rows.with_columns(
            schema=pl.coalesce("schema", pl.when(is_packed).then(parts.field("field_0"))),
            prop=pl.when(is_packed).then(parts.field("field_1")).otherwise("prop"),
        )
    return sieve.rows


def _check(
    sieve: _Sieve, rows: pl.DataFrame, lookups: "Lookups | None", *, is_statement: bool, defers: bool
) -> pl.DataFrame:
    sieve.rows = rows
    id_bytes = pl.col("entity_id").str.len_bytes().fill_null(0)
    sieve.refuse(id_bytes == 0, pl.lit("there is no entity id"), is_whole=True)
    sieve.refuse(id_bytes > limits.ID_BYTES, pl.lit(f"the id is longer than {limits.ID_BYTES} bytes"), is_whole=True)
    rows = sieve.rows.rename({"schema": "given_schema", "prop": "given_prop"})
    runs = rows.select(ranges.starts("given_schema").fill_null(True) | (pl.int_range(pl.len()) == 0)).to_series()
    schemata = _named(rows["given_schema"].filter(runs), ontology.SCHEMA).gather(runs.cum_sum() - 1)
    rows = rows.with_columns(schema=schemata, prop=_named(rows["given_prop"], ontology.PROP))
    sieve.rows = rows.with_columns(prop_type=ontology.prop_type("schema"))
    sieve.refuse(pl.col("schema").is_null(), pl.format("there is no schema {}", quoted("given_schema")), is_whole=True)

    is_unknown = pl.col("prop_type").is_null()
    size = pl.col("value").str.len_bytes().fill_null(0)
    if is_statement:
        # followthemoney writes either the id or a checksum here. The id is the form that is stored.
        is_own_id = schema.is_id & ~schema.is_referent if "original_value" in rows else schema.is_id
        sieve.rows = sieve.rows.with_columns(value=pl.when(is_own_id).then("entity_id").otherwise("value"))
        sieve.refuse(size == 0, pl.lit("the statement has no value"))
    else:
        is_unknown |= schema.is_id & (pl.col("given_prop") != ontology.ID)
        if sieve.rows.select((size == 0).any()).item():
            sieve.rows = sieve.rows.filter(size > 0)
    sieve.refuse(is_unknown, pl.format("{} has no property {}", pl.col("schema").cast(pl.String), quoted("given_prop")))
    too_long = pl.format(f"a value of {{}} is longer than {limits.VALUE_BYTES // limits.MB} MB", "given_prop")
    sieve.refuse(size > limits.VALUE_BYTES, too_long)

    if lookups:
        sieve.look_up(lookups)
    sieve.rows = cleaning.clean_imported(sieve.rows)
    if defers:
        sieve.defer_dates()
    return _cleaned(sieve)


def _cleaned(sieve: _Sieve) -> pl.DataFrame:
    sieve.refuse(pl.col("cleaned").is_null(), cleaning.FAULT, is_value=True)
    rows = cleaning.keep_original(sieve.rows)
    if "lang" in rows:
        rows = rows.with_columns(lang=pl.when(~pl.col("prop_type").is_in(ontology.WITHOUT_LANGUAGE)).then("lang"))
    return rows.select(name for name in (*schema.REQUIRED, *schema.OPTIONAL) if name in rows)


def check(raw: Raw, own_origins: bool = True, *, defers: bool = False, lookups: "Lookups | None" = None) -> Checked:
    """With `defers`, dates that could be read two ways are left `undecided`, and not rejected."""
    sieve = _Sieve(raw.problems)
    typed = partial(_check, sieve, lookups=lookups, defers=defers)
    frames = [typed(_entity_times(sieve, rows), is_statement=False) for rows in filter(len, raw.entities)]
    for rows in filter(len, raw.statements):
        frames.append(typed(_statement_fields(sieve, rows, own_origins), is_statement=True))
    undecided = [rows.join(_texts(rows, raw.lines), on="line") for rows in sieve.undecided]
    return Checked(frames, with_text(sieve.refused, raw.lines), sieve.spoiled, undecided, sieve.orders)


def decided(rows: pl.DataFrame, cleaned: pl.Series) -> Checked:
    """Undecided rows with the date that each has turned out to mean, or null."""
    sieve = _Sieve([])
    sieve.rows = rows.with_columns(cleaned=cleaned)
    frames = [_cleaned(sieve)]
    return Checked(frames, with_text(sieve.refused, rows.select("line", "text").unique("line")), sieve.spoiled)


def _texts(wanted: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    texts = lines.filter(pl.col("line").is_in(wanted["line"].implode()))
    # Several values of a JSON array can start on one line.
    return texts.group_by("line", maintain_order=True).agg(pl.col("text").str.strip_chars_end("\r\n").str.join(","))


def with_text(found: list[pl.DataFrame], lines: pl.DataFrame) -> pl.DataFrame:
    refused = pl.concat([pl.DataFrame(schema=PROBLEM | VALUE), *found], how="diagonal")
    if refused.is_empty():
        return refused.with_columns(text=pl.lit(""))
    return refused.unique(maintain_order=True).join(_texts(refused, lines), on="line", how="left")
