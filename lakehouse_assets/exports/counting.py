"""Counting what each block of entities has, for the statistics and the checks, and adding that up."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
from followthemoney import registry

from lakehouse_assets.entities.assembly import Entities, listed
from lakehouse_assets.exports.blocks import Blocks
from lakehouse_assets.exports.counts import EXAMPLES, Counts
from lakehouse_assets.statements import ontology
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.ranges import starts

_EXAMPLE = "example "
_PROPS = ["parent", "fileName", "contentHash", "mimeType", "fileSize", "processingStatus", "processingError"]
_is_country = ontology.by_property(lambda _, prop: prop.type == registry.country and prop.matchable, pl.Boolean)


def _facet(name: str, rows: pl.DataFrame, key: pl.Expr, count: pl.Expr | None = None) -> pl.DataFrame:
    count = pl.lit(1) if count is None else count
    return rows.select("block", facet=pl.lit(name), key=key.cast(pl.String), count=count.cast(pl.Int64))


def _tally(name: str, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    key = pl.concat_str(pl.col(columns).cast(pl.String), separator=":") if columns else pl.lit("total")
    return _facet(name, rows.group_by("block", *columns).agg(counted=pl.len()), key, pl.col("counted"))


def _origins(rows: pl.DataFrame) -> pl.DataFrame:
    """They come in long runs, which are cheaper to count than to hash."""
    runs = rows.with_row_index().filter(starts("block") | starts("origin"))
    lengths = pl.col("index").shift(-1, fill_value=len(rows)) - pl.col("index")
    found = runs.with_columns(length=lengths).group_by("block", "origin").agg(pl.sum("length"))
    return _facet("origins", found, pl.col("origin"), pl.col("length"))


def _conflicts(rows: pl.DataFrame) -> pl.DataFrame:
    sources = rows.select("canonical_id", "entity_schema", "schema", "origin").unique().sort(pl.all())
    found = pl.format("{} from {}", pl.col("schema").cast(pl.String), "origin").str.join("; ")
    return sources.group_by(id="canonical_id", exported_as="entity_schema", maintain_order=True).agg(found=found)


def _findings(blocks: Blocks, kind: str, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    example = pl.struct(pl.col(rows.columns).cast(pl.String)).struct.json_encode()
    rows = blocks.numbered(rows, "id")
    yield _tally("findings", rows.with_columns(kind=pl.lit(kind)), "kind")
    yield _facet(_EXAMPLE + kind, rows.filter(pl.int_range(pl.len()).over("block") < EXAMPLES), example)


def count(blocks: Blocks, hashes: pl.DataFrame, findings: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Rows of a block's `id`, a `facet`, a `key` and its `count`. The `findings` are sorted by their `id`."""
    entities = blocks.entities
    heads, values = blocks.numbered(entities.heads, "id"), blocks.numbered(entities.values)
    countries = values.filter(pl.col("prop_type") == "country").filter(_is_country("entity_schema"))
    countries = countries.unique(["n", "value"])
    dates = (
        values.filter(pl.col("prop_type") == "date").group_by("block").agg(low=pl.min("value"), high=pl.max("value"))
    )
    # This sum changes with any entity, `last_seen` included, however the blocks were cut.
    content = pl.col("hash") // 2**16 * pl.col("last_seen").dt.epoch("s").cast(pl.UInt64) + pl.col("hash")
    whole = heads.hstack(entities.times["last_seen", "last_change"]).with_columns(hashes["hash"]).group_by("block")
    sums = whole.agg(pl.max("last_change"), content=content.cast(pl.Int128).sum())
    facets = [
        _facet("blocks", pl.select(block=pl.int_range(len(blocks.ids), dtype=pl.UInt32)), pl.lit("total")),
        _tally("schemata", heads, "schema"),
        _tally("things", heads.filter(ontology.is_a("Thing"))),
        _tally("documents", heads.filter(ontology.is_a("Document") | ontology.is_a("Page"))),
        _origins(blocks.numbered(listed(entities.statements)["canonical_id", "origin"])),
        _tally("properties", values["block", "entity_schema", "prop"].filter(values["opens"]), "entity_schema", "prop"),
        _tally("countries", countries, "value"),
        _tally("thing_countries", countries.filter(ontology.is_a("Thing", "entity_schema")), "value"),
        *(_facet("date", dates, pl.col(end)) for end in ("low", "high")),
        _facet("change", sums, pl.col("last_change").dt.strftime("%Y-%m-%dT%H:%M:%S")),
        _facet("content", sums, pl.col("content")),
    ]
    conflicts = {"schema_conflicts": _conflicts(entities.conflicts)} if len(entities.conflicts) else {}
    for kind, rows in {**findings, **conflicts}.items():
        facets += _findings(blocks, kind, rows) if len(rows) else []
    found = pl.concat(facets).sort("block", maintain_order=True)
    return found.select(blocks.ids.gather(found["block"]), "facet", "key", "count")


def add_up(path: Path, counts: Counts) -> None:
    """The rows that `count` gave for all blocks, in their order."""
    table, is_example = Files.scan(path), pl.col("facet").str.starts_with(_EXAMPLE)
    sums = table.filter(~is_example).group_by("facet", "key").agg(pl.sum("count")).sort("facet", "key")
    for facet, key, number in sums.collect().iter_rows():
        counts[facet][key] = number
    for facet, keys in table.filter(is_example).group_by("facet").agg(pl.col("key").head(EXAMPLES)).collect().rows():
        counts.examples[facet.removeprefix(_EXAMPLE)] = list(map(json.loads, keys))
    extremes = {name: found for name in ("date", "change") if (found := counts.facets.pop(name, None))}
    counts.earliest = {"date": min(extremes["date"])} if "date" in extremes else {}
    counts.latest = {name: max(found) for name, found in extremes.items()}
    counts.facets["content"] = Counter(sum=sum(int(key) * number for key, number in counts["content"].items()))


def block_ids(table: Path) -> pl.Series:
    return Files.scan(table).filter(facet="blocks").select("id").collect().to_series().rechunk()


def documents(entities: Entities) -> pl.DataFrame:
    """A row for each, from which documents.csv is made."""
    heads = entities.heads.filter(ontology.is_a("Document"))
    if heads.is_empty():
        return heads.drop("n").with_columns(pl.lit(None, pl.String).alias(name) for name in _PROPS)
    for name in _PROPS:
        firsts = (
            entities.values.filter(pl.col("prop") == name).filter(starts("n")).select("n", pl.col("value").alias(name))
        )
        heads = heads.join(firsts, on="n", how="left", maintain_order="left")
    return heads.drop("n")
