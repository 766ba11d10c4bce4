import hashlib
import json

import dagster as dg
import pytest

from lakehouse_assets import Lake
from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import factory, jobs, partitions, watch
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets_tests import kills, servers
from lakehouse_assets_tests.support import configure, entity, lines

QUIET = "ingest: {extract: false}\nanalyze: {enabled: false}"


class Daemon:
    """Ticks the sensors as Dagster's daemon would, but leaves the runs to the test."""

    def __init__(self, lake, instance):
        self.instance, self.cursors = instance, {}
        self.lake = LakeResource(uri=lake.uri)
        self.definitions = factory.build_definitions(self.lake)

    def tick(self, only=None):
        asked = set()
        for sensor in self.definitions.sensors:
            if only in (None, sensor.name):
                cursor = None if sensor.name == "archive_scan" else self.cursors.get(sensor.name)
                context = dg.build_sensor_context(
                    self.instance,
                    cursor,
                    definitions=self.definitions,
                    resources={"lake": self.lake},
                    instance_ref=self.instance.get_ref(),
                )
                result = sensor.evaluate_tick(context)
                self.cursors[sensor.name] = result.cursor
                asked |= {request.partition_key for request in result.run_requests}
        return asked

    def asks(self):
        return self.tick() | self.tick()


@pytest.fixture
def instance():
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as found:
        yield found


def put_blob(dataset, content):
    dataset.folder.storage.write(layout.blob(hashlib.sha1(content).hexdigest()), content)


def test_each_change_asks_for_its_dataset_alone_and_a_run_asks_for_nothing(any_lake, instance, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    daemon, dataset = Daemon(any_lake, instance), any_lake.dataset("test")
    for name in ("test", "other"):
        configure(any_lake.dataset(name), QUIET)
    assert daemon.asks() == {"test", "other"} == set(instance.get_dynamic_partitions(partitions.NAME))
    any_lake.make()
    for change in (
        lambda: dataset.import_entities([entity("a"), entity("b")]),
        lambda: dataset.folder.storage.write("entities/statements/origin=x/a.json", lines(entity("c")).encode()),
        lambda: dataset.add(tmp_path / "m.yml"),
        lambda: put_blob(dataset, b"by another tool"),
        lambda: dataset.map(tmp_path / "t.csv", tmp_path / "m.yml"),
        lambda: dataset.decide("a", "b", "positive"),
    ):
        assert daemon.tick() == set()
        change()
        assert daemon.asks() == {"test"}
        dataset.make()
    assert daemon.asks() == set()


def test_a_growing_file_is_waited_for(lake, dataset, instance):
    dataset.folder.create()
    dataset.make()
    daemon = Daemon(lake, instance)
    for count in (1, 2, 3):
        dataset.folder.storage.write("entities/statements/origin=x/a.json", lines(*[entity("a")] * count).encode())
        assert daemon.tick() == set()
    assert daemon.tick() == {"test"}


def test_a_failing_dataset_is_retried_a_bounded_number_of_times_but_not_while_it_runs(
    lake, dataset, instance, monkeypatch
):
    monkeypatch.setattr(watch, "RETRY_DELAYS", (0, 0, 0))
    dataset.import_entities([entity("a")])
    daemon = Daemon(lake, instance)
    assert [bool(daemon.tick("statement_changes")) for _ in range(5)] == [True] * 3 + [False] * 2
    dataset.import_entities([entity("b")])
    run = instance.add_run(
        dg.DagsterRun("build_dataset", status=dg.DagsterRunStatus.STARTED, tags={"dagster/partition": "test"})
    )
    assert daemon.tick("statement_changes") == set()
    instance.report_run_failed(run)
    assert daemon.tick("statement_changes") == {"test"}


def test_notifications_drive_the_sensor_and_odd_ones_do_no_harm(s3_uri, instance, monkeypatch):
    lake, sqs, bucket = Lake(s3_uri), servers.aws_client("sqs"), s3_uri.split("/")[2]
    url = sqs.create_queue(QueueName=bucket)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    dataset = lake.dataset("test")
    configure(dataset, QUIET)
    dataset.make()
    events = {"QueueConfigurations": [{"QueueArn": arn, "Events": ["s3:ObjectCreated:*"]}]}
    servers.aws_client("s3").put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration=events)
    monkeypatch.setenv("LAKEHOUSE_SQS_URL", url)
    daemon = Daemon(lake, instance)
    assert daemon.tick("bucket_notifications") == set()
    put_blob(dataset, b"by another tool")
    assert daemon.tick("bucket_notifications") == {"test"}
    dataset.make()
    late = {"Records": [{"s3": {"bucket": {"name": bucket}, "object": {"key": "lake/test/archive/x/blob"}}}]}
    for body in (json.dumps(late), json.dumps(late), "not json", json.dumps(late).replace("/test/", "/gone/")):
        sqs.send_message(QueueUrl=url, MessageBody=body)
    assert daemon.tick("bucket_notifications") == set()
    dataset.import_entities([entity("a")])
    sqs.purge_queue(QueueUrl=url)
    assert (daemon.tick("bucket_notifications"), daemon.tick()) == (set(), {"test"})


def test_the_schedules_compact_each_dataset_and_rebuild_the_catalog(lake, dataset, instance):
    for id in "ab":
        dataset.import_entities([entity(id)])
    instance.add_dynamic_partitions(partitions.NAME, ["test"])
    definitions = factory.build_definitions(LakeResource(uri=lake.uri))
    [request] = jobs.weekly_compaction(dg.build_schedule_context(instance))
    assert (
        definitions.resolve_job_def("compact_dataset")
        .execute_in_process(instance=instance, partition_key=request.partition_key)
        .success
    )
    assert len(list(dataset.folder.storage.keys("entities/statements"))) == 1
    assert definitions.resolve_job_def(jobs.hourly_catalog.job_name).execute_in_process(instance=instance).success
    assert lake.catalog()["datasets"] == []
