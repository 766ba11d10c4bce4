import zipfile
from datetime import timedelta

import duckdb
import pytest
from deltalake import DeltaTable
from followthemoney import model

from lakehouse_assets import Conflict, InvalidInput, NotFound, clock
from lakehouse_assets_tests.support import configure, current, entity, lakehouse

SOURCE = [entity("a", name="Ann", birthDate="1970"), entity("b", name="Bo"), entity("o", "Ownership", owner="b")]


@pytest.fixture
def checkout(dataset, tmp_path):
    dataset.import_entities(SOURCE, "register")

    def checkout(*changes):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.duckdb"
        dataset.checkout(path)
        with duckdb.connect(path) as file:
            for change in changes:
                file.execute(change)
        return path

    return checkout


def rerun(dataset, entities=SOURCE):
    dataset.import_entities(entities, "register", replace=True, allow_shrink=True)


def born(year):
    return f"UPDATE statements SET value = '{year}' WHERE prop = 'birthDate'"


def test_a_commit_stores_only_the_difference_under_the_editor(lake, dataset, checkout):
    path = checkout(born("31.12.1971"), "INSERT INTO statements (entity_id, prop, value) VALUES ('b', 'alias', 'Bob')")
    lakehouse(lake, "commit", path, "--user", "Nora E.")
    edited = dataset.statements().filter(origin="edit-Nora_E.").collect()
    assert edited.select("entity_id", "value").rows() == [("a", "1971-12-31"), ("b", "Bob")]
    assert current(dataset)["a"] == {"birthDate": ["1971-12-31"], "name": ["Ann"]}
    assert dataset.commit(path).id is None


def test_an_edit_outlives_its_source_and_undo_brings_back_what_the_source_says_now(dataset, checkout):
    edit = dataset.commit(checkout(born(1971)))
    deletion = dataset.delete("b")
    rerun(dataset)
    dataset.import_entities(SOURCE[:1], "register")
    rerun(dataset, [SOURCE[0], entity("b", name="Bo Ek")])
    assert current(dataset) == {"a": {"birthDate": ["1971"], "name": ["Ann"]}}
    assert [entry.id for entry in dataset.edits()] == [edit.id, deletion.id]
    dataset.compact(history_days=0)
    dataset.undo(edit.id)
    dataset.undo()
    assert current(dataset) == {"a": {"birthDate": ["1970"], "name": ["Ann"]}, "b": {"name": ["Bo Ek"]}}
    assert dataset.edits() == []


def test_edits_of_edits_undo_one_by_one(dataset, checkout):
    years = []
    for year in (1971, 1970, 1972):
        dataset.commit(checkout(born(year)))
    for _ in range(3):
        years += dataset.get("a").get("birthDate")
        dataset.undo()
    assert [*years, *dataset.get("a").get("birthDate")] == ["1972", "1970", "1971", "1970"]


def test_two_checkouts_that_change_different_things_both_land(dataset, checkout):
    alias = "INSERT INTO statements (entity_id, prop, value) VALUES ('a', 'alias', '{}')"
    paths = (
        checkout(born(1971), alias.format("X")),
        checkout(born(1971), alias.format("Y"), "DELETE FROM statements WHERE entity_id = 'o'"),
    )
    for path in paths:
        dataset.commit(path)
    assert current(dataset) == {
        "a": {"alias": ["X", "Y"], "birthDate": ["1971"], "name": ["Ann"]},
        "b": {"name": ["Bo"]},
    }


@pytest.mark.parametrize(
    "first, second, message",
    [
        (born(1971), born(1972), r"birthDate of \"a\" is now \['1971'\], but \['1972'\] here"),
        ("DELETE FROM statements WHERE entity_id = 'a'", born(1972), "deleted by someone else"),
        (born(1971), "DELETE FROM statements WHERE entity_id = 'a'", "changed by someone else"),
    ],
)
def test_a_real_conflict_is_named_and_nothing_is_overwritten(dataset, checkout, first, second, message):
    paths = checkout(first), checkout(second, "UPDATE statements SET value = 'Bob' WHERE value = 'Bo'")
    dataset.commit(paths[0])
    before = current(dataset)
    with pytest.raises(Conflict, match=message):
        dataset.commit(paths[1])
    assert current(dataset) == before


def test_an_invalid_value_refuses_the_whole_commit(dataset, checkout):
    with pytest.raises(InvalidInput, match='Entity "a": birthDate "soon"'):
        dataset.commit(checkout(born("soon"), "DELETE FROM statements WHERE entity_id = 'b'"))
    assert len(current(dataset)) == 3


def test_an_editor_can_correct_a_schema(dataset, checkout):
    dataset.commit(checkout("UPDATE statements SET schema = 'Company' WHERE entity_id = 'b'"))
    rerun(dataset)
    assert (dataset.get("b").schema.name, dataset.get("b").get("name")) == ("Company", ["Bo"])
    dataset.undo()
    assert dataset.get("b").schema.name == "Person"


def test_edits_of_a_merged_entity_stay_with_its_members(dataset, checkout):
    dataset.decide("a", "b", "positive")
    dataset.commit(
        checkout(
            "UPDATE statements SET value = 'Bob' WHERE value = 'Bo'", "DELETE FROM statements WHERE prop = 'owner'"
        )
    )
    assert dataset.get("b").get("name") == ["Ann", "Bob"]
    dataset.decide("a", "b", "negative")
    assert current(dataset) == {"a": {"birthDate": ["1970"], "name": ["Ann", "Bob"]}, "b": {}, "o": {}}


def test_python_edits_with_followthemoney_entities(any_dataset):
    any_dataset.import_entities(SOURCE)
    company = model.make_entity("Company")
    company.id = "c"
    company.add("name", "Acme")
    with any_dataset.edit("nora") as session:
        session.get("a").set("birthDate", "1971")
        session.get("b")
        session.put(company)
        with pytest.raises(InvalidInput, match="takes an entity"):
            session.put(company.to_dict())
        session.delete("o")
    assert current(any_dataset) == {
        "a": {"birthDate": ["1971"], "name": ["Ann"]},
        "b": {"name": ["Bo"]},
        "c": {"name": ["Acme"]},
    }
    old = any_dataset.history("a").filter(value="1970")
    assert old.select("origin", "status").rows() == [("import", "withheld"), ("edit-nora", "suppression")]


def test_a_checkout_never_overwrites_a_file(dataset, checkout):
    with pytest.raises(InvalidInput, match="may hold changes"):
        dataset.checkout(checkout())


def change(dataset, id, **values):
    with dataset.edit() as session:
        for prop, value in values.items():
            session.get(id).set(prop, value)
    return session.result


def test_a_correction_goes_and_comes_back_with_its_source(dataset, checkout):
    change(dataset, "a", name="Anna")
    dataset.commit(checkout("UPDATE statements SET schema = 'Company' WHERE entity_id = 'b'"))
    dataset.commit(checkout("INSERT INTO statements VALUES ('own', 'Person', 'name', 'Made here', NULL)"))
    change(dataset, "own", alias="M")
    before = current(dataset)
    rerun(dataset, SOURCE[2:])
    assert current(dataset) == {id: before[id] for id in ("o", "own")}
    log = DeltaTable(dataset.folder.storage.locate("entities/translog")).to_pyarrow_table(engine="datafusion")
    assert {row["entity_id"] for row in log.to_pylist() if row["deleted_at"] is None} == {"o", "own"}
    assert dataset.history("a").filter(value="Anna")["status"].item() == "orphaned"
    dataset.compact(history_days=0)
    dataset.import_entities(SOURCE, "register")
    assert (current(dataset), dataset.get("b").schema.name) == (before, "Company")


@pytest.mark.parametrize("staying", [0, 1])
def test_a_correction_of_a_merged_entity_stands_while_any_member_does(dataset, checkout, staying):
    dataset.decide("a", "b", "positive")
    change(dataset, "a", alias="Fixed")
    rerun(dataset, [SOURCE[staying]])
    assert [properties["alias"] for properties in current(dataset).values()] == [["Fixed"]]
    rerun(dataset, [])
    assert current(dataset) == {}


def test_the_analyzers_link_does_not_keep_a_corrected_entity_alive(dataset):
    memo = entity("memo", "PlainText", bodyText="We have paid Nora Ejemplo in full.")
    rerun(dataset, [entity("p", name="Nora Ejempla"), memo])
    change(dataset, "p", name="Nora Ejemplo")
    dataset.make()
    assert dataset.get("p").get("proof") == ["memo"]
    rerun(dataset, [memo])
    dataset.make()
    assert dataset.get("p") is None


def test_a_check_lists_the_edits_whose_source_has_changed(dataset, checkout):
    edit = change(dataset, "a", birthDate="1969")
    change(dataset, "b", name="Bob")
    dataset.undo(dataset.delete("a").id)
    rerun(dataset)
    assert dataset.make().warnings == []
    rerun(dataset, [entity("a", name="Anna", birthDate="1971"), *SOURCE[1:]])
    assert dataset.make().warnings == [
        f'test: The source has changed under 1 edit: birthDate of "a" in edit {edit.id}. '
        "Undo each, or edit that property again."
    ]
    change(dataset, "a", birthDate="1969")
    assert dataset.make().warnings == []


def test_all_that_described_a_deleted_entity_comes_back_with_it(dataset, checkout):
    dataset.import_entities([entity("a", nationality="se")], "survey")
    edit = change(dataset, "a", birthDate="1971")
    before = current(dataset)
    dataset.delete("a")
    dataset.import_entities(SOURCE[:1], "register")
    assert current(dataset) == before
    assert dataset.undo().id == edit.id
    assert dataset.get("a").get("birthDate") == ["1970"]


def test_a_value_removed_from_a_merged_entity_stays_out_whichever_member_says_it(dataset, checkout):
    others = [entity("o2", "Ownership", percentage="5")]
    rerun(dataset, SOURCE + others)
    for pair in (("a", "b"), ("o", "o2")):
        dataset.decide(*pair, "positive")
    change(dataset, "a", birthDate=[])
    change(dataset, "o", owner=[])
    before = current(dataset)
    dataset.import_entities([entity("b", birthDate="1970"), entity("o2", "Ownership", owner="a")], "later")
    assert current(dataset) == before


def test_commits_order_edits_whatever_the_clocks_say(dataset, checkout, monkeypatch):
    with monkeypatch.context() as fast:
        now = clock.now
        fast.setattr(clock, "now", lambda: now() + timedelta(minutes=5))
        first = change(dataset, "a", birthDate="1971")
    second = change(dataset, "a", birthDate="1970")
    assert (dataset.get("a").get("birthDate"), [edit.id for edit in dataset.edits()]) == (
        ["1970"],
        [first.id, second.id],
    )
    assert (dataset.undo().id, dataset.get("a").get("birthDate")) == (second.id, ["1971"])


def test_undo_does_not_bring_a_document_back_without_its_file(dataset, tmp_path):
    (tmp_path / "memo.txt").write_text("Text.")
    dataset.add(tmp_path / "memo.txt")
    configure(dataset, "analyze: {enabled: false}\ningest: {extract: false}")
    dataset.make()
    [file] = dataset.files()
    dataset.delete(file.id)
    dataset.gc(delete=True, grace_days=0)
    with pytest.raises(NotFound, match=r'`gc` has removed the file of "memo.txt"'):
        dataset.undo()
    dataset.add(tmp_path / "memo.txt")
    dataset.undo()
    assert dataset.open(dataset.get(file.id).first("contentHash")).read() == b"Text."


def test_a_merged_entity_with_a_corrected_schema_stands_on_each_of_its_members(dataset, checkout):
    dataset.decide("a", "b", "positive")
    retype = "UPDATE statements SET schema = 'Company' WHERE schema = 'Person'"
    dataset.commit(checkout(retype, "DELETE FROM statements WHERE prop = 'birthDate'"))
    for member in SOURCE[:2]:
        rerun(dataset, [member])
        found = dataset.get(member["id"])
        assert (found.schema.name, sorted(found.get("name"))) == ("Company", ["Ann", "Bo"])
    rerun(dataset)
    dataset.decide("a", "b", "negative")
    assert [(dataset.get(id).schema.name, dataset.get(id).get("name")) for id in "ab"] == [
        ("Company", ["Ann"]),
        ("Company", ["Bo"]),
    ]


def test_a_deleted_merged_entity_comes_back_whole_with_any_member(dataset, checkout, tiny_ranges):
    between = [entity(f"m{number}", name="M" * 200) for number in range(20)]
    dataset.import_entities([entity("z", name="Zed")], "other")
    dataset.decide("a", "z", "positive")
    dataset.delete("z", "b")
    dataset.import_entities([*between, entity("z", name="Zed")], "other")
    assert (sorted(dataset.get("z").get("name")), dataset.get("b")) == (["Ann", "Zed"], None)


def test_an_entity_that_is_created_with_a_delisted_id_is_as_given(dataset, checkout):
    dataset.commit(checkout(born(1971), "INSERT INTO statements (entity_id, prop, value) VALUES ('a', 'name', 'Kept')"))
    rerun(dataset, SOURCE[1:])
    with dataset.edit() as session:
        session.put(model.get_proxy(entity("a", name="Kept")))
    assert current(dataset)["a"] == {"name": ["Kept"]}


def test_a_check_lists_the_edit_whose_removed_value_a_later_merge_brings_back(dataset, checkout):
    edit = dataset.commit(checkout("DELETE FROM statements WHERE prop = 'birthDate'"))
    dataset.import_entities([entity("c", birthDate="1970")])
    dataset.decide("a", "c", "positive")
    assert [edit.id in warning for warning in dataset.make().warnings] == [True]


def test_gc_spares_a_deleted_member_while_its_container_is_kept(dataset, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as package:
        package.writestr("inner/memo.txt", "Hello")
    dataset.add(tmp_path / "a.zip")
    configure(dataset, "analyze: {enabled: false}")
    dataset.make()
    ids = {file.name: file.id for file in dataset.files()}
    dataset.delete(ids["memo.txt"])
    assert dataset.gc(grace_days=0) == []
    dataset.delete(ids["a.zip"])
    assert len({item.path.split("/")[-2] for item in dataset.gc(grace_days=0)}) == 2


def test_a_corrected_schema_keeps_the_former_ids(dataset):
    dataset.import_entities([entity("a", name="Acme") | {"referents": ["ofac-1"]}])
    with dataset.edit() as session:
        session.put(model.get_proxy(entity("a", "Company", name="Acme")))
    assert (dataset.get("ofac-1").id, dataset.get("a").schema.name) == ("a", "Company")
