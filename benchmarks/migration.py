"""Migrating a followthemoney-store, against importing the same entities from a file."""

import subprocess

from benchmarks import harness
from lakehouse_assets_tests.postgres import postgres
from lakehouse_assets_tests.sources.migration import TOOLS

LIMIT = 1.5
_RUNS = 3


def _best(script, **variables):
    timings = (harness.timed(script, LAKEHOUSE_URI=harness.fresh("migration-lake"), **variables) for _ in range(_RUNS))
    return min(timings, key=lambda timing: timing.seconds)


def run(count=300_000):
    subprocess.run(["bash", harness.ROOT / ".ci" / "migration-sources"], check=True)
    entities = harness.corpus("entities", count)
    imported = _best('lakehouse import bench "$FILE"', FILE=entities)
    with postgres() as url:
        stores = {
            "SQLite": f"sqlite:///{harness.fresh('migration-store')}/store",
            "PostgreSQL": url.replace("postgresql://", "postgresql+psycopg2://"),
        }
        for name, store in stores.items():
            write = '"$FTM" store write --db "$STORE" -d bench -o bulk -i "$FILE"'
            harness.timed(write, FTM=TOOLS / "ftm-store" / "bin" / "ftm", STORE=store, FILE=entities)
            migrated = _best('lakehouse migrate ftm-store "$STORE" bench', STORE=store)
            ratio = migrated.seconds / imported.seconds
            yield harness.Row(
                f"Migrate a store of {count:,} entities from {name}",
                str(migrated),
                f"lakehouse import: {imported}",
                f"{ratio:.2f}x the time",
                f"at most {LIMIT:g}x",
                ratio <= LIMIT,
            )
