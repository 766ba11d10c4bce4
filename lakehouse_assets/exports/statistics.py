"""exports/statistics.json, in the shape that OpenSanctions publishes."""

from collections import Counter
from typing import Any

import polars as pl
from followthemoney import model, registry

from lakehouse_assets import clock
from lakehouse_assets.exports.tally import EXAMPLES, Tally
from lakehouse_assets.statements import ontology
from lakehouse_assets.statements.entities import Entities, listed

_is_country = ontology.by_property(lambda _, prop: prop.type == registry.country and prop.matchable, pl.Boolean)


def _counts(column: pl.Series) -> Counter[str]:
    return Counter(dict(column.value_counts(name="#").iter_rows()))


def count(entities: Entities) -> Tally:
    tally, values = Tally(), entities.values
    tally.counts["schemata"] = _counts(entities.heads["schema"])
    tally["things"]["total"] = entities.heads.select(ontology.is_a("Thing").sum()).item()
    tally["documents"]["total"] = entities.heads.select(
        (ontology.is_a("Document") | ontology.is_a("Page")).sum()
    ).item()
    tally.counts["origins"] = _counts(listed(entities.statements)["origin"])
    filled = values.select("entity_schema", "prop", "opens").filter("opens").group_by("entity_schema", "prop").len()
    tally["properties"].update({f"{schema}:{prop}": number for schema, prop, number in filled.iter_rows()})
    countries = values.filter(pl.col("prop_type") == "country").filter(_is_country("entity_schema"))
    countries = countries.unique(["n", "value"])
    tally.counts["countries"] = _counts(countries["value"])
    tally.counts["thing_countries"] = _counts(countries.filter(ontology.is_a("Thing", "entity_schema"))["value"])
    dates = values["value"].filter(values["prop_type"] == "date")
    for is_latest, date in ((False, dates.min()), (True, dates.max())) if len(dates) else ():
        tally.reach("date", str(date), int((dates == date).sum()), is_latest=is_latest)
    if len(entities):
        changes = entities.times.select(pl.col("last_change").dt.truncate("1s"))
        last, holders = changes.select(pl.all().max(), holders=(pl.all() == pl.all().max()).sum()).row(0)
        tally.reach("change", clock.iso(last), holders, is_latest=True)
    _count_conflicts(tally, entities.conflicts)
    return tally


def _count_conflicts(tally: Tally, rows: pl.DataFrame) -> None:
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
    tally.find("schema_conflicts", rows["n"].n_unique(), examples)


def _ranked(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _facet(schemata: Counter[str], countries: Counter[str]) -> dict[str, Any]:
    return {
        "total": schemata.total(),
        "countries": [
            {"code": code, "count": number, "label": registry.country.caption(code)}
            for code, number in _ranked(countries)
        ],
        "schemata": [
            {"name": name, "count": number, "label": model[name].label, "plural": model[name].plural}
            for name, number in _ranked(schemata)
        ],
    }


def report(tally: Tally) -> dict[str, Any]:
    schemata = tally["schemata"]
    things = Counter({name: number for name, number in schemata.items() if model[name].is_a("Thing")})
    filled = [(*key.partition(":")[::2], number) for key, number in sorted(tally["properties"].items())]
    return {
        "entity_count": schemata.total(),
        "statement_count": tally["origins"].total(),
        "origin_count": len(tally["origins"]),
        "origins": [{"name": name, "count": number} for name, number in _ranked(tally["origins"])],
        "date_range": {"start": tally.earliest.get("date"), "end": tally.latest.get("date")},
        "last_change": tally.latest.get("change"),
        "schemata": sorted(schemata),
        "countries": sorted(tally["countries"]),
        "things": _facet(things, tally["thing_countries"]),
        "intervals": _facet(schemata - things, tally["countries"] - tally["thing_countries"]),
        "properties": [
            {"schema": name, "property": prop, "count": number, "fill_rate": round(number / schemata[name], 4)}
            for name, prop, number in filled
        ],
    }
