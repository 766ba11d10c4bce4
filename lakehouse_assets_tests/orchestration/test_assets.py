import os
import pickle
import subprocess

import dagster as dg
import polars as pl

import lakehouse_assets.definitions
from lakehouse_assets import Lake, build_definitions
from lakehouse_assets.orchestration import partitions
from lakehouse_assets.orchestration.io_managers import LakeFile
from lakehouse_assets.orchestration.metadata import key
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets_tests import kills
from lakehouse_assets_tests.support import BIN, MATERIALIZE, ROOT, configure, entity, exported, lines

EXPORTS = [f"exports/{name}" for name in ("deltas", "documents", "entities", "graph", "statements", "statistics")]


def materialize(lake, selection=None, extra=(), instance=None, name="test", **switches):
    instance = instance or dg.DagsterInstance.ephemeral()
    defs = build_definitions(LakeResource(uri=lake.uri, **switches), lake.project)
    job = dg.Definitions.merge(defs, dg.Definitions(extra)).resolve_implicit_global_asset_job_def()
    selection = selection and list(map(key, selection))
    return job.execute_in_process(None, instance, name, raise_on_error=False, asset_selection=selection)


def reasons(result):
    return [event.step_failure_data.user_failure_data.description for event in result.get_step_failure_events()]


def versions(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key.to_user_string(): event.materialization.tags["dagster/data_version"] for event in events}


def test_the_asset_graph():
    defs = build_definitions()
    dg.Definitions.validate_loadable(defs)
    specs = defs.resolve_all_asset_specs()
    assert {
        spec.key.to_user_string(): sorted(dep.asset_key.to_user_string() for dep in spec.deps) for spec in specs
    } == {
        **{name: [] for name in ("archive", "mappings", "resolver", "statements/dropped")},
        "statements/sourced": ["archive"],
        "statements/mapped": ["archive", "mappings"],
        "statements/ingested": ["archive", "mappings"],
        "statements/linked": ["statements/ingested"],
        "statements/analyzed": ["statements/dropped", "statements/ingested", "statements/mapped", "statements/sourced"],
        "statements/translated": ["statements/analyzed"],
        "translog": ["statements/linked", "statements/translated"],
        **{name: ["resolver", "translog"] for name in EXPORTS},
        "dataset_index": EXPORTS,
        "search_index": ["dataset_index"],
        "vectors": ["dataset_index"],
        "dataset_status": ["search_index", "vectors"],
        "catalog": ["dataset_index"],
    }
    assert all(spec.description for spec in specs)
    assert [spec.key for spec in specs if spec.partitions_def is None] == [key("catalog")]
    assert {sensor.default_status for sensor in defs.sensors} == {dg.DefaultSensorStatus.RUNNING}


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
    assert shown[key("exports/entities")]["entities"].value == 2
    assert [row.data["caption"] for row in shown[key("exports/entities")]["preview"].records] == ["Ann", "Person"]
    assert shown[key("exports/entities")]["path"].value == dataset.folder.storage.locate("entities.ftm.json")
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
    assert list(versions(materialize(lake, ["exports/statistics"]))) == ["exports/statistics"]
    assert dataset.folder.storage.read_json("exports/statistics.json")["entity_count"] == 1
    assert dataset.folder.storage.read("entities.ftm.json") is None


def test_force_and_verify_are_run_config(lake, dataset):
    dataset.import_entities([entity("a")])
    materialize(lake)
    materialize(lake, force=True)
    assert len(list(dataset.folder.storage.keys("jobs/runs/export"))) == 2
    dataset.folder.storage.delete(dataset.folder.storage.keys("entities/statements"))
    checks = materialize(lake, ["dataset_index"], verify=True).get_asset_check_evaluations()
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
        assert instance.get_materialized_partitions(key("dataset_index")) == {"large", "small"}


def test_a_downstream_asset_gets_lazy_handles(lake, dataset):
    dataset.import_entities([entity("a", name="Ann")])

    @dg.asset(partitions_def=partitions.datasets, ins={"file": dg.AssetIn(key("exports/entities"))})
    def mine(translog: pl.LazyFrame, file: LakeFile):
        return translog.filter(prop="name").collect()["value"].item(), len(file.open().readlines())

    assert materialize(lake, extra=[mine]).output_for_node("mine") == ("Ann", 1)


def test_compressed_exports_have_previews_too_and_none_shows_what_a_document_says(lake, dataset):
    dataset.import_entities([entity("a", name="Ann"), entity("d", "PlainText", fileName="Secret", bodyText="Secret")])
    configure(dataset, "publish: {compression: zstd}\nanalyze: {enabled: false}")
    events = materialize(lake).get_asset_materialization_events()
    shown = {event.asset_key.path[-1]: event.materialization.metadata for event in events}
    previews = {
        name: [row.data for row in found["preview"].records] for name, found in shown.items() if "preview" in found
    }
    assert previews.keys() == {"entities", "statements", "statistics", "documents", "catalog"}
    assert previews["statements"][0]["value"] == "Ann" and "Secret" not in str(shown)


def test_a_stage_as_an_input_has_only_its_own_statements(lake, dataset, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.import_entities([entity("a", name="Ann")])
    dataset.folder.storage.write("entities/statements/origin=x:y/a.json", lines(entity("d", name="Di")).encode())
    stages = {name: dg.AssetIn(["statements", name]) for name in ("mapped", "dropped", "ingested")}

    @dg.asset(partitions_def=partitions.datasets, ins=stages)
    def mine(**given):
        return {name: rows.filter(prop="name").collect()["value"].to_list() for name, rows in given.items()}

    found = materialize(lake, extra=[mine]).output_for_node("mine")
    assert found == {"mapped": ["Firm"], "dropped": ["Di"], "ingested": []}


def test_a_dataframe_from_a_users_asset_is_committed_before_the_exports(lake, dataset):
    dataset.import_entities([entity("a", name="Ann")])

    @dg.asset(partitions_def=partitions.datasets, io_manager_key="statements_io")
    def shouted(translog: pl.LazyFrame) -> pl.DataFrame:
        names = translog.filter(prop="name").collect()
        return names.with_columns(pl.col("value").str.to_uppercase(), prop=pl.lit("alias"))

    assert materialize(lake, extra=[shouted]).success
    assert exported(dataset)["a"]["properties"] == {"alias": ["ANN"], "name": ["Ann"]}
    assert exported(dataset)["a"]["origin"] == ["import", "shouted"]
    specs = build_definitions(before_exports=["shouted"]).resolve_all_asset_specs()
    assert {spec.key.to_user_string() for spec in specs if key("shouted") in [it.asset_key for it in spec.deps]} == {
        *EXPORTS
    }


def test_the_definitions_merge_with_a_project_that_has_its_own_io_manager_and_executor(lake, dataset, tmp_path):
    dataset.import_entities([entity("a", name="Ann")])

    @dg.asset(partitions_def=partitions.datasets)
    def name_count(translog: pl.LazyFrame) -> int:
        return translog.filter(prop="name").collect().height

    resources = {"io_manager": dg.FilesystemIOManager(base_dir=str(tmp_path / "own")), "duckdb": object()}
    own = dg.Definitions([name_count], resources=resources, executor=dg.multiprocess_executor)
    dg.Definitions.validate_loadable(dg.Definitions.merge(own, lakehouse_assets.definitions.defs))
    merged = dg.Definitions.merge(build_definitions(lake.uri), own)
    assert (
        merged.resolve_job_def("build_dataset").execute_in_process(None, dg.DagsterInstance.ephemeral(), "test").success
    )
    assert [path.name for path in (tmp_path / "own").iterdir()] == ["name_count"]
    assert pickle.loads((tmp_path / "own/name_count/test").read_bytes()) == 1
    assert dataset.is_published()


def test_a_mistake_fails_its_step_with_one_sentence_and_an_unknown_name_leaves_no_partition(lake, dataset):
    dataset.import_entities([entity("a")])
    configure(dataset, "assertions: {min: {entity_count: 2}}")
    instance = dg.DagsterInstance.ephemeral()
    [reason] = reasons(materialize(lake, instance=instance))
    assert reason.startswith("test was not published: entities: 1 is below the minimum of 2.")
    assert dataset.problems() == [reason]
    assert 'no dataset "tset"' in reasons(materialize(lake, instance=instance, name="tset"))[0]
    assert (instance.get_dynamic_partitions(partitions.NAME), lake.names()) == (["test"], ["test"])


def test_a_broken_mapping_fails_the_run_with_its_path_while_the_rest_is_published(lake, dataset, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    path = f"mappings/{dataset.map(tmp_path / 't.csv', tmp_path / 'm.yml').checksum}/mapping.yml"
    dataset.folder.storage.write(path, kills.MAPPING.replace("column: name", "column: born").encode())
    dataset.import_entities([entity("a")])
    for _ in range(2):
        [reason] = reasons(materialize(lake))
        assert path in reason and '"born"' in reason
    assert list(exported(dataset)) == ["a"] and lake.catalog()["datasets"]
    dataset.folder.storage.write(path, kills.MAPPING.encode())
    assert materialize(lake).success and dataset.problems() == []


def test_dg_scaffolds_and_checks_the_component(tmp_path):
    (package := tmp_path / "src/newsroom").joinpath("defs").mkdir(parents=True)
    for name in ("__init__.py", "defs/__init__.py"):
        (package / name).touch()
    settings = '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "newsroom"'
    (tmp_path / "pyproject.toml").write_text(settings)
    (package / "definitions.py").write_text(
        "import pathlib, dagster\ndefs = dagster.load_from_defs_folder(path_within_project=pathlib.Path(__file__))"
    )
    environment = os.environ | {
        "PYTHONPATH": f"{tmp_path / 'src'}:{ROOT}",
        "DG_CLI_CONFIG": str(tmp_path / "user.toml"),
    }
    (tmp_path / "user.toml").write_text("[cli.telemetry]\nenabled = false")

    def run(*arguments):
        command = [BIN / "dg", *arguments]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment | {"DAGSTER_DG_UPDATE_CHECK_ENABLED": "0"},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

    kind = "lakehouse_assets.orchestration.component.LakehouseComponent"
    code, said = run("scaffold", "defs", kind, "lake")
    assert code == 0, said
    (package / "defs/lake/defs.yaml").write_text(f"type: {kind}\nattributes: {{url: data}}")
    assert run("check", "yaml")[0] == 1
    (package / "defs/lake/defs.yaml").write_text(f"type: {kind}\nattributes: {{uri: data}}")
    assert run("check", "yaml")[0] == 0
    (dataset := Lake(tmp_path / "data").dataset("test")).import_entities([entity("a")])
    code, said = run("launch", "--job", "build_dataset", "--partition", "test")
    assert code == 0 and list(exported(dataset)) == ["a"], said[-3000:]
