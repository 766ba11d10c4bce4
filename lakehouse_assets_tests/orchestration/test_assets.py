import os
import subprocess

import dagster as dg
import polars as pl

from lakehouse_assets.orchestration import factory, keys, partitions
from lakehouse_assets.orchestration.io_managers import LakeFile
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets_tests.support import MATERIALIZE, ROOT, configure, entity, exported, lines

EXPORTS = [f"exports/{name}" for name in ("deltas", "documents", "entities", "graph", "statements", "statistics")]


def materialize(lake, selection=None, extra=(), **switches):
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions(partitions.NAME, ["test"])
    resources = factory.resources(LakeResource(uri=lake.uri, **switches))
    return dg.materialize([*factory.assets(), *extra], None, instance, resources, "test", selection=selection)


def versions(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key.to_user_string(): event.materialization.tags["dagster/data_version"] for event in events}


def test_the_asset_graph():
    definitions = factory.build_definitions()
    dg.Definitions.validate_loadable(definitions)
    specs = definitions.resolve_all_asset_specs()
    assert {
        spec.key.to_user_string(): sorted(dep.asset_key.to_user_string() for dep in spec.deps) for spec in specs
    } == {
        **{name: [] for name in ("archive", "mappings", "resolver", "statements/dropped")},
        "statements/mapped": ["archive", "mappings"],
        "statements/ingested": ["archive", "mappings"],
        "statements/analyzed": ["statements/dropped", "statements/ingested", "statements/mapped"],
        "translog": ["statements/analyzed"],
        **{name: ["resolver", "translog"] for name in EXPORTS},
        "dataset_index": EXPORTS,
        "search_index": ["dataset_index"],
        "catalog": ["dataset_index"],
    }
    assert all(spec.description for spec in specs)
    assert [spec.key for spec in specs if spec.partitions_def is None] == [keys.CATALOG]
    assert {sensor.default_status for sensor in definitions.sensors} == {dg.DefaultSensorStatus.RUNNING}


def test_the_dagster_cli_builds_a_folder_with_a_dropped_file_on_a_fresh_instance(any_lake, any_dataset):
    any_dataset.folder.storage.write(
        "entities/statements/origin=crawler/a.json", lines(entity("a", name="Ann")).encode()
    )
    done = subprocess.run(
        MATERIALIZE, env=os.environ | {"LAKEHOUSE_URI": any_lake.uri}, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "dummy-secret" not in done.stderr
    assert exported(any_dataset)["a"]["origin"] == ["crawler"]
    assert [entry["name"] for entry in any_lake.catalog()["datasets"]] == ["test"]


def test_assets_show_metadata_and_checks_and_keep_their_versions_until_something_changes(lake, dataset):
    dataset.import_entities([entity("a", name="Ann", wings="2"), entity("k"), entity("k", "Vessel")])
    first = materialize(lake)
    shown = {event.asset_key: event.materialization.metadata for event in first.get_asset_materialization_events()}
    assert shown[keys.ENTITIES]["entities"].value == 2
    assert '"caption":"Ann"' in shown[keys.ENTITIES]["preview"].value
    assert shown[keys.ENTITIES]["path"].value == dataset.folder.storage.locate("entities.ftm.json")
    assert {check.check_name for check in first.get_asset_check_evaluations() if not check.passed} == {
        "rejects",
        "schema_conflicts",
    }
    assert versions(materialize(lake)) == versions(first)
    dataset.import_entities([entity("b")])
    changed = {name for name, version in versions(materialize(lake)).items() if version != versions(first)[name]}
    assert {"translog", "exports/entities", "catalog"} <= changed
    assert not changed & {"archive", "resolver", "exports/documents"}


def test_one_export_can_be_built_alone(lake, dataset):
    dataset.import_entities([entity("a")])
    assert list(versions(materialize(lake, [keys.export("statistics")]))) == ["exports/statistics"]
    assert dataset.folder.storage.read_json("exports/statistics.json")["entity_count"] == 1
    assert dataset.folder.storage.read("entities.ftm.json") is None


def test_force_and_verify_are_run_config(lake, dataset):
    dataset.import_entities([entity("a")])
    materialize(lake)
    materialize(lake, force=True)
    assert len(list(dataset.folder.storage.keys("jobs/runs/export"))) == 2
    dataset.folder.storage.delete(dataset.folder.storage.keys("entities/statements"))
    checks = materialize(lake, [keys.DATASET_INDEX], verify=True).get_asset_check_evaluations()
    assert [check.check_name for check in checks if not check.passed] == ["integrity"]


def test_make_reports_the_same_whether_or_not_its_runs_are_recorded(lake, tmp_path_factory, monkeypatch):
    for name in ("large", "small"):
        lake.dataset(name).import_entities([entity("a"), entity("b")])
    configure(lake.dataset("large"), "assertions: {max: {entity_count: 1}}")
    unrecorded = lake.make()
    assert unrecorded.warnings == ["large: entities: 2 is above the maximum of 1."]
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path_factory.mktemp("home")))
    assert lake.make() == unrecorded
    with dg.DagsterInstance.get() as instance:
        assert instance.get_materialized_partitions(keys.DATASET_INDEX) == {"large", "small"}


def test_a_downstream_asset_gets_lazy_handles(lake, dataset):
    dataset.import_entities([entity("a", name="Ann")])

    @dg.asset(partitions_def=partitions.datasets, ins={"file": dg.AssetIn(keys.ENTITIES)})
    def mine(translog: pl.LazyFrame, file: LakeFile):
        return translog.filter(prop="name").collect()["value"].item(), len(file.open().readlines())

    assert materialize(lake, extra=[mine]).output_for_node("mine") == ("Ann", 1)
