import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import Exporter, Summary
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.storage import to_json


class Statistics(Exporter):
    """Counts by schema, country, origin and property, in the shape that OpenSanctions publishes."""

    name, path, mime_type, title = "statistics", layout.STATISTICS, "application/json", "Statistics"
    kind, is_summary = "json", True

    def finish(self, summary: Summary) -> Iterable[bytes]:
        yield to_json(_report(summary.counts))

    def preview(self, lines: list[bytes]) -> list[dict[str, Any]]:
        report = json.loads(b"".join(lines))
        return [*report["things"]["schemata"], *report["intervals"]["schemata"]]


def _ranked(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _facet(schemata: Counter[str], countries: Counter[str]) -> dict[str, Any]:
    from followthemoney import model, registry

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


def _report(counts: Counts) -> dict[str, Any]:
    from followthemoney import model

    schemata = counts["schemata"]
    things = Counter({name: number for name, number in schemata.items() if model[name].is_a("Thing")})
    filled = [(*key.partition(":")[::2], number) for key, number in sorted(counts["properties"].items())]
    return {
        "entity_count": schemata.total(),
        "statement_count": counts["origins"].total(),
        "origin_count": len(counts["origins"]),
        "origins": [{"name": name, "count": number} for name, number in _ranked(counts["origins"])],
        "date_range": {"start": counts.earliest.get("date"), "end": counts.latest.get("date")},
        "last_change": counts.latest.get("change"),
        "schemata": sorted(schemata),
        "countries": sorted(counts["countries"]),
        "things": _facet(things, counts["thing_countries"]),
        "intervals": _facet(schemata - things, counts["countries"] - counts["thing_countries"]),
        "properties": [
            {"schema": name, "property": prop, "count": number, "fill_rate": round(number / schemata[name], 4)}
            for name, prop, number in filled
        ],
    }
