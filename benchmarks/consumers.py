"""What publishing for consumers costs: the graph beside followthemoney's, and the deltas' share of a build."""

import shutil
import sys
from collections import Counter

from benchmarks import harness
from benchmarks.harness import Row, timed

ROUNDS = 3
DELTA_SHARE = 0.15


def graph(count):
    entities, folder = harness.corpus("entities", count), harness.fresh("graph")
    lake = {"LAKEHOUSE_URI": folder / "lake"}
    timed('lakehouse import register "$IN"; lakehouse make register', IN=entities, **lake)
    dataset = folder / "lake/register"
    (dataset / "config.yml").write_text("publish: {graph: true}\n")
    ours = timed("lakehouse make register", **lake)
    assert (dataset / "exports/graph.cypher").stat().st_size
    peer = timed('ftm export-cypher -i "$IN" -o "$OUT"', IN=dataset / "entities.ftm.json", OUT=folder / "ftm.cypher")
    shutil.rmtree(folder)
    return harness.versus(f"graph.cypher of {count:,} entities", ours, peer, "ftm export-cypher", 5)


def _delta_share(work, lake):
    """Build copies of the lake in turn with and without deltas, and keep the best time of each."""
    copy, timings = lake.with_name("copy"), {"with": [], "without": []}
    for _ in range(ROUNDS):
        for deltas, found in timings.items():
            shutil.copytree(lake, copy)
            command = f'cd "$ROOT"; python -m benchmarks.consumers {deltas}'
            found.append(timed(command, ROOT=harness.ROOT, LAKEHOUSE_URI=copy))
            shutil.rmtree(copy)
    full, bare = (min(found, key=lambda timing: timing.seconds) for found in timings.values())
    share = full.seconds / bare.seconds - 1
    return Row(work, str(full), f"without deltas: {bare}", f"{share:+.0%}", f"+{DELTA_SHARE:.0%}", share <= DELTA_SHARE)


def deltas(count):
    lake = harness.fresh("deltas") / "lake"
    timed('lakehouse import register "$IN"', IN=harness.corpus("entities", count), LAKEHOUSE_URI=lake)
    yield _delta_share(f"Deltas in the first build of {count:,} entities", lake)
    changed = harness.corpus("entities", count, 0.01)
    timed('lakehouse make register; lakehouse import register "$IN" --replace', IN=changed, LAKEHOUSE_URI=lake)
    yield _delta_share(f"Deltas in a build of {count:,} entities, 1% changed", lake)
    shutil.rmtree(lake.parent)


def run(count=300_000):
    yield graph(count)
    yield from deltas(count)


def _build(with_deltas):
    """No setting turns deltas off, so the baseline is a build with their hashing and rendering cut out."""
    import polars as pl

    from lakehouse_assets import Lake
    from lakehouse_assets.exports import deltas

    if not with_deltas:
        deltas.hashes = lambda entities: entities.heads.select("id", "schema", hash=pl.lit(0, pl.UInt64))
        deltas.render = lambda *_: (b"", Counter())
    Lake().make("register")


if __name__ == "__main__":
    _build(sys.argv[1] == "with")
