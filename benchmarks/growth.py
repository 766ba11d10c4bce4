"""What a change costs in time and on the disk, beside the whole."""

import json
import os
import random
from unittest.mock import patch

from benchmarks.core import build, store_size
from benchmarks.harness import ENVIRONMENT, SEED, Row, at_most, corpus, fresh, medians, size_of, timed
from lakehouse_assets import Lake
from lakehouse_assets_tests import servers

CONFIG = b"publish: {graph: true, compression: zstd}"


def added(uri):
    """The first build, the one after a small change, and the share of the entities that this rendered."""
    storage = Lake(uri).dataset("bench").folder.storage
    storage.write("config.yml", CONFIG)
    timings = build(uri, corpus("entities", 1_000_000)), build(uri, corpus("entities", 100, seed=1))
    return timings, storage.read_json(max(storage.keys("jobs/runs/export")))["rendered"] / 1_000_100


def small_change():
    whole, small = medians(lambda: added(fresh("growth"))[0])
    work = "100 entities added to a million, with zstd and the graph"
    yield at_most(work, small, f"the full build: {whole}", small.seconds / whole.seconds, 1 / 3)
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}
    with servers.moto() as endpoint:
        keys |= {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}
        with patch.dict(os.environ, keys), patch.dict(ENVIRONMENT, keys):
            servers.aws_client("s3").create_bucket(Bucket="growth")
            (whole, small), share = added("s3://growth/lake")
    result = f"{share:.1%} of the entities rendered"
    yield Row(
        "The same on moto's S3, one run", str(small), f"the full build: {whole}", result, "at most 5%", share <= 0.05
    )


def megabytes(size):
    return f"{size / 2**20:.1f} MB"


def history():
    file, rng = corpus("entities", 50_000), random.Random(SEED)
    entities = list(map(json.loads, file.read_text().splitlines()))
    for count in (50, 250):
        dataset = Lake(lake := fresh("growth")).dataset("bench")
        dataset.import_files(file)
        before = store_size(lake)
        for _ in range(200):
            dataset.import_entities(rng.sample(entities, count))
        after, work = store_size(lake), f"Statements and translog after 200 imports of {count} that overlap 50,000"
        yield at_most(work, megabytes(after), f"before: {megabytes(before)}", after / before, 2)

    lake, sizes = fresh("growth"), []
    for _ in range(15):
        build(lake, file, "--replace")
        sizes.append(size_of(lake))
    versions, work = len(Lake(lake).dataset("bench").versions()), "The lake after the same file was replaced 15 times"
    after, first = f"{megabytes(sizes[-1])}, versions: {versions}", f"after the first: {megabytes(sizes[0])}"
    row = at_most(work, after, first, sizes[-1] / sizes[0], 1.3)
    row.target, row.is_met = f"{row.target}, and 1 version", row.is_met and versions == 1
    yield row


def many_datasets():
    entities = list(map(json.loads, corpus("entities", 50_000).read_text().splitlines()))
    one, many, sizes = Lake(fresh("one")), Lake(folder := fresh("growth")), {}
    one.dataset("set1").import_entities(entities[1::2500])
    one.make()
    for number in range(1, 101):
        many.dataset(f"set{number}").import_entities(entities[number::2500])
        many.make(f"set{number}")
        sizes[number] = size_of(folder / "versions")
    alone, all_ = medians(lambda: [timed("lakehouse make --all", LAKEHOUSE_URI=lake.uri) for lake in (one, many)])
    yield at_most("`make --all` on 100 unchanged datasets", all_, f"on one: {alone}", all_.seconds / alone.seconds, 2)
    ratio, work = sizes[100] / sizes[25], "The catalog's history after 100 datasets were built in turn"
    against = f"after 25: {sizes[25] >> 10} KB"
    yield Row(work, f"{sizes[100] >> 10} KB", against, f"{ratio:.1f} times", "linear, about 4", ratio <= 5)


def run():
    yield from small_change()
    yield from history()
    yield from many_datasets()
