import shutil

import pytest
from followthemoney import Dataset
from followthemoney.dataset import DataCatalog

from lakehouse_assets import LakeError
from lakehouse_assets_tests.support import configure, current, entity, exported, publish

FOUR = [entity(id, name=id.upper()) for id in "wxyz"]


def test_a_collection_exports_its_children_as_one(lake):
    lake.dataset("one").import_entities([entity("a", name="Ann"), entity("x")])
    lake.dataset("two").import_entities([entity("b", name="Anne")])
    configure(everything := lake.dataset("all"), "children: [one, two]")
    everything.decide("a", "b", "positive")
    assert everything.make().published == ["one", "two", "all"]
    assert [(data["datasets"], data["referents"]) for data in exported(everything).values()] == [
        (["one", "two"], ["a", "b"]),
        (["one"], []),
    ]
    assert DataCatalog(Dataset, lake.catalog()).require("all").leaf_names == {"one", "two"}
    lake.dataset("one").delete("x")
    assert everything.make().warnings == ["all: it reads one as last published: `lakehouse make one` has more."]
    assert everything.is_published() and "x" in exported(everything)
    lake.dataset("one").make()
    assert not everything.is_published()
    configure(lake.dataset("two"), "publish: {catalog: false}")
    with pytest.raises(LakeError, match="kept out of the catalog"):
        everything.make()


@pytest.mark.parametrize("any_lake", ["disk", "moto"], indirect=True)
def test_a_childs_minimum_holds_at_any_depth_and_outlasts_its_retention(any_lake):
    top, middle, child = map(any_lake.dataset, ["a_top", "middle", "z_child"])
    child.import_entities(FOUR)
    configure(child, "assertions: {min: {entity_count: 4}}")
    configure(middle, "children: [z_child]")
    configure(top, "children: [middle]")
    any_lake.make()
    child.import_entities(FOUR[:2], replace=True)
    child.compact(history_days=0)
    assert any_lake.make(force=True, check=False).published == ["middle", "a_top"]
    assert [list(exported(dataset)) for dataset in (top, middle, child)] == [list("wxyz")] * 3
    assert (list(current(top)), list(current(child))) == (list("wxyz"), list("wx"))


def test_a_collection_that_is_held_back_is_read_as_it_was_released(lake):
    top, middle, child = map(lake.dataset, ["top", "middle", "child"])
    child.import_entities(FOUR)
    configure(middle, "children: [child]\nassertions: {min: {entity_count: 4}}")
    configure(top, "children: [middle]")
    lake.make()
    child.delete("w")
    publish(child)
    child.compact(history_days=0)
    assert lake.make(force=True, check=False).published == ["child", "top"]
    assert (len(exported(top)), len(exported(child))) == (4, 3)


def test_an_id_that_two_children_use_for_unlike_entities_is_named(lake):
    def given(*names):
        unnamed = entity("edge", "Ownership", owner=names[0][:1], percentage=names[0])
        return [*(entity(str(id), name=name) for id, name in enumerate(names, 1)), unnamed, entity("Q1", name=names[0])]

    lake.dataset("one").import_entities([*given("Ann Lee", "Bo Ek"), entity("3", "Vessel"), entity("4", name="Di")])
    lake.dataset("two").import_entities([*given("Cy Dahl", "EK, Bo", "Ed"), entity("4", birthDate="1970")])
    configure(everything := lake.dataset("all"), "children: [one, two]")
    assert "3 ids stand for unlike entities" in (said := " ".join(lake.make().warnings))
    assert "The first: id 1, datasets one and two." in said
    assert [item["id"] for item in publish(everything).counts.examples["shared_ids"]] == ["1", "3", "edge"]


@pytest.mark.parametrize(
    "text, message",
    [("datasets: [{name: a, title: A}]", "`datasets` must be a list"), ("children: [test]", "below it")],
)
def test_children_that_are_no_other_datasets_are_named(dataset, text, message):
    dataset.import_entities(FOUR)
    configure(dataset, text)
    with pytest.raises(LakeError, match=f"test/config.yml: .*{message}"):
        dataset.make()


def test_a_dataset_that_was_started_anew_is_not_taken_for_the_one_that_a_collection_released(lake):
    top, middle, child = map(lake.dataset, ["top", "middle", "child"])
    child.import_entities(FOUR)
    configure(middle, "children: [child]")
    configure(top, "children: [middle]")
    for dataset in (child, middle, top):
        publish(dataset)
    shutil.rmtree(child.folder.storage.uri)
    lake.dataset("child").import_entities([entity("unreleased")])
    with pytest.raises(LakeError, match="child no longer has that state"):
        publish(top, force=True)
    assert list(exported(top)) == list("wxyz")
