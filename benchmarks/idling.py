"""What it costs when nothing has changed: a tick of the sensors, and requests to S3."""

import hashlib
import os
import shutil
import time
from unittest.mock import patch

import dagster as dg

from benchmarks.core import build
from benchmarks.harness import ENVIRONMENT, Row, corpus, fresh
from lakehouse_assets import Lake
from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import definitions
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.parallel import threaded
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests import servers

CONFIG = b"ingest: {extract: false}"


def idle_tick(lake):
    """The seconds that each polling sensor takes. The slow scan of archives is not one of them."""
    resource, seconds = LakeResource(uri=lake.uri), []
    defs = definitions.build_definitions(resource)
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        instance.add_dynamic_partitions("dataset", lake.names())
        for sensor in (sensor for sensor in defs.sensors if sensor.name.endswith("_changes")):
            context = dg.build_sensor_context(instance, definitions=defs, resources={"lake": resource})
            start = time.perf_counter()
            with context:
                result = sensor.evaluate_tick(context)
            seconds.append(time.perf_counter() - start)
            assert not result.run_requests and result.cursor in ("{}", None), sensor.name
    return seconds


def fill(dataset, numbers):
    def put(number):
        dataset.folder.storage.write(layout.blob(hashlib.sha1(b"%d" % number).hexdigest()), b"%d" % number)

    list(threaded(put, numbers, 8))
    dataset.folder.tags.mark(layout.ARCHIVE)


def on_disk():
    lake = Lake(folder := fresh("idling"))
    dataset = lake.dataset("set0")
    dataset.folder.storage.write("config.yml", CONFIG)
    dataset.import_files(corpus("entities", 500))
    fill(dataset, range(500))
    dataset.make()
    for number in range(1, 200):
        shutil.copytree(folder / "set0", folder / f"set{number}")
    lake.make()
    total = sum(idle_tick(lake))
    work = "An idle tick of the five sensors, 200 datasets and 100,000 files"
    yield Row(work, f"{total:.2f} s", target="under 2 s", is_met=total < 2)


def on_s3():
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_DEFAULT_REGION": "us-east-1"}
    with servers.moto() as server, servers.proxy(server) as (endpoint, requests):
        keys |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": server}
        with patch.dict(os.environ, keys), patch.dict(ENVIRONMENT, keys):
            servers.aws_client("s3").create_bucket(Bucket="bench")
            file = corpus("entities", 100_000)
            remote, local = build("s3://bench/timed", file), build(fresh("idling"), file)
            yield Row("Import and make, 100,000 entities, on moto's S3", str(remote), f"ours on disk: {local}")

            def count(work):
                with patch.dict(os.environ, AWS_ENDPOINT_URL=endpoint):
                    lake = Lake("s3://bench/counted")
                    requests.clear()
                    work(lake)
                    return len(requests)

            dataset = Lake("s3://bench/counted").dataset("bench")
            dataset.folder.storage.write("config.yml", CONFIG)
            dataset.import_files(file)
            yield Row("S3 requests for a build of 100,000 entities", str(count(Lake.make)))
            found = []
            for numbers in (range(1000), range(1000, 2100)):
                fill(dataset, numbers)
                dataset.make()
                # Each commit since the last checkpoint costs requests too, and only the archive is to vary.
                translog = Translog(dataset.folder)
                translog.checkpoint(translog.manifest)
                found.append((count(Lake.make), count(idle_tick)))
            for label, few, many in zip(("a run with no change", "an idle tick"), *found, strict=True):
                yield Row(
                    f"S3 requests for {label}",
                    f"{few} with 1,000 files, {many} with 2,100",
                    "",
                    "",
                    "no growth",
                    many <= few,
                )


def run():
    yield from on_disk()
    yield from on_s3()
