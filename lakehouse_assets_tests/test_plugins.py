"""Stages and exporters from outside the package."""

import csv
import gzip
import io
import json
import os
import subprocess

import polars as pl
import pytest
from followthemoney import Dataset, model

from lakehouse_assets import Check, Exporter, InvalidInput, Lake, LakeError, Project, Stage, build_definitions
from lakehouse_assets.exports.formats.statistics import Statistics
from lakehouse_assets.sources.mapping import mapper
from lakehouse_assets.sources.mapping.stage import Mapped
from lakehouse_assets_tests import kills
from lakehouse_assets_tests.support import (
    BIN,
    ROOT,
    build,
    configure,
    current,
    entity,
    exported,
    holders,
    lakehouse,
    publish,
)
from lakehouse_assets_tests.test_docs import blocks

PAGE = ROOT / "docs/plugins.md"


class Aliases(Stage):
    name = "aliases"
    checks = {"short": "No name is short."}

    def __init__(self, give=list):
        self.give, self.calls = give, 0

    def work(self, run, task):
        self.calls += 1
        names = {found.id: found.first("name") for found in run.entities("Person")}
        run.storage.write("seen.json", json.dumps(names).encode())
        return self.give(entity(id, alias=name.upper()) for id, name in names.items())

    def evaluate(self, run):
        short = [name for name in json.loads(run.storage.read("seen.json")).values() if len(name) < 3]
        yield Check("short", short, f"{len(short)} short.")


class Captions(Exporter):
    name, path, header = "captions", "exports/captions.txt", b"BEGIN\n"

    def render(self, entities):
        return "".join(f"{each['caption']} {each['origin']}\n" for each in entities)

    def finish(self, summary):
        return [b"END %d\n" % summary.counts.entity_count]


def with_plugins(lake, *plugins):
    kinds = ([each for each in plugins if isinstance(each, kind)] for kind in (Stage, Exporter))
    return Lake(lake.uri, Project(*kinds)).dataset("test")


def test_the_manuals_example_is_short_and_runs_from_outside_the_package(tmp_path):
    [code], [settings], [commands] = (blocks(PAGE, language) for language in ("python", "yaml", "sh"))
    assert len(code.splitlines()) < 40
    (tmp_path / "newsroom.py").write_text(code)
    (tmp_path / "project.yml").write_text(settings)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", commands], cwd=tmp_path, env=environment, check=True, capture_output=True)
    register = Lake(tmp_path / "lake", tmp_path / "project.yml").dataset("register")
    listed = list(csv.DictReader(io.StringIO(register.folder.storage.read("exports/offshore.csv").decode())))
    assert listed and all("offshore" in exported(register)[row["id"]]["origin"] for row in listed)
    assert register.index()["resources"][-1]["name"] == "offshore.csv"
    assert register.is_published() and register.verify() == []
    specs = {
        it.key.to_user_string(): it
        for it in build_definitions(project=tmp_path / "project.yml").resolve_all_asset_specs()
    }
    assert specs["statements/offshore"].key in [dep.asset_key for dep in specs["statements/analyzed"].deps]
    assert specs["exports/offshore"].key in [dep.asset_key for dep in specs["dataset_index"].deps]
    assert specs["statements/offshore"].code_version == "1"


def statement_rows(entities):
    return [
        {"entity_id": it["id"], "schema": "Person", "prop": "alias", "value": it["properties"]["alias"][0]}
        for it in entities
    ]


@pytest.mark.parametrize(
    "give",
    [
        lambda given: map(model.get_proxy, given),
        statement_rows,
        lambda given: pl.DataFrame(statement_rows(given)),
        lambda given: pl.DataFrame(statement_rows(given)).lazy(),
        lambda given: pl.DataFrame(statement_rows(given)).to_arrow(),
    ],
)
def test_a_stage_gives_entities_statements_or_a_dataframe(lake, give):
    dataset = with_plugins(lake, Aliases(give))
    dataset.import_entities([entity("a", name="Ann")])
    build(dataset, "aliases")
    assert current(dataset) == {"a": {"alias": ["ANN"], "name": ["Ann"]}}
    dataset.delete_origin("import")
    build(dataset, "aliases")
    assert current(dataset) == {}


def test_a_stage_runs_only_after_a_change_to_its_input_its_result_or_its_code(lake):
    dataset = with_plugins(lake, stage := Aliases())
    dataset.import_entities([entity("a", name="Ann")])
    for change in (
        lambda: None,
        lambda: dataset.import_entities([entity("b", name="Bob")]),
        lambda: setattr(stage, "version", "2"),
        lambda: dataset.delete_origin("aliases"),
    ):
        calls = stage.calls
        change()
        build(dataset, "aliases", "aliases")
        assert (stage.calls, current(dataset)["a"]["alias"]) == (calls + 1, ["ANN"])


def test_a_stage_does_not_take_an_import_for_its_own_result(lake):
    dataset = with_plugins(lake, Aliases())
    dataset.import_entities([entity("a", name="Ann")], origin="aliases")
    with pytest.raises(LakeError, match='imported under the origin "aliases"'):
        build(dataset, "aliases")
    assert current(dataset) == {"a": {"name": ["Ann"]}}


def test_a_stage_does_not_read_the_mappings_unless_it_follows_them(lake):
    stage = Aliases()
    stage.follows = []
    dataset = with_plugins(lake, stage)
    dataset.import_entities([entity("a", name="Ann")])
    dataset.map(ROOT / "examples/register.csv", ROOT / "examples/register.yml")
    dataset.make()
    assert dataset.is_published()
    assert json.loads(dataset.folder.storage.read("stages/aliases/seen.json")) == {"a": "Ann"}


class Copy(Stage):
    """Gives only the checks that fail, and a description that is no plain data."""

    name, follows, writes_statements, checks = "config", ["exports"], False, {"none": "It never fails."}

    def work(self, run, task):
        run.storage.write("copy", run.dataset.storage.read("entities.ftm.json"))

    def describe(self, run):
        return {"kinds": {"copy"}}


def test_a_stage_runs_again_when_the_files_of_one_that_it_follows_change(lake):
    dataset = with_plugins(lake, Copy())
    dataset.import_entities([entity("a"), entity("b")])
    dataset.make()
    dataset.decide("a", "b", "positive")
    dataset.make()
    assert len(dataset.folder.storage.read("stages/config/copy").splitlines()) == 1


def test_a_stages_rejects_go_with_its_next_result(lake):
    dataset = with_plugins(lake, Aliases(lambda given: [entity(it["id"], birthDate="soon") for it in given]))
    dataset.import_entities([entity("a", name="Ann"), entity("v", "Vessel")])
    assert "soon" in dataset.make().warnings[0]
    dataset.import_entities([entity("v", "Vessel")], replace=True, allow_shrink=True)
    assert dataset.make().warnings == []


def test_a_build_without_the_project_does_not_analyze_what_came_after_the_analyzer(lake):
    stage = Aliases(lambda _: [entity("note", "PlainText", bodyText="Write to ann@example.org about it.")])
    stage.follows = ["analyzed"]
    dataset = with_plugins(lake, stage)
    dataset.import_entities([entity("a", name="Ann")])
    dataset.make()
    lake.make()
    assert len(dataset.versions()) == 1 and "emailMentioned" not in current(dataset)["note"]


@pytest.mark.parametrize(
    "give, reason",
    [
        (lambda given: (next(given) if number else entity("new") for number in range(9)), r"RuntimeError"),
        (lambda given: [*given, 1 / 0], r" at test_plugins.py, line \d+: ZeroDivisionError: division by zero"),
        (lambda given: [*given, entity("x", "Wizard")], "Wizard"),
        (lambda given: pl.DataFrame({"name": ["x"]}), 'no column "entity_id"'),
        (lambda given: "Ann", "neither"),
    ],
)
def test_a_stage_that_fails_is_named_and_commits_nothing(lake, give, reason):
    dataset = with_plugins(lake, Aliases(give))
    dataset.import_entities([entity("a", name="Ann")])
    with pytest.raises(LakeError, match=f'The stage "aliases" failed.*{reason}'):
        build(dataset, "aliases")
    assert current(dataset) == {"a": {"name": ["Ann"]}}


def test_a_stage_and_a_correction_do_not_keep_a_delisted_entity_alive_between_them(lake):
    dataset = with_plugins(lake, Aliases())
    dataset.import_entities([entity("a", name="Ann"), entity("b", name="Bob")])
    with dataset.edit() as session:
        session.get("a").set("name", "Anne")
        session.put(model.get_proxy(entity("made", name="Mia")))
    build(dataset, "aliases")
    assert current(dataset)["a"]["alias"] == ["ANNE"]
    dataset.import_entities([entity("b", name="Bob")], replace=True)
    build(dataset, "aliases")
    assert {id: found["alias"] for id, found in current(dataset).items()} == {"b": ["BOB"], "made": ["MIA"]}


def test_a_failing_stage_fails_only_its_own_datasets_run(lake):
    class Picky(Aliases):
        def work(self, run, task):
            return {"other": super().work(run, task)}[run.dataset.name]

    lake = Lake(lake.uri, Project([Picky()]))
    for name in ("other", "test"):
        lake.dataset(name).import_entities([entity("a", name="Al")])
    made = lake.make(check=False)
    assert (made.published, made.warnings) == (["other"], ["other: 1 short."])
    assert made.errors[0].startswith('test: The stage "aliases" failed at test_plugins.py') and not made.errors[1:]
    assert [entry["name"] for entry in lake.catalog()["datasets"]] == ["other"]


def test_an_exporter_gets_blocks_compression_and_only_what_is_public(any_lake, tiny_ranges):
    dataset = with_plugins(any_lake, Captions())
    dataset.import_entities(entity(f"p{number:02}", name=f"P {number}") for number in range(30))
    with dataset.edit("nora") as session:
        session.get("p00").add("nationality", "se")
    configure(dataset, "publish: {compression: gzip}")
    publish(dataset)
    found = gzip.decompress(dataset.folder.storage.read("exports/captions.txt.gz")).decode().splitlines()
    assert found == ["BEGIN", "P 0 ['edit', 'import']", *(f"P {n} ['import']" for n in range(1, 30)), "END 30"]
    assert dataset.index()["resources"][-1]["mime_type"] == "application/gzip"


def test_an_exporter_that_fails_publishes_nothing_and_one_that_is_not_loaded_loses_its_file(lake):
    dataset = with_plugins(lake, exporter := Captions())
    dataset.import_entities([entity("a")])
    publish(dataset)
    dataset.import_entities([entity("b")])
    exporter.render = lambda entities: len(entities)
    with pytest.raises(LakeError, match='The exporter "captions" failed'):
        publish(dataset)
    assert (list(exported(dataset)), len(dataset.versions())) == (["a"], 1)
    [warning] = lake.make().warnings
    assert "exports/captions.txt was removed" in warning
    assert not dataset.folder.storage.stat("exports/captions.txt") and "captions" not in str(dataset.index())


@pytest.mark.parametrize("is_loaded", [True, False])
def test_a_purge_reaches_what_plugins_keep_whether_or_not_they_are_loaded(lake, is_loaded):
    dataset = with_plugins(lake, Aliases(), Captions())
    dataset.import_entities([entity("a", name="Ann"), entity("z", name="Zebulon Quill")])
    dataset.make()
    assert {"test/stages/aliases/seen.json", "test/exports/captions.txt"} <= set(holders(lake, "Quill"))
    assert (dataset if is_loaded else lake.dataset("test")).purge("z").traces == []
    assert holders(lake, "Quill") == []
    assert exported(dataset)["a"]["properties"]["alias"] == ["ANN"]


def test_a_purge_leaves_no_old_export_if_an_exporter_fails_and_keeps_the_new_if_a_later_stage_does(lake):
    dataset = with_plugins(lake, stage := Copy(), exporter := Captions())
    dataset.import_entities([entity("a"), entity("y", name="Yorick Vane"), entity("z", name="Zebulon Quill")])
    dataset.make()
    stage.work = lambda run, task: 1 / 0
    assert "ZeroDivisionError" in dataset.purge("y").warnings[0] and list(exported(dataset)) == ["a", "z"]
    exporter.is_wanted = lambda config: config.metadata["absent"]
    with pytest.raises(LakeError, match=r'exports were removed.*The exporter "captions" failed'):
        dataset.purge("z")
    assert holders(lake, "Quill") == []


def test_exporters_may_trade_paths_and_need_no_mime_type(lake):
    one, other = Captions(), Captions()
    other.name, other.path, other.header = "other", "exports/other.txt", b"OTHER\n"
    dataset = with_plugins(lake, one, other)
    dataset.import_entities([entity("a")])
    dataset.make()
    one.path, other.path = other.path, one.path
    dataset.make()
    assert [dataset.folder.storage.read(each.path)[:5] for each in (one, other)] == [b"BEGIN", b"OTHER"]
    assert Dataset.make(dataset.index()).model.resources[-1].name == "captions.txt"


def test_new_code_redoes_only_what_it_made(dataset, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.make()
    monkeypatch.setattr(Statistics, "finish", lambda *_: [b"mended"])
    monkeypatch.setattr(Statistics, "version", "2")
    assert not dataset.is_published()
    assert [exporter.name for exporter in publish(dataset).plan.due] == ["statistics"]
    assert dataset.folder.storage.read("exports/statistics.json") == b"mended" and dataset.is_published()
    used = []
    monkeypatch.setattr(mapper.Mapper, "finish", lambda _: used.append(1))
    monkeypatch.setattr(Mapped, "version", "next")
    build(dataset, "mapped", "mapped")
    assert (used, dataset.is_published(), len(dataset.versions())) == ([1], True, 1)


def named(kind, **members):
    return type("Mine", (kind,), members)()


@pytest.mark.parametrize(
    "stages, exporters, reason",
    [
        ([named(Stage)], [], "needs a `name`"),
        ([named(Stage, name="mapped")], [], "name that is free"),
        ([named(Stage, name="a", follows=["maped"])], [], 'did you mean "mapped"'),
        ([named(Stage, name="a", follows=["b"]), named(Stage, name="b", follows="a")], [], "in a circle"),
        ([named(Stage, name="a", follows=["exports"])], [], "can't follow the translog"),
        ([named(Stage, name="a", follows=None)], [], "`follows`"),
        ([named(Stage, name="a", checks=["short"])], [], "`checks`"),
        ([named(Stage, name="a", checks={"too short": ""})], [], "`checks`"),
        ([], [named(Exporter, name="a", path="exports/a", mime_type="csv")], "`mime_type`"),
        ([], [named(Exporter, name="a", path="exports/a", header="id")], "`header`"),
        ([], [named(Exporter, name="a", path="exports/../config.yml")], "`path` of its own"),
        ([], [named(Exporter, name="a", path="exports/statements.csv.gz")], "`path` of its own"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_at_once(stages, exporters, reason):
    with pytest.raises(InvalidInput, match=reason):
        Project(stages, exporters)


@pytest.mark.parametrize(
    "settings, code, reason",
    [
        ("plugin: [mine]", "", "plugin: there is no such setting"),
        ("plugins: [absent]", "", "No module named 'absent'"),
        ("plugins: [mine]", "def (", "SyntaxError"),
        ("plugins: mine.py", "stages = []", "must list its stages in STAGES"),
    ],
)
def test_a_mistake_in_the_project_gets_one_line(lake, tmp_path, settings, code, reason):
    (tmp_path / "project.yml").write_text(settings)
    (tmp_path / "mine.py").write_text(code)
    done = lakehouse(lake, "--project", tmp_path / "project.yml", "ls", check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1) and reason in done.stderr
    assert lakehouse(lake, "ls", cwd=tmp_path).returncode == 0
