"""Counting what one block of entities has, for the statistics and the checks."""

from collections import Counter

import polars as pl
from followthemoney import registry

from lakehouse_assets import clock
from lakehouse_assets.entities.assembly import Entities, listed
from lakehouse_assets.exports.counts import EXAMPLES, Counts
from lakehouse_assets.statements import ontology
from lakehouse_assets.statements.ranges import starts

_PROPS = ["parent", "fileName", "contentHash", "mimeType", "fileSize", "processingStatus", "processingError"]
_is_country = ontology.by_property(lambda _, prop: prop.type == registry.country and prop.matchable, pl.Boolean)


def _counts(column: pl.Series) -> Counter[str]:
    return Counter(dict(column.value_counts(name="#").iter_rows()))


def count(entities: Entities) -> Counts:
    counts, values = Counts(), entities.values
    counts.facets["schemata"] = _counts(entities.heads["schema"])
    counts["things"]["total"] = entities.heads.select(ontology.is_a("Thing").sum()).item()
    counts["documents"]["total"] = entities.heads.select(
        (ontology.is_a("Document") | ontology.is_a("Page")).sum()
    ).item()
    counts.facets["origins"] = _counts(listed(entities.statements)["origin"])
    filled = values.select("entity_schema", "prop", "opens").filter("opens").group_by("entity_schema", "prop").len()
    counts["properties"].update({f"{schema}:{prop}": number for schema, prop, number in filled.iter_rows()})
    countries = values.filter(pl.col("prop_type") == "country").filter(_is_country("entity_schema"))
    countries = countries.unique(["n", "value"])
    counts.facets["countries"] = _counts(countries["value"])
    counts.facets["thing_countries"] = _counts(countries.filter(ontology.is_a("Thing", "entity_schema"))["value"])
    dates = values["value"].filter(values["prop_type"] == "date")
    for is_latest, date in ((False, dates.min()), (True, dates.max())) if len(dates) else ():
        counts.reach("date", str(date), int((dates == date).sum()), is_latest=is_latest)
    if len(entities):
        changes = entities.times.select(pl.col("last_change").dt.truncate("1s"))
        last, holders = changes.select(pl.all().max(), holders=(pl.all() == pl.all().max()).sum()).row(0)
        counts.reach("change", clock.iso(last), holders, is_latest=True)
    _count_conflicts(counts, entities.conflicts)
    return counts


def _count_conflicts(counts: Counts, rows: pl.DataFrame) -> None:
    if rows.is_empty():
        return
    shown = rows.filter(pl.col("n").rank("dense") <= EXAMPLES)
    examples = [
        {
            "id": id_,
            "exported_as": winner,
            "found": "; ".join(
                f"{name} from {origin}" for name, origin in sorted(set(group["schema", "origin"].rows()))
            ),
        }
        for (id_, winner), group in shown.group_by("canonical_id", "entity_schema", maintain_order=True)
    ]
    counts.find("schema_conflicts", rows["n"].n_unique(), examples)


def documents(entities: Entities) -> pl.DataFrame:
    """A row for each, from which documents.csv is made."""
    heads = entities.heads.filter(ontology.is_a("Document"))
    values = entities.values if len(heads) else entities.values.clear()
    for name in _PROPS:
        firsts = values.filter(pl.col("prop") == name).filter(starts("n")).select("n", pl.col("value").alias(name))
        heads = heads.join(firsts, on="n", how="left", maintain_order="left")
    return heads.drop("n")
