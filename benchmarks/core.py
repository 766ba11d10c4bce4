"""Importing, updating, mapping and exporting, beside ftm-lakehouse."""

import sys

from benchmarks.harness import TOOLS, Row, corpus, fresh, peer, peer_script, size_of, timed, versus

PEER = "ftm-lakehouse"
IMPORT_AND_MAKE = 'lakehouse import bench "$FILE" $FLAGS; lakehouse make bench'
EMPTY_RUN = "import dagster as dg; dg.materialize([dg.asset(name='empty')(lambda: None)])"
PYTHON = "import sys, lakehouse_assets as l; d = l.Lake().dataset('bench'); d.import_files(sys.argv[1]); d.make()"
MATERIALIZE = "dagster asset materialize -m lakehouse_assets.definitions --select '*' --partition bench"
DROP = 'to="$LAKEHOUSE_URI/bench/entities/statements/origin=drop"; mkdir -p "$to"; cp -p "$FILE" "$to"'


def build(lake, file, flags=""):
    return timed(IMPORT_AND_MAKE, LAKEHOUSE_URI=lake, FILE=file, FLAGS=flags)


def interfaces(label, file, theirs, target):
    """The same work through Python and through Dagster's own command."""
    python = timed(f'{sys.executable} -c "{PYTHON}" "$FILE"', LAKEHOUSE_URI=fresh("other"), FILE=file)
    yield versus(f"{label}, in Python", python, theirs, PEER, target)
    lake = fresh("other")
    timed(DROP, LAKEHOUSE_URI=lake, FILE=file)
    yield versus(
        f"{label}, by `dagster asset materialize`", timed(MATERIALIZE, LAKEHOUSE_URI=lake), theirs, PEER, target
    )


def million():
    file, few, lake, their_lake = (
        corpus("entities", 1_000_000),
        corpus("entities", 100, seed=1),
        fresh("core"),
        fresh("peer"),
    )
    theirs, ours = peer_script(their_lake, file), build(lake, file)
    row = versus("Import and make, 1,000,000 entities", ours, theirs, PEER, 5)
    row.target, row.is_met = "5x, 3 GB", row.is_met and ours.peak_mb <= 3000
    yield row
    used = sum(size_of(lake / "bench/entities" / folder) for folder in ("statements", "translog"))
    limit = sum(map(size_of, their_lake.glob("**/statements")))
    sizes = f"{used >> 20} MB", f"{PEER}: {limit >> 20} MB"
    yield Row(
        "Disk for its statements and translog", *sizes, f"{used / limit:.2f} times", "at most 1.6", used <= 1.6 * limit
    )
    idle, empty = timed("lakehouse make bench", LAKEHOUSE_URI=lake), timed(f'{sys.executable} -c "{EMPTY_RUN}"')
    above = idle.seconds - empty.seconds
    yield Row(
        "`make` with nothing changed",
        str(idle),
        f"empty Dagster run: {empty}",
        f"{above:+.1f} s",
        "at most +1 s",
        above <= 1,
    )
    yield versus("100 entities added to them, then make", build(lake, few), peer_script(their_lake, few), PEER, 6)
    yield from interfaces("1,000,000 entities", file, theirs, 5)


def run():
    small = corpus("entities", 500)
    theirs = peer("fast", small)
    yield versus("Import and make, 500 entities", build(fresh("core"), small), theirs, PEER, 1)
    yield from interfaces("500 entities", small, theirs, 1)
    yield from million()

    old, new, lake = corpus("entities", 300_000), corpus("entities", 300_000, 0.01), fresh("core")
    build(lake, old)
    yield versus(
        "1% of 300,000 changed: replace and make", build(lake, new, "--replace"), peer("update", old, new), PEER, 5
    )

    table, mapping = corpus("table", 300_000), TOOLS / "register.mapping.yml"
    ours = timed('lakehouse map bench "$A" "$B"; lakehouse make bench', LAKEHOUSE_URI=fresh("core"), A=table, B=mapping)
    yield versus("Map and make, 300,000 rows", ours, peer("mapping", mapping, table), PEER, 5)
