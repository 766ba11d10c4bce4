"""`python -m benchmarks [SUITE...]` runs the benchmarks, and rewrites their rows in docs/performance.md."""

import re
import sys
from importlib import import_module

from benchmarks import chart
from benchmarks.harness import ROOT

SUITES = {
    "core": "Statements",
    "sources": "Sources",
    "growth": "The cost of a change",
    "scale": "Scale",
    "reading": "Merges and look-ups",
    "ingest": "Documents",
    "extraction": "Reading documents",
    "analysis": "Analysis",
    "rules": "Each rule for names",
    "neural": "Transformers, translation and vectors",
    "xref": "Finding duplicates",
    "consumers": "Graph and deltas",
    "migration": "Migration",
    "shapes": "Other shapes",
    "idling": "Idling, and S3",
    "features": "Each feature through each interface",
}
PAGE = ROOT / "docs/performance.md"
COLUMNS = ["Work", "Ours", "Against", "Result", "Target"]


def line(cells):
    return f"| {' | '.join(cells)} |\n"


def cells_of(row):
    if isinstance(row, list):
        return row
    verdict = {True: "met", False: "**missed**"}.get(row.is_met)
    return [row.work, row.ours, row.peer, row.result, f"{row.target}: {verdict}" if verdict else row.target]


def main(names):
    if unknown := set(names) - SUITES.keys():
        sys.exit(f"There is no suite {min(unknown)}: choose from {', '.join(SUITES)}.")
    for name in names or SUITES:
        suite = import_module(f"benchmarks.{name}")
        columns = getattr(suite, "COLUMNS", COLUMNS)
        table = line(columns) + "|---" * len(columns) + "|\n"
        for row in suite.run():
            print(text := line(cells_of(row)[: len(columns)]), end="", flush=True)
            table += text
        section = re.compile(rf"(^### {SUITES[name]}\n\n)(?:\|.*\n)*", re.MULTILINE)
        PAGE.write_text(section.sub(lambda match, table=table: match[1] + table, PAGE.read_text()))
        PAGE.with_suffix(".svg").write_text(chart.draw(PAGE.read_text()))


if __name__ == "__main__":
    main(sys.argv[1:])
