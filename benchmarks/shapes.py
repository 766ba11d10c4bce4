"""Shapes that the generator lacks, each beside the generator's own 100,000 entities."""

import json
import os
import random
import time

from benchmarks.core import build
from benchmarks.harness import Row, corpus, fresh, timed
from lakehouse_assets import Lake

DATASETS = int(os.environ.get("BENCH_DATASETS", "500"))


def written(path, entities):
    with path.open("w") as out:
        out.writelines(json.dumps(entity) + "\n" for entity in entities)
    return path


def in_pieces(entities, count, origin):
    """So many imports through Python, then one make."""
    lake, start = fresh("shapes"), time.perf_counter()
    for number in range(count):
        Lake(lake).dataset("bench").import_entities(entities[number::count], origin(number))
    each = (time.perf_counter() - start) / count * 1000
    return f"{each:.0f} ms an import; make: {timed('lakehouse make bench', LAKEHOUSE_URI=lake)}"


def run():
    file, inputs, lake = corpus("entities", 100_000), fresh("shape-inputs"), fresh("shapes")
    usual = build(lake, file)
    statements = (lake / "bench/exports/statements.csv").rename(inputs / "statements.csv")
    entities = [json.loads(line) for line in file.read_text().splitlines()]
    words = [
        word for entity in entities[:5000] for name in entity["properties"].get("name", []) for word in name.split()
    ]
    rng = random.Random(1)
    shapes = {
        "the same as statement CSV": statements,
        "the same with a long shared id prefix": written(
            inputs / "prefix", (item | {"id": "register-" * 8 + item["id"]} for item in entities)
        ),
        "one entity with 100,000 values": written(
            inputs / "wide",
            [{"id": "wide", "schema": "Person", "properties": {"name": [f"Name {n}" for n in range(100_000)]}}],
        ),
        "300 pages of 1 MB of text": written(
            inputs / "text",
            (
                {"id": str(n), "schema": "Page", "properties": {"bodyText": [" ".join(rng.choices(words, k=110_000))]}}
                for n in range(300)
            ),
        ),
    }
    against = f"100,000 entities: {usual}"
    for label, path in shapes.items():
        yield Row(f"Import and make, {label}", str(build(fresh("shapes"), path)), against)
    yield Row("100,000 entities in 200 origins", in_pieces(entities, 200, lambda number: f"origin{number}"), against)
    yield Row("100,000 entities in 1,000 imports", in_pieces(entities, 1000, lambda _: None), against)

    lake = fresh("shapes")
    for number in range(DATASETS):
        Lake(lake).dataset(f"set{number}").import_entities(entities[number::5000])
    yield Row(f"`make --all`, {DATASETS} small datasets", str(timed("lakehouse make --all", LAKEHOUSE_URI=lake)))
