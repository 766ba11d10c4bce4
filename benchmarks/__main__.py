"""`python -m benchmarks [SUITE...]` runs the benchmarks, and rewrites their rows in docs/performance.md."""

import re
import sys
from importlib import import_module

from benchmarks import chart
from benchmarks.harness import ROOT

SUITES = {
    "core": "Statements",
    "scale": "Scale",
    "reading": "Merges and look-ups",
    "ingest": "Documents",
    "analysis": "Analysis",
    "xref": "Finding duplicates",
    "consumers": "Graph and deltas",
    "migration": "Migration",
    "shapes": "Other shapes",
    "idling": "Idling, and S3",
}
PAGE = ROOT / "docs/performance.md"
HEAD = "| Work | Ours | Against | Result | Target |\n|---|---|---|---|---|\n"


def line(row):
    verdict = {True: "met", False: "**missed**"}.get(row.is_met)
    target = f"{row.target}: {verdict}" if verdict else row.target
    return f"| {row.work} | {row.ours} | {row.peer} | {row.result} | {target} |\n"


def main(names):
    if unknown := set(names) - SUITES.keys():
        sys.exit(f"There is no suite {min(unknown)}: choose from {', '.join(SUITES)}.")
    for name in names or SUITES:
        table = HEAD
        for row in import_module(f"benchmarks.{name}").run():
            print(line(row), end="", flush=True)
            table += line(row)
        section = re.compile(rf"(^### {SUITES[name]}\n\n)(?:\|.*\n)*", re.MULTILINE)
        PAGE.write_text(section.sub(lambda match, table=table: match[1] + table, PAGE.read_text()))
        PAGE.with_suffix(".svg").write_text(chart.draw(PAGE.read_text()))


if __name__ == "__main__":
    main(sys.argv[1:])
