"""exports/graph.cypher: followthemoney's graph model as batches of Cypher that can be run twice.

Values and ids appear only inside string literals, whose escapes are JSON's. Labels, types and
property names all come from the model.
"""

from collections.abc import Callable

import polars as pl
from followthemoney import Schema, model, registry
from followthemoney.util import const_case

from lakehouse_assets.statements import ontology, text
from lakehouse_assets.statements.entities import Entities

HEADER = b"CREATE INDEX entity_id IF NOT EXISTS FOR (n:Entity) ON (n.id);\n"
_BATCH = 1000

_is_shown = ontology.by_property(lambda _, prop: not prop.hidden and prop.type != registry.entity, pl.Boolean)
_is_matchable = ontology.by_property(lambda _, prop: prop.matchable, pl.Boolean)
_is_source = ontology.by_property(lambda schema, prop: prop == schema.source_prop, pl.Boolean)
_is_target = ontology.by_property(lambda schema, prop: prop == schema.target_prop, pl.Boolean)
_OPENERS = pl.Series([f'", `{prop}`: "' for prop in ontology.PROPS] + ["; "])


def _labels(schema: Schema | None) -> str:
    return "".join(f":`{name}`" for name in sorted(schema.names if schema else []))


def _end(variable: str, key: str, schema: Schema | None) -> str:
    """A node that only a reference tells of is labelled by that property's range."""
    described = f"{variable}{_labels(schema)}, " if schema else ""
    return f"MERGE ({variable}:Entity {{id: row.{key}}}) ON CREATE SET {described}{variable}.caption = row.{key}"


def _edge(kind: str, source: Schema | None, target: Schema | None) -> str:
    link = f"MERGE (s)-[r:`{const_case(kind)}` {{id: row.props.id}}]->(t) SET r = row.props"
    return f"{_end('s', 'source', source)} {_end('t', 'target', target)} {link}"


def _statements(rows: pl.DataFrame, row: pl.Expr, *kind: str, clause: Callable[..., str]) -> bytes:
    rows = rows.select(*kind, row=row).sort(kind, maintain_order=True)
    batches = rows.group_by(*kind, pl.int_range(pl.len()).over(kind).alias("batch") // _BATCH, maintain_order=True)
    joined = batches.agg(pl.col("row").str.join(", ")).drop("batch")
    return "".join(f"UNWIND [{items}] AS row {clause(*key)};\n" for *key, items in joined.iter_rows()).encode()


def _attributes(entities: Entities) -> pl.Series:
    """Each entity's values, to follow a string that is still open."""
    values = entities.values.filter(_is_shown("entity_schema"))
    opener = pl.when("opens").then(pl.col("prop").to_physical().cast(pl.UInt32)).otherwise(len(ontology.PROPS))
    pieces = values.select(pl.lit(_OPENERS).gather(opener) + text.escaped(pl.col("value"))).to_series()
    return entities.spread(*text.join_runs(values["n"], pieces), "")


def _node_clause(name: str) -> str:
    return f"MERGE (n:Entity {{id: row.id}}) SET n = row SET n{_labels(model[name])}"


def _entity_edge_clause(name: str) -> str:
    ends = (prop.range if prop else None for prop in (model[name].source_prop, model[name].target_prop))
    return _edge(name, *ends)


def _property_edge_clause(name: str, prop: str) -> str:
    return _edge(prop, None, model[name].properties[prop].range)


def _stub_clause(name: str, prop: str) -> str:
    return _end("t", "target", model[name].properties[prop].range)


def _quoted(column: str) -> pl.Expr:
    return text.escaped(pl.col(column))


def _edge_row(middle: pl.Expr, attributes: pl.Expr) -> pl.Expr:
    source, target = _quoted("source"), _quoted("target")
    head = '{source: "' + source + '", target: "' + target + '", props: {id: "' + source + middle + target
    return head + '", weight: "1.0' + attributes + '"}}'


def render(entities: Entities) -> tuple[bytes, bytes]:
    """The nodes and the edges. All nodes go before any edge, so that only dangling ids become stubs."""
    is_edge = ontology.by_schema(lambda schema: schema.edge)
    heads = entities.heads.with_columns(caption=entities.captions, attributes=_attributes(entities))
    node = '{id: "' + _quoted("id") + '", caption: "' + _quoted("caption") + pl.col("attributes") + '"}'
    nodes = _statements(heads.filter(~is_edge), node, "schema", clause=_node_clause)

    links = entities.values.filter(pl.col("prop_type") == "entity").with_columns(schema="entity_schema")
    pairs = heads.filter(is_edge)
    for end, is_end in (("source", _is_source), ("target", _is_target)):
        ends = links.filter(is_end("schema")).select("n", pl.col("value").alias(end))
        pairs = pairs.join(ends, on="n", maintain_order="left_right")
    links = links.filter(~is_edge).rename({"canonical_id": "source", "value": "target"})
    edges = [
        _statements(
            pairs, _edge_row("<" + _quoted("id") + ">", pl.col("attributes")), "schema", clause=_entity_edge_clause
        ),
        _statements(
            links.filter(_is_matchable("schema")),
            _edge_row(pl.lit("<>"), pl.lit("")),
            "schema",
            "prop",
            clause=_property_edge_clause,
        ),
        # followthemoney gives a property that can't be matched no edge, but still a node.
        _statements(
            links.filter(~_is_matchable("schema")),
            '{target: "' + _quoted("target") + '"}',
            "schema",
            "prop",
            clause=_stub_clause,
        ),
    ]
    return nodes, b"".join(edges)
