"""Looking up one entity, and what merges add to an export."""

import json
import statistics
import time

from benchmarks.core import build
from benchmarks.harness import Row, corpus, fresh, timed
from lakehouse_assets import Lake


def merge(lake, ids):
    """Merge each id of the first half with one of the second, and publish that."""
    with (dump := lake / "merges.ijson").open("w") as out:
        for number, id_ in enumerate(ids):
            judgement = [f"NK-{ids[number % (len(ids) // 2)]}", id_, "positive", None, "benchmark", "2027-01-01"]
            print(json.dumps(judgement), file=out)
    Lake(lake).dataset("bench").load_judgements(dump)
    return timed("lakehouse make bench", LAKEHOUSE_URI=lake)


def run():
    file, lake = corpus("entities", 1_000_000), fresh("reading")
    build(lake, file)
    plain = timed("lakehouse make bench --force", LAKEHOUSE_URI=lake)
    with file.open() as lines:
        schemata = {item["id"]: item["schema"] for item in map(json.loads, lines) if item["schema"] != "LegalEntity"}
    people = sorted(id_ for id_, schema in schemata.items() if schema == "Person")
    merge(lake, people)
    dataset = Lake(lake).dataset("bench")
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

    others = sorted((id_ for id_, schema in schemata.items() if schema != "Person"), key=schemata.get)
    yield Row("The same export with every entity merged", str(merge(lake, others[::2] + others[1::2])))
