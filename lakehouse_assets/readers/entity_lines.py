"""JSON lines, each an entity or a statement, as raw statement rows.

DuckDB takes apart the lines of the regular shape. Any other line is first rewritten into that
shape by `irregular`, or refused there with its reason.
"""

import json
from typing import Any

import numpy as np
import polars as pl

from lakehouse_assets.readers import irregular
from lakehouse_assets.readers.rows import ENTITY_TIMES, STATEMENT_FIELDS, Raw, problems
from lakehouse_assets.statements import engine, schema
from lakehouse_assets.statements.ontology import ID

_ENTITY = {"id": "VARCHAR", "schema": "VARCHAR", "referents": "VARCHAR[]", "properties": "MAP(VARCHAR, VARCHAR[])"}
_ENTITY |= dict.fromkeys(ENTITY_TIMES, "VARCHAR")
_STATEMENT = dict.fromkeys(STATEMENT_FIELDS, "VARCHAR")


def _parsed(lines: pl.DataFrame, shape: dict[str, str]) -> Any:
    return engine.compute(f"try(json_transform(text, '{json.dumps(shape)}'))", lines.select("text")).combine_chunks()


def _parents(lists: Any) -> pl.Series:
    """For each item of some Arrow lists, the number of its list."""
    return pl.Series(np.repeat(np.arange(len(lists), dtype=np.uint32), np.diff(lists.offsets)))


def _looks_nested(text: pl.Series) -> pl.Series:
    """DuckDB gives an object or a list as its JSON text."""
    return (text.str.starts_with("{") | text.str.starts_with("[")).fill_null(False)


def _entities(lines: pl.DataFrame, is_regular: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of the regular lines, and the other lines."""
    parsed = _parsed(lines, _ENTITY)
    ids, schemata, referents, properties, *times = parsed.flatten()
    heads = pl.DataFrame({"line": lines["line"], "entity_id": ids, "schema": schemata})
    if any(each.null_count < len(each) for each in times):
        heads = heads.with_columns(map(pl.Series, ENTITY_TIMES, times))
    entry_lines, value_entries = _parents(properties), _parents(properties.items)
    values = pl.Series(properties.items.flatten())
    value_lines = entry_lines.gather(value_entries)

    is_odd = heads["entity_id"].is_null() | heads["schema"].is_null() | pl.Series(properties.is_null())
    if not is_regular:
        is_odd |= _looks_nested(heads["entity_id"])
        is_odd.scatter(entry_lines.filter(pl.Series(properties.items.is_null())), True)
        is_odd.scatter(value_lines.filter(_looks_nested(values)), True)
        is_odd |= pl.Series(referents.is_null()) & lines["text"].str.contains('"referents"', literal=True)

    aliases = pl.Series(referents.flatten())
    place = pl.concat([pl.int_range(len(heads), dtype=pl.UInt32, eager=True), value_lines, _parents(referents)])
    names = pl.Series(properties.keys).gather(value_entries)
    is_id = pl.repeat(ID, len(heads), eager=True), pl.repeat(ID, len(aliases), eager=True)
    rows = pl.DataFrame(
        {
            "place": place,
            # An `id` among the properties must not pass for the statement of that name.
            "prop": pl.concat([is_id[0], names.replace(ID, "id ") if ID in names else names, is_id[1]]),
            "value": pl.concat([heads["entity_id"], values, aliases]),
        }
    )
    if len(aliases):
        is_alias = pl.int_range(pl.len()) >= len(rows) - len(aliases)
        rows = rows.with_columns(original_value=pl.when(is_alias).then(pl.lit(schema.REFERENT)))
    if is_odd.any():
        rows = rows.filter(~is_odd.gather(place))
    rows = rows.sort("place", maintain_order=True)
    return rows.drop("place").hstack(heads[rows["place"]]), lines.filter(is_odd)


def _statements(lines: pl.DataFrame, is_regular: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows = pl.DataFrame(dict(zip(_STATEMENT, _parsed(lines, _STATEMENT).flatten(), strict=True)))
    is_odd = rows["prop"].is_null()
    if not is_regular:
        is_odd |= _looks_nested(rows["value"]) | _looks_nested(rows["entity_id"])
    return rows.with_columns(lines["line"]).filter(~is_odd), lines.filter(is_odd)


def read(lines: pl.DataFrame) -> Raw:
    refused = [problems(lines.filter(~pl.col("is_text")), pl.lit("the line is not UTF-8"), is_whole=True)]
    usable = lines.filter("is_text")
    is_statement = usable["text"].str.contains('"entity_id"', literal=True)
    entities, odd = _entities(usable.filter(~is_statement), is_regular=False)
    raw = Raw(lines, [entities], [], refused)
    if is_statement.any():
        statements, others = _statements(usable.filter(is_statement), is_regular=False)
        raw.statements.append(statements)
        odd = pl.concat([odd, others])
    if len(odd):
        entities, statements, unusable = irregular.rewrite(odd)
        raw.problems.append(unusable)
        for found, parse, into in ((entities, _entities, raw.entities), (statements, _statements, raw.statements)):
            rows, unread = parse(found, is_regular=True)
            into.append(rows)
            raw.problems.append(problems(unread, pl.lit("the line can't be read as JSON"), is_whole=True))
    return raw
