"""Importing, updating, mapping and exporting, beside ftm-lakehouse."""

import sys

from benchmarks.harness import TOOLS, Row, at_most, corpus, fresh, medians, peer, peer_script, size_of, timed, versus

PEER = "ftm-lakehouse"
IMPORT_AND_MAKE = 'lakehouse import bench "$FILE" $FLAGS; lakehouse make bench'
EMPTY_RUN = "import dagster as dg; dg.materialize([dg.asset(name='empty')(lambda: None)])"
PYTHON = "import sys, lakehouse_assets as l; d = l.Lake().dataset('bench'); d.import_files(sys.argv[1]); d.make()"
MATERIALIZE = "dagster asset materialize -m lakehouse_assets.definitions --select '*' --partition bench"
DROP = 'to="$LAKEHOUSE_URI/bench/entities/statements/origin=drop"; mkdir -p "$to"; cp -p "$FILE" "$to"'


def build(lake, file, flags=""):
    return timed(IMPORT_AND_MAKE, LAKEHOUSE_URI=lake, FILE=file, FLAGS=flags)


def store_size(lake):
    return sum(size_of(lake / "bench/entities" / folder) for folder in ("statements", "translog"))


def interfaces(label, file, theirs, target):
    """The same work through Python and through Dagster's own command."""

    def measure():
        python = timed(f'{sys.executable} -c "{PYTHON}" "$FILE"', LAKEHOUSE_URI=fresh("other"), FILE=file)
        timed(DROP, LAKEHOUSE_URI=(lake := fresh("other")), FILE=file)
        return python, timed(MATERIALIZE, LAKEHOUSE_URI=lake)

    for way, ours in zip(("in Python", "by `dagster asset materialize`"), medians(measure), strict=True):
        yield versus(f"{label}, {way}", ours, theirs, PEER, target)


def million():
    file, few = corpus("entities", 1_000_000), corpus("entities", 100, seed=1)
    sizes = []

    def measure():
        lake, their_lake = fresh("core"), fresh("peer")
        whole = build(lake, file), peer_script(their_lake, file)
        sizes.append(store_size(lake))
        sizes.append(sum(map(size_of, their_lake.glob("**/statements"))))
        idle, empty = timed("lakehouse make bench", LAKEHOUSE_URI=lake), timed(f'{sys.executable} -c "{EMPTY_RUN}"')
        return *whole, idle, empty, build(lake, few), peer_script(their_lake, few)

    ours, theirs, idle, empty, *added = medians(measure)
    yield versus("Import and make, 1,000,000 entities", ours, theirs, PEER, 10)
    used, limit = sizes[:2]
    yield at_most(
        "Disk for its statements and translog", f"{used >> 20} MB", f"{PEER}: {limit >> 20} MB", used / limit, 1.6
    )
    above = idle.seconds - empty.seconds
    against = f"empty Dagster run: {empty}"
    yield Row("`make` with nothing changed", str(idle), against, f"{above:+.1f} s", "at most +1 s", above <= 1)
    yield versus("100 entities added to them, then make", *added, PEER, 6)
    yield from interfaces("1,000,000 entities", file, theirs, 10)


def run():
    small = corpus("entities", 500)
    ours, theirs = medians(lambda: (build(fresh("core"), small), peer("fast", small)))
    yield versus("Import and make, 500 entities", ours, theirs, PEER, 1)
    yield from interfaces("500 entities", small, theirs, 1)
    yield from million()

    old, new = corpus("entities", 300_000), corpus("entities", 300_000, 0.01)

    def update():
        build(lake := fresh("core"), old)
        return build(lake, new, "--replace"), peer("update", old, new)

    yield versus("1% of 300,000 changed: replace and make", *medians(update), PEER, 10)

    table, mapping = corpus("table", 300_000), TOOLS / "register.mapping.yml"
    script = 'lakehouse map bench "$A" "$B"; lakehouse make bench'
    mapped = medians(
        lambda: (timed(script, LAKEHOUSE_URI=fresh("core"), A=table, B=mapping), peer("mapping", mapping, table))
    )
    yield versus("Map and make, 300,000 rows", *mapped, PEER, 10)
