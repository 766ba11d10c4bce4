import gzip
import hashlib
import json
import shutil

import pyarrow as pa
import pytest
from followthemoney import Dataset, Statement
from followthemoney.dataset import DataCatalog
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehouse_assets import Lake, LakeError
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


def test_lost_hashes_break_the_delta_chain_rather_than_give_a_wrong_delta(dataset):
    dataset.import_entities(DATA)
    publish(dataset)
    dataset.folder.storage.delete(dataset.folder.storage.keys("entities/hashes"))
    for id, listed in (("b", 0), ("o", 1)):
        dataset.delete(id)
        publish(dataset)
        assert len(dataset.folder.storage.read_json("exports/delta.json")["versions"]) == listed
    assert delta(dataset) == {"o": "DEL"}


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
            dataset, f"title: {title}\npublisher: {{name: Us, country: no}}\ncoverage: {{start: 2020-01-01}}\nteam: x"
        )
        dataset.make()
        loaded = DataCatalog(Dataset, lake.catalog()).require("test").model
        assert (loaded.title, loaded.publisher.country, dataset.index()["team"]) == (title, "no", "x")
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
    build = publish(dataset)
    assert Dataset.make(dataset.index()).model.title == dataset.folder.config_data()["title"]
    assert len(build.broken(is_minimum=True)) == (9 if "ofac" in name else 0)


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


def test_a_collection_exports_its_children_as_one(lake):
    lake.dataset("one").import_entities([entity("a", name="Ann"), entity("x")])
    lake.dataset("two").import_entities([entity("b", name="Anne")])
    configure(everything := lake.dataset("all"), "children: [one, two]")
    everything.decide("a", "b", "positive")
    lake.make()
    assert [(data["datasets"], data["referents"]) for data in exported(everything).values()] == [
        (["one", "two"], ["a", "b"]),
        (["one"], []),
    ]
    assert DataCatalog(Dataset, lake.catalog()).require("all").leaf_names == {"one", "two"}
    lake.dataset("one").delete("x")
    assert not everything.is_published()
    configure(lake.dataset("two"), "publish: {catalog: false}")
    with pytest.raises(LakeError, match="kept out of the catalog"):
        everything.make()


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
    tally = publish(dataset).tally
    found = {kind: [(item["id"], item["target"]) for item in examples] for kind, examples in tally.examples.items()}
    assert found == {
        "dangling_references": [("o2", "gone")],
        "wrong_range_references": [("o2", "b")],
        "self_references": [("f", "a"), ("s", "s")],
    }
    assert tally["findings"]["self_references"] == 2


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
    shutil.copytree(dataset.folder.storage.uri, f"{lake.uri}/other")
    publish(dataset)
    monkeypatch.setattr("lakehouse_assets.statements.ranges.RANGE_BYTES", 256)
    publish(lake.dataset("other"))
    checksums = [[item["checksum"] for item in lake.dataset(name).index()["resources"]] for name in ("test", "other")]
    assert checksums[0] == checksums[1]
