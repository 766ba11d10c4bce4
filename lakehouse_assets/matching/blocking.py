"""Blocking: from all entities to the few pairs that are worth a matcher's time.

The index is built a range at a time and joined by DuckDB, which spills to disk what outgrows its memory.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import duckdb
import polars as pl
from followthemoney import model

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.matching import name_keys
from lakehouse_assets.parallel import cores
from lakehouse_assets.resolver.scope import Scope
from lakehouse_assets.statements import engine, ontology
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.snapshot import Section

KEY_CAP = 50
"""A key that more entities share is too frequent to pair them all."""
PARTNERS = 5
"""How many of its likeliest partners each entity is scored against."""
_LIKELY = 0.88
_MEMORY = "1GB"
_NOT_COMPARED = ["text", "html", "json"]

_is_matchable = ontology.by_schema(lambda schema: schema.matchable, "entity_schema")
_FITS = pl.DataFrame(
    [(one.name, other.name) for one in model for other in model if one.can_match(other)], ["one", "other"], orient="row"
)

# `crowd` bounds the pairs that a key gives for each of its entities. Across datasets, the smaller side does that.
_SHARED = """
    CREATE TABLE shared AS
    SELECT * FROM postings JOIN (
        SELECT key, count(DISTINCT n) AS frequency, count(DISTINCT n) FILTER (side) AS theirs,
            CASE WHEN $across THEN 2 * least(theirs, frequency - theirs) ELSE frequency END AS crowd
        FROM postings
        SEMI JOIN (SELECT key FROM postings GROUP BY key HAVING min(n) < max(n)) USING (key) GROUP BY key
    ) USING (key) WHERE crowd > 0
"""
# Under a key past the cap, a whole name or an identifier still pairs each entity with the next few.
_MET = f"""
    CREATE TABLE met AS
    WITH rare AS (FROM shared WHERE crowd <= $cap),
    crowded AS (
        SELECT *, dense_rank() OVER (PARTITION BY key ORDER BY dates, turn, n) AS place FROM (
            SELECT s.*, dates, dense_rank() OVER (PARTITION BY key, dates, s.side ORDER BY n) AS turn
            FROM shared s JOIN entities USING (n) WHERE crowd > $cap AND kind != {name_keys.NEAR}
        )
    ),
    stepped AS (SELECT *, place + step AS next FROM crowded, (VALUES (1), (2)) steps(step)),
    pairs AS (
        SELECT a.n AS a, b.n AS b, a.name AS a_name, b.name AS b_name, a.kind, a.frequency
        FROM (FROM rare WHERE NOT side) a JOIN (FROM rare WHERE side = $across) b ON a.key = b.key AND a.n < b.n
        UNION ALL
        SELECT least(a.n, b.n), greatest(a.n, b.n), a.name, b.name, a.kind, a.frequency
        FROM stepped a JOIN crowded b ON a.key = b.key AND a.next = b.place AND (NOT $across OR a.side != b.side)
    )
    SELECT a, b, a_name, b_name, max(kind) = {name_keys.STRONG} AS is_strong, min(frequency) AS frequency
    FROM pairs GROUP BY a, b, a_name, b_name
"""
_FOUND_IN = """
    CREATE MACRO found_in(few, many) AS
    list_avg(list_transform(few, lambda w: list_max(list_transform(many, lambda v: jaro_similarity(w, v)))))
"""
_LIKENESS = r"""
    CREATE TABLE likely AS
    WITH alike AS (
        SELECT a, b, bool_or(is_strong) AS is_strong, min(frequency) AS frequency, coalesce(max(CASE
            WHEN len(x.words) = len(y.words) THEN found_in(x.words, y.words)
            WHEN array_to_string(x.words, '') = array_to_string(y.words, '') THEN 1
            WHEN len(x.words) < len(y.words) THEN found_in(x.words, y.words) - 0.03
            ELSE found_in(y.words, x.words) - 0.03 END), 0) AS names
        FROM met LEFT JOIN names x ON x.name = a_name LEFT JOIN names y ON y.name = b_name GROUP BY a, b
    )
    SELECT a, b, x.id AS a_id, y.id AS b_id,
        names + is_strong::INT + 0.05 / (frequency - 1) + CASE
            WHEN x.dates IS NULL OR y.dates IS NULL THEN 0
            WHEN list_has_any(x.dates, y.dates) THEN 0.15
            WHEN list_has_any(x.date_parts, y.date_parts) THEN 0
            ELSE -0.15 END AS likeness
    FROM alike JOIN entities x ON x.n = a JOIN entities y ON y.n = b
    SEMI JOIN fits ON fits.one = x.schema AND fits.other = y.schema
    ANTI JOIN separated s ON s."left" = x.id AND s."right" = y.id
    WHERE likeness >= $likely AND x.id != y.id
        AND NOT (regexp_matches(x.id, '^Q\d+$') AND regexp_matches(y.id, '^Q\d+$'))
"""
_CHOSEN = """
    CREATE TABLE chosen AS
    WITH best AS (
        SELECT * FROM (SELECT a AS n, * FROM likely UNION ALL SELECT b, * FROM likely)
        QUALIFY row_number() OVER (PARTITION BY n ORDER BY likeness DESC, b - a, a) <= $partners
    )
    SELECT DISTINCT ON (least(a_id, b_id), greatest(a_id, b_id)) a, b FROM best ORDER BY a, b
"""
_PAIRS = """
    SELECT x.id AS "left", y.id AS "right", x.schema AS left_schema, y.schema AS right_schema,
        p.properties AS left_properties, q.properties AS right_properties,
        CASE WHEN p.is_latin != q.is_latin THEN p.spellings END AS left_spellings,
        CASE WHEN p.is_latin != q.is_latin THEN q.spellings END AS right_spellings,
        coalesce(len(list_filter(x.dates, lambda d: list_bool_or(
            list_transform(y.dates, lambda e: starts_with(d, e) OR starts_with(e, d))
        ))) = 0 AND y.dates IS NOT NULL, false) AS dates_differ
    FROM chosen JOIN entities x ON x.n = a JOIN entities y ON y.n = b
    JOIN records p ON p.n = a JOIN records q ON q.n = b
    ORDER BY a, b
"""


def _tables(links: Links, section: Section) -> dict[str, pl.DataFrame]:
    """One range's share of the index, with entities and names numbered from zero."""
    rows = Entities(section).rows.filter(_is_matchable & ~pl.col("prop_type").is_in(_NOT_COMPARED))
    found = Entities(Section(rows, section.retracted, section.links))
    heads = found.heads.with_columns(pl.col("schema").cast(pl.String), id=links.canonical(found.heads["id"]))
    date = pl.col("date")
    parts = pl.concat_list(date.str.head(4), pl.when(date.str.len_bytes() == 10).then(date.str.tail(5)))
    dated = name_keys.dates(found.values).with_columns(parts=parts)
    dated = dated.group_by("n").agg(dates=date.sort(), date_parts=pl.col("parts").explode().drop_nulls())
    named = name_keys.names(found.values).with_columns(name=pl.int_range(pl.len(), dtype=pl.Int64))
    spellings = named.group_by("n").agg(spellings=pl.col("words").list.join(" "))
    is_latin = ~pl.col("n").is_in(name_keys.other_scripts(found.values).implode())
    return {
        "entities": heads.join(dated, on="n", how="left"),
        "records": heads.select("n", properties=found.properties, is_latin=is_latin).join(
            spellings, on="n", how="left"
        ),
        "names": named,
        "postings": name_keys.postings(found.values, named),
    }


class BlockingIndex:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scope: Scope) -> None:
        self._connection = connection
        self.entities = self._load(scope)
        connection.register("fits", _FITS.to_arrow())
        connection.register("separated", scope.separated().to_arrow())
        # Left to reorder joins, DuckDB may start with every entity against every other.
        connection.execute("SET disabled_optimizers = 'join_order'")
        connection.execute(_FOUND_IN)
        connection.execute(_SHARED, {"across": bool(scope.others)})
        connection.execute(_MET, {"cap": KEY_CAP, "across": bool(scope.others)})
        connection.execute(_LIKENESS, {"likely": _LIKELY})
        connection.execute(_CHOSEN, {"partners": PARTNERS})
        self.size: int = connection.table("chosen").count("*").fetchall()[0][0]

    def _load(self, scope: Scope) -> int:
        counts = {"n": 0, "name": 0}
        for side, snapshot in enumerate(scope.sides()):
            for tables in snapshot.sweep(partial(_tables, scope.links), "Indexing"):
                for name, rows in tables.items():
                    onward = [pl.col(number).cast(pl.Int64) + counts[number] for number in counts if number in rows]
                    self._connection.register("part", rows.with_columns(*onward, side=pl.lit(bool(side))).to_arrow())
                    self._connection.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM part LIMIT 0")
                    self._connection.execute(f"INSERT INTO {name} FROM part")
                counts = {"n": counts["n"] + len(tables["entities"]), "name": counts["name"] + len(tables["names"])}
        return counts["n"]

    def pairs(self, batch_size: int) -> Iterator[pl.DataFrame]:
        """`left` and `right`, each with its schema, its properties as JSON and, across scripts, its spellings."""
        return map(pl.DataFrame, self._connection.execute(_PAIRS).to_arrow_reader(batch_size))


@contextmanager
def index(scope: Scope) -> Iterator[BlockingIndex]:
    settings = {"memory_limit": _MEMORY, "threads": min(cores(), 4)}
    with (
        Scratch() as scratch,
        engine.connect(":memory:", read_only=False, temp_directory=str(scratch.path), **settings) as connection,
    ):
        yield BlockingIndex(connection, scope)
