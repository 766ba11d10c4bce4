"""References that lead nowhere, to the wrong kind of entity, or back to where they start."""

from pathlib import Path

import duckdb
import polars as pl

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.exports.counts import EXAMPLES, Counts
from lakehouse_assets.statements import ontology
from lakehouse_assets.statements.engine import literal_path

# The model has only folders as parents, but OpenAleph also shows the files that lie in a PDF or a Word file.
_HOLDERS = {"Document:parent": "Document", "Document:ancestors": "Document"}
_range = ontology.by_property(lambda _, prop: prop.range and _HOLDERS.get(prop.qname, prop.range.name), ontology.SCHEMA)
_is_end = ontology.by_property(lambda schema, prop: prop in (schema.source_prop, schema.target_prop), pl.Boolean)
# A Mention's `resolved` is a key under which equal names group, and never an entity.
_is_reference = (pl.col("prop_type") == "entity") & (pl.col("prop") != "resolved")

_FAULTS = """
    CREATE TEMP TABLE faults AS
    SELECT r.id, r.prop, r.target, r.expected, e.schema AS found
    FROM read_parquet($references, hive_partitioning = false) r
    LEFT JOIN read_parquet($entities, hive_partitioning = false) e ON e.id = r.target
    ANTI JOIN lineage l ON l.schema = e.schema AND l.ancestor = r.expected
"""


def collect(entities: Entities) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The references of one range, and those of them that loop."""
    rows = entities.values.filter(_is_reference)
    circles = rows.filter(_is_end("entity_schema")).filter(~pl.struct("n", "value").is_first_distinct())
    found = [entities.loops, rows.filter(pl.col("canonical_id") == pl.col("value")), circles]
    loops = pl.concat(part.select(id="canonical_id", prop="prop", target="value") for part in found)
    every = rows.select(id="canonical_id", prop="prop", target="value", expected=_range("entity_schema"))
    return every, loops.unique().sort(pl.all())


def check(engine: duckdb.DuckDBPyConnection, references: Path, entities: Path, counts: Counts) -> None:
    """Join all references with all ids. DuckDB spills to disk where they outgrow its memory."""
    engine.register("lineage", ontology.LINEAGE.cast(pl.String).to_arrow())
    engine.execute(_FAULTS, {"references": literal_path(references), "entities": literal_path(entities)})
    for kind, condition in (("dangling_references", "found IS NULL"), ("wrong_range_references", "found IS NOT NULL")):
        faults = engine.table("faults").filter(condition)
        counts["findings"][kind] = faults.count("*").fetchall()[0][0]
        counts.examples[kind] = faults.order("id, prop, target").limit(EXAMPLES).to_arrow_table().to_pylist()
    engine.execute("DROP TABLE faults")
