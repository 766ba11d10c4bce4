"""Looking up one entity, and what merges add to an export."""

import json
import statistics
import time

from benchmarks.core import build
from benchmarks.harness import Row, corpus, fresh, timed
from lakehouse_assets import Lake


def run():
    file, lake = corpus("entities", 1_000_000), fresh("reading")
    build(lake, file)
    plain = timed("lakehouse make bench --force", LAKEHOUSE_URI=lake)
    with file.open() as lines:
        people = sorted({item["id"] for item in map(json.loads, lines) if item["schema"] == "Person"})
    with (dump := lake / "merges.ijson").open("w") as out:
        for number, id_ in enumerate(people[:200_000]):
            print(json.dumps([f"NK-{number % 100_000}", id_, "positive", None, "benchmark", "2027-01-01"]), file=out)
    dataset = Lake(lake).dataset("bench")
    dataset.load_judgements(dump)
    timed("lakehouse make bench", LAKEHOUSE_URI=lake)
    merged = timed("lakehouse make bench --force", LAKEHOUSE_URI=lake)
    ratio = merged.seconds / plain.seconds
    yield Row(
        "Export of 1,000,000 with 100,000 merges",
        str(merged),
        f"ours without: {plain}",
        f"{ratio:.2f} times",
        "at most 1.5",
        ratio <= 1.5,
    )

    def lookup(id_):
        start = time.perf_counter()
        assert dataset.get(id_) is not None
        return (time.perf_counter() - start) * 1000

    median = statistics.median(map(lookup, people[::4000]))
    yield Row("`get` of a merged entity there, median", f"{median:.0f} ms", target="under 50 ms", is_met=median < 50)
