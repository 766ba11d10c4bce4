import gzip
import hashlib
import json
import shutil
from contextlib import nullcontext

import pyarrow as pa
import pytest
from followthemoney import Dataset, Statement, StatementEntity
from followthemoney.dataset import DataCatalog
from followthemoney.statement.serialize import read_csv_statements
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehouse_assets import Lake, LakeError
from lakehouse_assets.exports import index
from lakehouse_assets.lake import layout
from lakehouse_assets_tests import kills
from lakehouse_assets_tests.faults import failing_after, follow, without
from lakehouse_assets_tests.support import SAMPLES, configure, entity, exported, needs_samples, publish

DATA = [
    entity("a", name="Ann", nationality="de", birthDate="1970"),
    entity("b", name="Bo"),
    entity("c", "Company", name="Acme", jurisdiction="de", country="de"),
    entity("o", "Ownership", owner="a", asset="c", startDate="2020-01-02"),
]
IDS = st.sampled_from("abcde")
ENTITIES = st.lists(st.builds(lambda id, name: entity(id, name=name), IDS, st.sampled_from(["X", "Y"])), max_size=4)
STEP = st.one_of(
    st.tuples(st.sampled_from(["add", "replace"]), st.sampled_from(["one", "two"]), ENTITIES),
    st.tuples(st.sampled_from(["delete", "positive", "positive", "negative"]), IDS, IDS),
)


def files(lake):
    return {entry.key: entry.stamp for entry in lake.folder.storage.entries("")}


def delta(dataset):
    changes = dataset.folder.storage.read(f"exports/deltas/{dataset.index()['version']}/entities.delta.json")
    return {change["entity"]["id"]: change["op"] for change in map(json.loads, changes.splitlines())}


@settings(max_examples=12)
@given(steps=st.lists(st.tuples(STEP, st.one_of(st.none(), st.integers(0, 22))), min_size=2, max_size=5))
def test_an_old_export_plus_its_deltas_is_the_new_export(steps, tmp_path_factory, tiny_ranges):
    dataset = Lake(tmp_path_factory.mktemp("lake")).dataset("test")
    dataset.import_entities([entity(id, name="Start") for id in "abcde"], "one")
    fetched = [({}, "")]
    for (action, one, other), crash_at in steps:
        if action in ("add", "replace"):
            dataset.import_entities(other, one, replace=action == "replace", allow_shrink=True)
        elif action == "delete" and dataset.get(one):
            dataset.delete(one)
        elif action != "delete" and one != other and dataset.get(one) and dataset.get(other):
            dataset.decide(one, other, action)
        with failing_after(1000 if crash_at is None else crash_at):
            publish(dataset)
        if dataset.index():
            fetched.append((exported(dataset), dataset.index()["version"]))
    publish(dataset)
    for entities, version in fetched:
        assert follow(dataset, entities, version) == without(exported(dataset), "last_seen")


def test_deltas_say_what_happened_and_no_change_keeps_the_version(dataset):
    def step():
        publish(dataset)
        return delta(dataset)

    dataset.import_entities(DATA[:2], "one")
    assert step() == {"a": "ADD", "b": "ADD"}
    dataset.import_entities(
        [Statement("old", "name", "Person", "Old", "test", first_seen="2001-01-01"), DATA[1]], "two"
    )
    assert step() == {"b": "MOD", "old": "ADD"}
    dataset.delete_origin("two")
    dataset.delete("a")
    assert step() == {"a": "DEL", "b": "MOD", "old": "DEL"}
    dataset.import_entities(DATA[:1], "one")
    assert step() == {"a": "ADD"}
    dataset.compact()
    step()
    versions = [release.version for release in dataset.versions()]
    assert versions == sorted(set(versions))
    assert len(versions) == 4


def test_a_run_on_unchanged_input_rewrites_nothing_and_a_removed_export_returns(any_lake, any_dataset):
    any_dataset.import_entities(DATA)
    any_dataset.make()
    before = files(any_lake)
    any_dataset.make()
    assert files(any_lake) == before
    storage, version = any_dataset.folder.storage, any_dataset.index()["version"]
    gone = {
        key: storage.read(key)
        for key in ("exports/statements.csv", "index.json", f"exports/deltas/{version}/entities.delta.json")
    }
    storage.delete(gone)
    publish(any_dataset)
    assert storage.read("exports/statements.csv") == gone["exports/statements.csv"]
    assert (any_dataset.index()["version"], set(delta(any_dataset).values())) == (version, {"ADD"})
    assert files(any_lake)["test/entities.ftm.json"] == before["test/entities.ftm.json"]


def test_lost_hashes_are_made_again_or_else_break_the_chain_rather_than_give_a_wrong_delta(dataset, monkeypatch):
    def step(id):
        storage.delete(storage.keys("entities/hashes"))
        dataset.delete(id)
        publish(dataset)
        return len(storage.read_json("exports/delta.json")["versions"])

    storage = dataset.folder.storage
    dataset.import_entities(DATA)
    publish(dataset)
    assert (step("b"), delta(dataset)) == (2, {"b": "DEL"})
    monkeypatch.setattr("lakehouse_assets.exports.public.origin", str.upper)
    assert step("o") == 0
    assert (step("c"), delta(dataset)) == (1, {"c": "DEL"})


def test_each_versions_delta_url_lists_nothing_newer(lake, dataset):
    base, urls = "https://data.example.org/test/", {}
    configure(dataset, f"public_url: {base}")
    for id in "abc":
        dataset.import_entities([entity(id)])
        publish(dataset)
        urls[dataset.index()["version"]] = dataset.index()["delta_url"]

    def listed():
        return [list(dataset.folder.storage.read_json(url.removeprefix(base))["versions"]) for url in urls.values()]

    assert listed() == [list(urls)[:count] for count in (1, 2, 3)]
    dataset.compact(history_days=0)
    assert listed() == [[], [], list(urls)[2:]]


def test_followthemoney_reads_the_same_last_change_from_the_statements(dataset):
    old = {"first_seen": "2020-01-01T00:00:00", "last_seen": "2020-01-01T00:00:00"}
    dataset.import_entities(
        Statement(id, prop, "Person", value, "test", external=id == "0", **old)
        for id in "0ab"
        for prop, value in (("id", id), ("name", "Ann"))
    )
    dataset.import_entities([Statement("a", "alias", "Person", "Annie", "test")])
    publish(dataset)
    with dataset.folder.storage.open("exports/statements.csv") as stream:
        statements = list(read_csv_statements(stream))
    for id, data in exported(dataset).items():
        own = [statement for statement in statements if statement.canonical_id == id]
        read = StatementEntity.from_statements(Dataset.make({"name": "test"}), own)
        assert (read.last_change, read.first_seen) == (data["last_change"], data["first_seen"])
    assert exported(dataset)["a"]["last_change"] > exported(dataset)["b"]["last_change"]


@pytest.mark.parametrize("is_published", [False, True])
def test_a_file_that_the_lake_did_not_write_is_set_aside_and_not_overwritten(lake, dataset, is_published):
    storage, theirs = dataset.folder.storage, b'{"id": "x", "schema": "Person"}\n'
    if is_published:
        dataset.import_entities(DATA)
        dataset.make()
    for key in ("entities.ftm.json", "exports/statements.csv.gz"):
        storage.write(key, theirs)
    dataset.delete("b") if is_published else None
    made = dataset.make(check=False)
    assert "entities.ftm.json is not as the lake wrote it" in " ".join(made.warnings)
    assert [storage.read(key) for key in storage.keys("entities/refused") if "reason" not in key] == [theirs] * 2
    assert [entry["name"] for entry in lake.catalog()["datasets"]] == ["test"] * is_published


def test_a_dataset_whose_only_input_failed_is_not_published(lake, dataset):
    dataset.folder.create()
    dataset.make()
    dataset.folder.storage.write("entities/statements/origin=x/a.json", b"not,a\nstatement,file\n")
    with pytest.raises(LakeError, match=r"none of its input could be taken. a.json"):
        dataset.make()
    assert (dataset.index(), lake.catalog()["datasets"]) == (None, [])
    dataset.import_entities(DATA)
    assert dataset.make().published == ["test"]


def test_last_months_table_stays_published_while_this_months_is_broken(lake, dataset, tmp_path):
    rows = "id,name\n" + "".join(f"{number},Firm {number}\n" for number in range(1500))
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    (tmp_path / "january.csv").write_text(rows)
    (tmp_path / "february.csv").write_text(rows + '1500,"Never closed\n')
    january = dataset.map(tmp_path / "january.csv", tmp_path / "m.yml")
    dataset.make()
    checksum = hashlib.sha1(content := (tmp_path / "february.csv").read_bytes()).hexdigest()
    for name, text in (("february", content), ("first", content)):
        storage = lake.dataset("test" if name == "february" else name).folder.create().storage
        storage.write(layout.blob(checksum), text)
        storage.write(layout.mapping(checksum), kills.MAPPING.encode())
    dataset.delete_origin(january.origin)
    dataset.folder.storage.write("tags/lakehouse/exports/report.json", b"")
    made = lake.make(check=False)
    assert made.published == []
    assert f"the origin {january.origin} is gone" in " ".join(made.errors)
    assert [(entry["name"], entry["entity_count"]) for entry in lake.catalog()["datasets"]] == [("test", 1500)]
    dataset.delete_origin(f"mapping-{checksum}")
    assert dataset.make().published == ["test"]


def test_a_copy_of_a_dataset_is_published_under_its_new_name(lake, dataset, tmp_path):
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.import_entities(DATA)
    dataset.delete("b")
    dataset.make()
    shutil.copytree(dataset.folder.storage.uri, f"{lake.uri}/copy")
    copy = lake.dataset("copy")
    assert not copy.is_published()
    assert copy.import_entities(DATA[:1]).added == 0
    copy.make(force=True)
    assert [entry["name"] for entry in lake.catalog()["datasets"]] == ["copy", "test"]
    assert {id: data["datasets"] for id, data in exported(copy).items()} == {id: ["copy"] for id in exported(dataset)}
    assert len(copy.statements().collect()) == len(dataset.statements().collect())
    copy.undo()
    assert (copy.get("b").get("name"), copy.verify()) == (["Bo"], [])


def test_statistics_have_the_shape_of_opensanctions(dataset, tiny_ranges):
    dataset.import_entities(DATA)
    publish(dataset)
    found = dataset.folder.storage.read_json("exports/statistics.json")
    assert (found["entity_count"], found["statement_count"], found["origins"]) == (
        4,
        14,
        [{"name": "import", "count": 14}],
    )
    assert found["date_range"] == {"start": "1970", "end": "2020-01-02"}
    assert found["things"]["total"] == dataset.index()["thing_count"] == 3
    assert found["things"]["countries"] == [{"code": "de", "count": 2, "label": "Germany"}]
    assert found["things"]["schemata"][0] == {"name": "Person", "count": 2, "label": "Person", "plural": "People"}
    assert {"schema": "Person", "property": "birthDate", "count": 1, "fill_rate": 0.5} in found["properties"]


def test_the_index_loads_in_followthemoney_and_follows_the_config(lake, dataset):
    dataset.import_entities(DATA)
    lake.folder.storage.write("config.yml", b"title: Our lake\npublic_url: https://data.example.org/lake/")
    for title in "ABA":
        configure(
            dataset, f"title: {title}\npublisher: {{name: Us, country: no}}\ncoverage: {{start: 2020-01-01}}\ntags: [x]"
        )
        dataset.make()
        loaded = DataCatalog(Dataset, lake.catalog()).require("test").model
        assert (loaded.title, loaded.publisher.country, loaded.tags) == (title, "no", ["x"])
    storage = dataset.folder.storage
    for resource in dataset.index()["resources"]:
        content = storage.read(resource["path"])
        assert (resource["checksum"], resource["size"]) == (hashlib.sha1(content).hexdigest(), len(content))
        assert resource["url"] == f"https://data.example.org/lake/test/{resource['path']}"
    assert [key.rpartition("/")[2] for key in storage.keys("versions/" + dataset.index()["version"][:4])].count(
        "config.yml"
    ) == 3


@needs_samples
@pytest.mark.parametrize(
    "name", ["de_bundestag_dip.config.yml", "lakehouse_dataset.config.yml", "opensanctions_us_ofac_sdn.yml"]
)
def test_real_configs_are_kept(dataset, name):
    configure(dataset, (SAMPLES / "metadata" / name).read_text())
    assert Dataset.make(index.check_metadata(dataset.folder)).model.title == dataset.folder.config_data()["title"]
    with pytest.raises(LakeError, match="below the minimum") if "ofac" in name else nullcontext():
        publish(dataset)


def test_a_broken_config_takes_neither_the_catalog_down_nor_a_hidden_dataset_in(lake):
    for name in ("good", "broken", "hidden"):
        lake.dataset(name).import_entities(DATA)
    configure(lake.dataset("hidden"), "publish: {catalog: false}")
    lake.make()
    configure(lake.dataset("broken"), "url: not a url")
    configure(lake.dataset("hidden"), "publish: {catalog: false")
    lake.dataset("good").delete("b")
    made = lake.make(check=False)
    assert [error.partition(":")[0] for error in made.errors] == ["broken/config.yml", "hidden/config.yml, line 1"]
    assert {entry["name"]: entry["entity_count"] for entry in lake.catalog()["datasets"]} == {"broken": 4, "good": 3}


def test_a_failed_minimum_leaves_every_file_of_the_last_good_version(lake, dataset):
    dataset.import_entities(DATA)
    counts = "schema_entities: {Person: 2}, country_entities: {de: 2}"
    rates = "property_fill_rate: {Person: {birthDate: 0.5}}"
    configure(dataset, f"assertions:\n  min: {{{counts}, {rates}}}\n  max: {{entity_count: 3}}")
    assert dataset.make().warnings == ["test: entities: 4 is above the maximum of 3."]
    dataset.delete("a")
    before = {key: stamp for key, stamp in files(lake).items() if "/tags/" not in key}
    with pytest.raises(LakeError, match=r"Person entities: 1 is below the minimum of 2; entities in de: 1.*birthDate"):
        dataset.make()
    assert {key: stamp for key, stamp in files(lake).items() if "/tags/" not in key} == before
    configure(dataset, "assertions: {max: {schema_entities: {Persn: 2}}}")
    with pytest.raises(LakeError, match='did you mean "Person"'):
        dataset.make()


def test_bad_references_are_counted_with_examples(dataset, tiny_ranges):
    bad = [
        entity("o2", "Ownership", owner="gone", asset="b"),
        entity("s", "Company", parent="s"),
        entity("f", "Family", person="a", relative="a"),
    ]
    dataset.import_entities(DATA + bad)
    counts = publish(dataset).counts
    found = {kind: [(item["id"], item["target"]) for item in examples] for kind, examples in counts.examples.items()}
    assert found == {
        "dangling_references": [("o2", "gone")],
        "wrong_range_references": [("o2", "b")],
        "self_references": [("f", "a"), ("s", "s")],
    }
    assert counts["findings"]["self_references"] == 2


@pytest.mark.parametrize("compression, suffix", [("gzip", ".gz"), ("zstd", ".zst")])
def test_large_exports_can_be_compressed(dataset, tiny_ranges, compression, suffix):
    dataset.import_entities(DATA)
    publish(dataset)
    storage = dataset.folder.storage
    plain = {key: storage.read(key) for key in ("entities.ftm.json", "exports/statements.csv")}
    configure(dataset, f"publish: {{compression: {compression}}}")
    publish(dataset)
    for key, content in plain.items():
        packed = storage.read(key + suffix)
        unpacked = (
            gzip.decompress(packed) if compression == "gzip" else pa.input_stream(pa.py_buffer(packed), "zstd").read()
        )
        assert (unpacked, storage.read(key)) == (content, None)
    assert dataset.index()["resources"][0]["name"] == f"entities.ftm.json{suffix}"


def test_exports_do_not_depend_on_how_ranges_are_cut(lake, dataset, monkeypatch):
    dataset.import_entities(DATA, "one")
    dataset.import_entities(DATA[:3], "two")
    dataset.decide("a", "b", "positive")
    shutil.copytree(dataset.folder.storage.uri, f"{lake.uri}-other/test")
    other = Lake(f"{lake.uri}-other").dataset("test")
    publish(dataset)
    monkeypatch.setattr("lakehouse_assets.statements.ranges.RANGE_BYTES", 256)
    publish(other)
    checksums = [[item["checksum"] for item in each.index()["resources"]] for each in (dataset, other)]
    assert checksums[0] == checksums[1]


def test_another_programs_lists_are_kept_and_its_index_does_not_outlive_its_exports(lake, dataset):
    dataset.import_entities(DATA)
    dataset.folder.storage.write("exports/delta.json", theirs := b'{"versions": {"1": "theirs"}}')
    (copied := lake.dataset("copied").folder.storage).write("entities.ftm.json", b'{"id": "a"}')
    copied.write("index.json", index := b'{"name": "copied"}')
    lake.make(check=False)
    for storage, content in ((dataset.folder.storage, theirs), (copied, index)):
        assert content in map(storage.read, storage.keys("versions"))
    assert [entry["name"] for entry in lake.catalog()["datasets"]] == ["test"]
