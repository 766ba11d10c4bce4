"""Shapes that the generator lacks, each beside the generator's own 100,000 entities."""

import json
import os
import random
import time

from benchmarks.core import build
from benchmarks.harness import Row, corpus, fresh, size_of, timed
from lakehouse_assets import Lake

DATASETS = int(os.environ.get("BENCH_DATASETS", "500"))


def written(path, entities):
    with path.open("w") as out:
        out.writelines(json.dumps(entity) + "\n" for entity in entities)
    return path


def in_pieces(pieces, origin=lambda number: None):
    """An import of each piece through Python, then one make."""
    lake, start = fresh("shapes"), time.perf_counter()
    for number, piece in enumerate(pieces):
        Lake(lake).dataset("bench").import_entities(piece, origin(number))
    each = (time.perf_counter() - start) / len(pieces) * 1000
    made, logged = timed("lakehouse make bench", LAKEHOUSE_URI=lake), size_of(lake / "bench/entities/translog")
    return f"{each:.0f} ms an import; make: {made}; translog: {logged >> 20:,} MB"


def dealt(entities, count, place):
    pieces = [[] for _ in range(count)]
    for number, entity in enumerate(entities):
        pieces[place(number, entity) % count].append(entity)
    return pieces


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
    origins = dealt(entities, 200, lambda number, _: number)
    yield Row("100,000 entities in 200 origins", in_pieces(origins, lambda number: f"origin{number}"), against)
    apart = dealt(entities, 1000, lambda _, entity: int(entity["id"], 16))
    yield Row("100,000 entities in 1,000 imports", in_pieces(apart), against)
    mixed = dealt(entities, 1000, lambda number, _: number)
    yield Row("The same, with a sixth of each import said before", in_pieces(mixed), against)

    lake = fresh("shapes")
    for number in range(DATASETS):
        Lake(lake).dataset(f"set{number}").import_entities(entities[number::5000])
    for label in (f"`make --all`, {DATASETS} datasets of 24 entities", "The same with nothing changed"):
        made = timed("lakehouse make --all", LAKEHOUSE_URI=lake)
        yield Row(label, str(made), result=f"{made.seconds / DATASETS:.2f} s each")
