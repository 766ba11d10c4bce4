"""Asking a snapshot: one entity, a filtered stream of them, or the statements as a lazy frame."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from followthemoney import ValueEntity, model
from polars.io.plugins import register_io_source

from lakehouse_assets.entities.assembly import Entities, listed
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.config import suggestion
from lakehouse_assets.statements import ontology, schema
from lakehouse_assets.statements.snapshot import Section, Snapshot
from lakehouse_assets.statements.translog import LIFTED, SUPPRESSION, WITHHELD

STATEMENT_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["canonical_id", "entity_id", "prop", "prop_type", "schema", "value", "dataset"], pl.String),
    **dict.fromkeys(["origin", "lang", "original_value"], pl.String),
    "external": pl.Boolean,
    "first_seen": schema.TIME,
    "last_seen": schema.TIME,
    "id": pl.String,
}
_STATUS = {WITHHELD: "withheld", SUPPRESSION: "suppression", LIFTED: "suppression lifted"}
_PLAIN = [pl.col(name).cast(dtype) for name, dtype in STATEMENT_COLUMNS.items()]


def as_entity(data: dict[str, Any]) -> ValueEntity:
    return ValueEntity.from_dict(data)


def statements_of(section: Section) -> pl.DataFrame:
    """Every live statement, those of a schema that lost a conflict included."""
    return listed(section.rows).select(_PLAIN)


def lazy_statements(snapshot: Snapshot) -> pl.LazyFrame:
    def source(
        columns: list[str] | None, where: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for rows in snapshot.sweep(statements_of):
            if limit is not None:
                rows, limit = rows.head(limit), limit - min(limit, len(rows))
            rows = rows if where is None else rows.filter(where)
            yield rows if columns is None else rows.select(columns)
            if limit == 0:
                return

    return register_io_source(source, schema=STATEMENT_COLUMNS)


def get(snapshot: Snapshot, id_: str) -> dict[str, Any] | None:
    found = list(Entities(snapshot.lookup([id_]))) or list(Entities(snapshot.lookup(snapshot.formerly(id_))))
    return found[0] if found else None


def history(snapshot: Snapshot, id_: str) -> pl.DataFrame:
    """Who said what about an entity and when, with a `status` for what no longer stands."""
    rows = snapshot.history([id_])
    rows = rows if len(rows) else snapshot.history(snapshot.formerly(id_))
    ordinary = pl.when(pl.col("deleted_at").is_null()).then(pl.lit("live")).otherwise(pl.lit("retracted"))
    status = pl.coalesce(pl.col("state").replace(_STATUS), ordinary)
    rows = rows.select(*_PLAIN, "deleted_at", source=schema.plain_source, status=status)
    return rows.sort("prop", "value", "first_seen", maintain_order=True)


def entities(
    snapshot: Snapshot,
    schema_name: str | None = None,
    origin: str | None = None,
    properties: Mapping[str, str | None] | None = None,
) -> Iterator[ValueEntity]:
    """Whole entities that are of the schema, have a statement from the origin, and have the values."""
    if schema_name and schema_name not in model.schemata:
        raise InvalidInput(f'There is no schema "{schema_name}"{suggestion(schema_name, model.schemata)}.')
    tests = [ontology.is_a(schema_name, "entity_schema")] if schema_name else []
    tests += [(pl.col("origin") == origin) | (pl.col("stored_origin") == origin)] if origin else []
    for prop, value in (properties or {}).items():
        if prop not in ontology.PROPS:
            raise InvalidInput(f'There is no property "{prop}"{suggestion(prop, ontology.PROPS)}.')
        tests.append((pl.col("prop") == prop) & (pl.lit(True) if value is None else pl.col("value") == value))

    def matching(section: Section) -> Entities:
        found = Entities(section)
        if not tests:
            return found
        rows = found.rows
        for test in tests:
            rows = rows.filter(test.any().over("n"))
        return Entities(Section(rows, section.retracted, section.links))

    return (as_entity(entity) for found in snapshot.sweep(matching) for entity in found)
