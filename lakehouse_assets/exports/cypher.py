"""followthemoney's graph model as batches of Cypher that can be run twice.

Values and ids appear only inside string literals, whose escapes are JSON's. Labels, types and
property names all come from the model.
"""

from collections.abc import Callable

import polars as pl
from followthemoney import Schema, model, registry
from followthemoney.util import const_case

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.exports.blocks import Blocks, Text
from lakehouse_assets.statements import ontology, text

_BATCH = 1000
# What followthemoney puts before an entity's id to make a node's.
_PREFIX = f"{registry.entity.name}:"

_is_shown = ontology.by_property(lambda _, prop: not prop.hidden and prop.type != registry.entity, pl.Boolean)
_is_matchable = ontology.by_property(lambda _, prop: prop.matchable, pl.Boolean)
_is_source = ontology.by_property(lambda schema, prop: prop == schema.source_prop, pl.Boolean)
_is_target = ontology.by_property(lambda schema, prop: prop == schema.target_prop, pl.Boolean)
_range = ontology.by_property(lambda _, prop: prop.range.name if prop.range else None, pl.String)
_OPENERS = pl.Series([f'", `{prop}`: "' for prop in ontology.PROPS] + ["; "])


def _labels(schema: Schema) -> str:
    return "".join(f":`{name}`" for name in sorted(schema.names))


def _statements(rows: pl.DataFrame, row: pl.Expr, kind: str, clause: Callable[[str], str]) -> pl.DataFrame:
    """The `text` of each statement, with its `block`."""
    rows = rows.select("block", kind, row=row).sort("block", kind, maintain_order=True)
    batch = (pl.int_range(pl.len()).over("block", kind) // _BATCH).alias("batch")
    joined = rows.group_by("block", kind, batch, maintain_order=True).agg(pl.col("row").str.join(", "))
    clauses = {key: clause(key) for key in joined[kind].unique()}
    endings = pl.Series([clauses[key] for key in joined[kind]], dtype=pl.String)
    return joined.select("block", text="UNWIND [" + pl.col("row") + "] AS row " + pl.lit(endings) + ";")


def _text(blocks: Blocks, *found: pl.DataFrame) -> Text:
    rows = pl.concat(found).sort("block", maintain_order=True)
    return blocks.lines(rows["text"], blocks.ids.gather(rows["block"]))


def _attributes(entities: Entities) -> pl.Series:
    """Each entity's values, to follow a string that is still open."""
    values = entities.values.filter(_is_shown("entity_schema"))
    opener = pl.when("opens").then(pl.col("prop").to_physical().cast(pl.UInt32)).otherwise(len(ontology.PROPS))
    pieces = values.select(pl.lit(_OPENERS).gather(opener) + text.escaped(pl.col("value"))).to_series()
    return entities.spread(*text.join_runs(values["n"], pieces), "")


def _node_clause(name: str) -> str:
    return f"MERGE (n:Entity {{id: row.id}}) SET n = row SET n{_labels(model[name])}"


def _stub_clause(name: str | None) -> str:
    """A node that only references tell of has just an id and a caption, and is labelled by the range of each."""
    node = f'MERGE (n:Entity {{id: "{_PREFIX}" + row}}) ON CREATE SET n.caption = row'
    return (
        f"{node} WITH n, row WHERE n.caption = row AND size(keys(n)) = 2 SET n{_labels(model[name])}" if name else node
    )


def _edge_clause(kind: str) -> str:
    ends = "MATCH (s:Entity {id: row.source}) MATCH (t:Entity {id: row.target})"
    return f"{ends} MERGE (s)-[r:`{const_case(kind)}` {{id: row.props.id}}]->(t) SET r = row.props"


def _quoted(column: str) -> pl.Expr:
    return text.escaped(pl.col(column))


def _edge_row(middle: pl.Expr, attributes: pl.Expr) -> pl.Expr:
    source, target = _PREFIX + _quoted("source"), _PREFIX + _quoted("target")
    head = '{source: "' + source + '", target: "' + target + '", props: {id: "' + source + middle + target
    return head + '", weight: "1.0' + attributes + '"}}'


def render(blocks: Blocks) -> list[Text]:
    """The nodes and the edges. All nodes go before any edge, so that only dangling ids become stubs."""
    entities, is_edge = blocks.entities, ontology.by_schema(lambda schema: schema.edge)
    heads = blocks.numbered(entities.heads, "id").with_columns(
        caption=entities.captions, attributes=_attributes(entities)
    )
    things = heads.filter(~is_edge)
    node = '{id: "' + _PREFIX + _quoted("id") + '", caption: "' + _quoted("caption") + pl.col("attributes") + '"}'

    links = blocks.numbered(entities.values.filter(pl.col("prop_type") == "entity")).with_columns(
        schema="entity_schema"
    )
    links = links.with_columns(range=_range("schema"))
    pairs = heads.filter(is_edge)
    for end, is_end in (("source", _is_source), ("target", _is_target)):
        ends = links.filter(is_end("schema")).select("n", pl.col("value").alias(end), pl.col("range").alias(f"{end}s"))
        pairs = pairs.join(ends, on="n", maintain_order="left_right")
    links = links.filter(~is_edge).rename({"canonical_id": "source", "value": "target"})

    # followthemoney gives a node even to a reference that gets no edge.
    named = [pairs.select("block", id=end, range=f"{end}s") for end in ("source", "target")]
    stubs = pl.concat([*named, links.select("block", id="target", range="range")]).unique(maintain_order=True)
    stubs = stubs.join(things, on=["block", "id"], how="anti", maintain_order="left")
    # The id of a property's edge is made of its ends alone, so followthemoney keeps only the last of a pair.
    links = links.filter(_is_matchable("schema")).filter(pl.struct("n", "target").is_last_distinct())
    edges = [
        _statements(stubs, '"' + _quoted("id") + '"', "range", _stub_clause),
        _statements(pairs, _edge_row("<" + _quoted("id") + ">", pl.col("attributes")), "schema", _edge_clause),
        _statements(links, _edge_row(pl.lit("<>"), pl.lit("")), "prop", _edge_clause),
    ]
    return [_text(blocks, _statements(things, node, "schema", _node_clause)), _text(blocks, *edges)]
