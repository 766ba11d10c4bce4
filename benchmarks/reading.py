"""Looking up one entity, and what merges add to an export."""

import json
import shutil
import statistics
import time

from benchmarks.core import build
from benchmarks.harness import Row, at_most, corpus, fresh, medians, timed
from lakehouse_assets import Lake


def merge(lake, ids):
    """Merge each id of the first half with one of the second."""
    with (dump := lake / "merges.ijson").open("w") as out:
        for number, id_ in enumerate(ids):
            judgement = [f"NK-{ids[number % (len(ids) // 2)]}", id_, "positive", None, "benchmark", "2027-01-01"]
            print(json.dumps(judgement), file=out)
    Lake(lake).dataset("bench").load_judgements(dump)


def export(lake, file):
    """After the source was seen again, which changes the `last_seen` of every entity."""
    timed('lakehouse import bench "$FILE" --replace', LAKEHOUSE_URI=lake, FILE=file)
    return timed("lakehouse make bench", LAKEHOUSE_URI=lake)


def run():
    file, plain, lake = corpus("entities", 1_000_000), fresh("plain"), fresh("reading")
    with file.open() as lines:
        schemata = {item["id"]: item["schema"] for item in map(json.loads, lines) if item["schema"] != "LegalEntity"}
    people = sorted(id_ for id_, schema in schemata.items() if schema == "Person")
    companies = (id_ for id_, schema in schemata.items() if schema == "Company")
    for each in (plain, lake):
        build(each, file)
    merge(lake, people)

    def exports():
        (lake / "bench/entities/hashes/last.choices.parquet").unlink()
        return export(plain, file), export(lake, file), export(lake, file)

    export(lake, file)
    without, *merged = medians(exports)
    labels = "First export of 1,000,000 with 100,000 merges", "Each later export of all of them"
    for label, found in zip(labels, merged, strict=True):
        yield at_most(label, found, f"ours without: {without}", found.seconds / without.seconds, 1.3)

    def decide(folder):
        return timed(f"lakehouse decide bench {next(companies)} {next(companies)} positive", LAKEHOUSE_URI=folder)

    def decisions():
        shutil.rmtree(plain / "bench/resolver", ignore_errors=True)
        (plain / "bench/versions/manifests/judgements.json").unlink(missing_ok=True)
        return decide(plain), decide(lake)

    none, many = medians(decisions)
    work = f"One `decide`, with {len(people):,} judgements stored"
    yield at_most(work, many, f"ours with none: {none}", many.seconds / none.seconds, 1.5)
    fresh("plain")
    dataset = Lake(lake).dataset("bench")
    dataset.make()

    def lookup(id_):
        start = time.perf_counter()
        assert dataset.get(id_) is not None
        return (time.perf_counter() - start) * 1000

    median = statistics.median(map(lookup, people[::4000]))
    yield Row("`get` of a merged entity there, median", f"{median:.0f} ms", target="under 50 ms", is_met=median < 50)

    others = sorted((id_ for id_, schema in schemata.items() if schema != "Person"), key=schemata.get)
    merge(lake, others[::2] + others[1::2])
    yield Row("First export with every entity merged", str(timed("lakehouse make bench", LAKEHOUSE_URI=lake)))
    fresh("reading")
