import hashlib
import json
import shutil

import dagster as dg
import pytest

from lakehouse_assets import Lake, build_definitions
from lakehouse_assets.exports.publish import Build
from lakehouse_assets.lake import layout
from lakehouse_assets.orchestration import due, partitions, ui
from lakehouse_assets.orchestration.metadata import key
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets_tests import kills, servers
from lakehouse_assets_tests.support import configure, entity, exported, lakehouse, lines

QUIET = "ingest: {extract: false}\nanalyze: {enabled: false}"


class Daemon:
    """Ticks the sensors as Dagster's daemon would, but leaves the runs to the test."""

    def __init__(self, lake, instance):
        self.instance, self.cursors = instance, {}
        self.lake = LakeResource(uri=lake.uri)
        self.definitions = build_definitions(self.lake, lake.project)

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
                with context:
                    result = sensor.evaluate_tick(context)
                self.cursors[sensor.name], self.said = result.cursor, result.skip_message
                for event in result.asset_events:
                    self.instance.report_runless_asset_event(event)
                asked |= {request.partition_key for request in result.run_requests}
        return asked

    def asks(self):
        return self.tick() | self.tick()

    def run(self, name, selection=None):
        """No name stands for the catalog alone."""
        job = self.definitions.resolve_job_def("build_dataset" if name else "build_catalog")
        return job.execute_in_process(
            None, self.instance, name, raise_on_error=False, asset_selection=selection
        ).success

    def status(self, asset="dataset_status"):
        names = self.instance.get_dynamic_partitions(partitions.NAME)
        found = self.instance.get_status_by_partition(key(asset), names, partitions.datasets)
        return {name: status and status.name for name, status in found.items()}

    def shown(self, asset, name):
        found = self.instance.fetch_materializations(dg.AssetRecordsFilter(key(asset), [name]), 100).records
        return [{label: item.value for label, item in each.asset_materialization.metadata.items()} for each in found]

    def settle(self, only=None):
        """Does each run that is asked for, until none is. Gives their datasets, each with whether it went well."""
        done, idle = [], 0
        while idle < 2:
            earlier = len(done)
            for sensor in [only] if only else [sensor.name for sensor in self.definitions.sensors]:
                done += [(name, self.run(name)) for name in self.tick(sensor)]
            idle = idle + 1 if len(done) == earlier else 0
            assert len(done) < 20
        return done


@pytest.fixture
def instance():
    """One that `make` does not know of."""
    with dg.instance_for_test({"telemetry": {"enabled": False}}, set_dagster_home=False) as found:
        yield found


def put_blob(dataset, content):
    dataset.folder.storage.write(layout.blob(hashlib.sha1(content).hexdigest()), content)


# MinIO takes minutes over these many small requests where it runs under QEMU.
@pytest.mark.parametrize("any_lake", ["disk", "moto"], indirect=True)
def test_each_change_asks_for_its_dataset_alone_and_a_run_asks_for_nothing(any_lake, instance, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    daemon, dataset = Daemon(any_lake, instance), any_lake.dataset("test")
    for name in ("test", "other"):
        configure(any_lake.dataset(name), QUIET)
    assert daemon.asks() == {"test", "other"} == set(instance.get_dynamic_partitions(partitions.NAME))
    any_lake.make()
    changes = (
        lambda: dataset.import_entities([entity("a"), entity("b")]),
        lambda: dataset.folder.storage.write("entities/statements/origin=x/a.json", lines(entity("c")).encode()),
        lambda: put_blob(dataset, b"by another tool"),
        lambda: dataset.add(tmp_path / "m.yml"),
        lambda: dataset.map(tmp_path / "t.csv", tmp_path / "m.yml"),
        lambda: dataset.decide("a", "b", "positive"),
    )
    # The first three show each way of noticing a change: by a record, by a listing, and by the slow scan.
    for change in changes[: 3 if dataset.folder.storage.is_remote else None]:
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
    monkeypatch.setattr(due, "RETRY_DELAYS", (0, 0, 0))
    dataset.folder.create()
    dataset.make()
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


def test_notifications_drive_the_sensor_and_odd_ones_do_no_harm(moto_uri, instance, monkeypatch):
    lake, sqs, bucket = Lake(moto_uri), servers.aws_client("sqs"), moto_uri.split("/")[2]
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


def test_every_schedule_is_evaluated_and_its_runs_work(lake, instance):
    names = ["one", "two"]
    for name in names:
        for id in "ab":
            lake.dataset(name).import_entities([entity(id)])
    instance.add_dynamic_partitions(partitions.NAME, names)
    definitions, done = build_definitions(lake.uri), []
    for schedule in definitions.schedules:
        with dg.build_schedule_context(instance, repository_def=definitions.get_repository_def()) as context:
            requests = schedule.evaluate_tick(context).run_requests
        for request in requests:
            job = definitions.resolve_job_def(schedule.job_name)
            assert job.execute_in_process(instance=instance, partition_key=request.partition_key).success
            done.append((schedule.name, request.partition_key))
    assert set(done) == {("hourly_catalog", None), ("weekly_compaction", "one"), ("weekly_compaction", "two")}
    assert [len(list(lake.dataset(name).folder.storage.keys("entities/statements"))) for name in names] == [1, 1]
    assert lake.catalog()["datasets"] == []


def counts(lake):
    return {entry["name"]: entry["entity_count"] for entry in lake.catalog()["datasets"]}


def test_an_export_that_was_built_alone_or_deleted_is_mended(lake, dataset, instance):
    daemon = Daemon(lake, instance)
    dataset.import_entities([entity("a")])
    dataset.make()

    def alone():
        dataset.import_entities([entity("b")])
        daemon.run("test", [key("exports/entities")])

    for harm in (alone, lambda: dataset.folder.storage.delete(["exports/statements.csv"])):
        harm()
        assert not dataset.is_published()
        assert daemon.settle() == [("test", True)]
        assert (dataset.is_published(), dataset.verify(), counts(lake)) == (True, [], {"test": 2})


def test_a_folder_that_is_removed_during_its_run_stays_gone_and_leaves_the_catalog(any_lake, instance, monkeypatch):
    daemon, storage, run = Daemon(any_lake, instance), any_lake.folder.storage, Build.__init__
    for name in ("kept", "test"):
        any_lake.dataset(name).import_entities([entity("a")])
    any_lake.make()
    any_lake.dataset("test").import_entities([entity("b")])

    def removing(*arguments):
        run(*arguments)
        storage.delete(storage.keys("test")) if storage.is_remote else shutil.rmtree(storage.locate("test"))

    monkeypatch.setattr(Build, "__init__", removing)
    assert daemon.settle() == [("test", False), (None, True)]
    assert (any_lake.names(), counts(any_lake)) == (["kept"], {"kept": 1})


def test_a_copied_dataset_is_published_under_its_new_name(lake, dataset, instance):
    dataset.import_entities([entity("a", name="Ann")])
    dataset.make()
    shutil.copytree(dataset.folder.storage.uri, lake.folder.storage.locate("copy"))
    assert ("copy", True) in Daemon(lake, instance).settle()
    assert (counts(lake), exported(lake.dataset("copy"))["a"]["datasets"]) == ({"copy": 1, "test": 1}, ["copy"])
    assert lake.dataset("copy").import_entities([entity("a", name="Ann")]).added == 0


def test_the_catalog_follows_a_backfill_in_which_a_dataset_failed(lake, instance):
    daemon = Daemon(lake, instance)
    per_dataset = [spec.key for spec in daemon.definitions.resolve_all_asset_specs() if spec.partitions_def]
    for name in ("one", "two", "low"):
        lake.dataset(name).import_entities([entity("a")])
    configure(lake.dataset("low"), "assertions: {min: {entity_count: 2}}")
    assert [daemon.run(name, per_dataset) for name in ("one", "two", "low")] == [True, True, False]
    assert daemon.settle("catalog_changes") == [(None, True)]
    assert counts(lake) == {"one": 1, "two": 1}


def test_a_new_dataset_below_its_minimum_is_tried_four_times_by_all_sensors_together(lake, instance, monkeypatch):
    monkeypatch.setattr(due, "RETRY_DELAYS", (0,) * len(due.RETRY_DELAYS))
    dataset = lake.dataset("test")
    configure(dataset, f"{QUIET}\nassertions: {{min: {{entity_count: 5}}}}")
    dataset.folder.storage.write("entities/statements/origin=x/a.json", lines(entity("a")).encode())
    dataset.add(__file__)
    monkeypatch.setattr(due, "_HANDOVER_SECONDS", 0)
    assert [run for run in Daemon(lake, instance).settle() if run[0]] == [("test", False)] * 4


def test_a_folder_that_can_be_no_dataset_is_named_with_the_reason(lake, instance):
    lake.folder.storage.write("Panama-Leak/entities/statements/origin=x/a.json", lines(entity("a")).encode())
    daemon = Daemon(lake, instance)
    assert daemon.tick("dataset_changes") == set()
    for said in (daemon.said, lakehouse(lake, "ls").stdout, *lake.make().warnings):
        assert "'Panama-Leak' can't name a dataset" in said and "panama_leak" in said


def test_what_python_built_is_shown_without_a_run_and_what_dagster_built_is_not_shown_twice(lake, dataset, instance):
    daemon = Daemon(lake, instance)
    for id in "ab":
        dataset.import_entities([entity(id, wings="2")])
        dataset.make()
        assert daemon.settle() == []
    assert [shown["entities"] for shown in daemon.shown("exports/entities", "test")] == [2, 1]
    for spec in daemon.definitions.resolve_all_asset_specs():
        assert instance.get_latest_materialization_event(spec.key), spec.key
    rejects = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key("translog"), "rejects"))
    assert (rejects.status.name, rejects.partition) == ("FAILED", "test")
    dataset.import_entities([entity("c")])
    assert daemon.settle() == [("test", True)]
    assert [shown["entities"] for shown in daemon.shown("exports/entities", "test")] == [3, 2, 1]


def test_a_failure_stays_until_it_is_mended_and_goes_with_its_dataset(lake, instance, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    daemon, paths = Daemon(lake, instance), {}
    for dataset in map(lake.dataset, ("mended", "removed")):
        dataset.import_entities([entity("a", name="Ann")])
        paths[dataset.name] = layout.mapping(dataset.map(tmp_path / "t.csv", tmp_path / "m.yml").checksum)
        dataset.folder.storage.write(paths[dataset.name], b"queries: 1")
    assert len(lake.make(check=False).errors) == 2
    assert sorted(daemon.settle()) == [("mended", False), ("removed", False)]
    lake.dataset("fine").import_entities([entity("a")])
    assert daemon.settle() == [("fine", True)]
    assert daemon.status() == {"fine": "MATERIALIZED", "mended": "FAILED", "removed": "FAILED"}
    lake.dataset("mended").folder.storage.write(paths["mended"], kills.MAPPING.encode())
    lake.make("mended")
    shutil.rmtree(lake.folder.storage.locate("removed"))
    assert daemon.settle() == [(None, True)]
    assert daemon.status() == {"fine": "MATERIALIZED", "mended": "MATERIALIZED"}
    assert (
        daemon.shown("translog", "removed")
        == instance.get_runs(dg.RunsFilter(tags={"dagster/partition": "removed"}))
        == []
    )


def test_a_purge_takes_what_was_shown_without_a_run_out_of_dagsters_storage(
    lake, dataset, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    (home := ui.home_of(lake.folder)).mkdir(parents=True)
    dataset.import_entities([entity("z", name="Zebulon Quill"), entity("z2", name="Zebulon Quill", wings="Quill")])
    dataset.make()

    def holders():
        return [path.name for path in home.rglob("*") if path.is_file() and b"Quill" in path.read_bytes()]

    with dg.DagsterInstance.from_config(str(home)) as instance:
        (daemon := Daemon(lake, instance)).tick("lake_state")
        xref = daemon.definitions.resolve_job_def("xref").execute_in_process(None, instance, "test")
        [output] = [event.step_output_data.metadata for event in xref.all_events if event.is_successful_output]
        assert output["best"].records[0].data["left"] == "Zebulon Quill" and holders()
        dataset.purge("z", "z2")
        assert holders() == []
        daemon.tick("lake_state")
        assert [shown["entities"] for shown in daemon.shown("exports/entities", "test")] == [0]
