"""The followthemoney model as lookup tables, so that columns can be checked without a loop."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from followthemoney import Property, Schema, model
from followthemoney.statement.util import NON_LANG_TYPE_NAMES

ID = "id"
SCHEMATA = sorted(model.schemata)
PROPS = sorted({ID, *(prop.name for prop in model.properties if not prop.stub)})

# Codes follow the alphabet, so sorting by code is sorting by name.
SCHEMA = pl.Enum(SCHEMATA)
PROP = pl.Enum(PROPS)
TYPE = pl.Enum(sorted({ID, *(prop.type.name for prop in model.properties)}))
WITHOUT_LANGUAGE = sorted(NON_LANG_TYPE_NAMES)

LINEAGE = pl.DataFrame(
    [(schema.name, name) for schema in model for name in schema.names],
    schema={"schema": SCHEMA, "ancestor": SCHEMA},
    orient="row",
)
"""Each schema with everything that it is, itself included."""

_POSITION = {name: position for position, name in enumerate(PROPS)}


def by_property(
    describe: Callable[[Schema, Property], Any], dtype: Any, for_id: Any = None
) -> Callable[[str], pl.Expr]:
    """Make an expression that looks up `describe` by a row's `prop` and a schema column."""
    table: list[Any] = [None] * (len(SCHEMATA) * len(PROPS))
    for number, name in enumerate(SCHEMATA):
        table[number * len(PROPS) + _POSITION[ID]] = for_id
        for prop in model[name].properties.values():
            if not prop.stub:
                table[number * len(PROPS) + _POSITION[prop.name]] = describe(model[name], prop)
    values = pl.Series(table, dtype=dtype)

    def lookup(schema: str) -> pl.Expr:
        row = pl.col(schema).to_physical().cast(pl.UInt32) * len(PROPS)
        return pl.lit(values).gather(row + pl.col("prop").to_physical())

    return lookup


def by_schema(describe: Callable[[Schema], Any], column: str = "schema") -> pl.Expr:
    values = pl.Series([describe(model[name]) for name in SCHEMATA])
    return pl.lit(values).gather(pl.col(column).to_physical())


def is_a(name: str, column: str = "schema") -> pl.Expr:
    return by_schema(lambda schema: schema.is_a(name), column)


prop_type = by_property(lambda _, prop: prop.type.name, TYPE, for_id=ID)
"""Null where the schema has no such property."""


def most_specific(rows: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Drop each row whose schema is merely broader than that of another row with the same key."""
    broader = rows.select(*key, "schema").join(LINEAGE.filter(pl.col("schema") != pl.col("ancestor")), on="schema")
    return rows.join(broader.select(*key, schema="ancestor"), on=[*key, "schema"], how="anti", maintain_order="left")
