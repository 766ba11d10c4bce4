"""The writer against a model: a dict of what each origin says, with times."""

import itertools
from datetime import datetime, timedelta

import polars as pl
import pytest
from deltalake import DeltaTable
from followthemoney import Statement
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehouse_assets import InvalidInput, Lake, NotFound
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests.support import current, entity

IDS = st.sampled_from(["a", "a.b", "b", "c", "müller", "z"])
ENTITIES = st.dictionaries(IDS, st.sets(st.sampled_from(["Ann", "Bo", "Cy", "Di"]), max_size=3), max_size=5)
ORIGINS = st.sampled_from(["one", "two", "three"])
STEPS = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(["add", "add", "replace"]), ORIGINS, ENTITIES),
        st.tuples(st.just("delete"), st.none(), IDS),
        st.tuples(st.sampled_from(["drop origin", "compact"]), ORIGINS, st.none()),
    ),
    min_size=3,
    max_size=8,
)


def stored(dataset):
    return pl.read_parquet(f"{dataset.folder.storage.uri}/entities/statements/*/*.parquet")


def translog(dataset):
    table = DeltaTable(f"{dataset.folder.storage.uri}/entities/translog")
    return pl.DataFrame(table.to_pyarrow_table(engine="datafusion"))


class Model:
    def __init__(self):
        self.live, self.deleted = {}, set()

    def write(self, origin, entities, now, replace):
        said = {(origin, id, value) for id, names in entities.items() for value in [id, *names]}
        if replace:
            self.live = {key: times for key, times in self.live.items() if key[0] != origin or key in said}
        else:
            self.deleted -= set(entities)
        for key in said:
            if key[1] not in self.deleted:
                self.live[key] = (self.live.get(key, [now])[0], now)

    def delete(self, id):
        self.deleted.add(id)
        self.live = {key: times for key, times in self.live.items() if key[1] != id}


@settings(max_examples=25)
@given(steps=STEPS)
def test_random_writes_match_a_model_with_their_times(steps, tmp_path_factory, tiny_ranges, monkeypatch):
    dataset, model = Lake(tmp_path_factory.mktemp("lake")).dataset("test"), Model()
    dataset.folder.create()
    for day, (action, origin, argument) in enumerate(steps):
        now = datetime(2020, 1, 1) + timedelta(days=day)
        monkeypatch.setattr("lakehouse_assets.clock.now", lambda now=now: now)
        if action in ("add", "replace"):
            given = [entity(id, name=sorted(names)) for id, names in argument.items()]
            dataset.import_entities(given, origin, replace=action == "replace", allow_shrink=True)
            model.write(origin, argument, now, action == "replace")
        elif action == "delete" and any(key[1] == argument for key in model.live):
            dataset.delete(argument)
            model.delete(argument)
        elif action == "drop origin" and any(key[0] == origin for key in model.live):
            dataset.delete_origin(origin)
            model.write(origin, {}, now, True)
        elif action == "compact":
            dataset.compact()
        rows = dataset.statements().select("origin", "entity_id", "value", "first_seen", "last_seen").collect().rows()
        assert sorted(rows) == sorted((*key, *times) for key, times in model.live.items())
        if (log := Translog(dataset.folder)).parts:
            live = translog(dataset).filter(pl.col("deleted_at").is_null())
            seen = live.select("origin", "entity_id", pl.col("first_seen", "last_seen").dt.replace_time_zone(None))
            assert sorted(seen.rows()) == sorted((*key[:2], *times) for key, times in model.live.items())
            assert log.live == len(live)


def test_importing_twice_writes_no_statement_twice(dataset):
    people = [entity(f"p{number}", name=f"Name {number}") for number in range(20)]
    assert dataset.import_entities(people).added == 40
    again = dataset.import_entities(people)
    assert (again.added, again.unchanged, len(stored(dataset))) == (0, 40, 40)
    assert (translog(dataset)["last_seen"] > translog(dataset)["first_seen"]).all()


def test_statement_ids_are_those_of_followthemoney(dataset):
    given = [
        Statement("e", "name", "Person", "Ånna", "other", lang=lang, external=external)
        for lang, external in itertools.product([None, "swe"], [False, True])
    ]
    dataset.import_entities(given)
    assert set(stored(dataset)["id"]) == {statement.id for statement in given}


def test_readding_a_deleted_entity_gets_a_new_first_seen(any_dataset):
    any_dataset.import_entities([entity("a", name="Ann", alias="Annie")])
    any_dataset.delete("a")
    assert any_dataset.get("a") is None
    any_dataset.import_entities([entity("a", name="Ann")])
    names = any_dataset.history("a").filter(prop="name")
    assert names["status"].to_list() == ["retracted", "live"]
    assert names["first_seen"][1] > names["deleted_at"][0] > names["first_seen"][0]
    assert current(any_dataset) == {"a": {"alias": ["Annie"], "name": ["Ann"]}}


def test_a_changed_schema_or_original_value_is_written_and_keeps_its_age(dataset):
    dataset.import_entities([entity("x", "LegalEntity", country="de")])
    born = dataset.history("x")["first_seen"].min()
    assert dataset.import_entities([entity("x", "Company", country="Germany")]).added == 2
    live = dataset.history("x").filter(status="live")
    assert live.select("schema", "original_value", "first_seen").rows() == [
        ("Company", "Germany", born),
        ("Company", None, born),
    ]


def test_adding_never_broadens_a_schema_but_replacing_does(dataset):
    dataset.import_entities([entity("x", "Company", name="X")])
    assert dataset.import_entities([entity("x", "LegalEntity", name="X")]).added == 0
    assert dataset.get("x").schema.name == "Company"
    dataset.import_entities([entity("x", "LegalEntity", name="X")], replace=True)
    assert dataset.get("x").schema.name == "LegalEntity"


def test_adding_a_conflicting_schema_keeps_both(dataset):
    dataset.import_entities([entity("k", "Vessel", name="K", flag="pa")])
    dataset.import_entities([entity("k", "Person", name="K")])
    assert dataset.import_entities([entity("k", "Vessel", name="K")]).added == 0
    assert dataset.statements().filter(prop="name").collect()["schema"].sort().to_list() == ["Person", "Vessel"]


def test_a_replace_that_leaves_less_than_half_is_refused(dataset):
    people = [entity(f"p{number}", name="N") for number in range(10)]
    dataset.import_entities(people)
    with pytest.raises(InvalidInput, match=r"8 of the 20 statements.*--allow-shrink"):
        dataset.import_entities(people[:4], replace=True)
    assert len(current(dataset)) == 10
    dataset.import_entities(people[:4], replace=True, allow_shrink=True)
    assert len(current(dataset)) == 4


def test_a_small_write_rewrites_only_the_translog_file_that_it_touches(dataset, tiny_ranges, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.statements.amendments._SMALL_PART_ROWS", 0)
    dataset.import_entities([entity(f"p{number:03}", name="N") for number in range(60)])
    before = set(Translog(dataset.folder).parts)
    dataset.import_entities([entity("p030", name="N")])
    assert len(before) > 5
    assert len(before - set(Translog(dataset.folder).parts)) == 1


def test_many_small_writes_leave_few_translog_files(dataset):
    for number in range(20):
        dataset.import_entities([entity(f"p{number}")])
    assert len(Translog(dataset.folder).parts) <= 9
    assert len(current(dataset)) == 20


def test_input_larger_than_memory_is_spilled_and_comes_out_sorted(dataset, tiny_ranges, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.streams.BLOCK_BYTES", 2000)
    ids = [f"{number * 7919 % 400:03}" for number in range(400)]
    dataset.import_entities([entity(id, name=f"N {id}", country="Germany" if id < "010" else []) for id in ids])
    assert [(found.id, found.get("name")) for found in dataset.entities()] == [(id, [f"N {id}"]) for id in sorted(ids)]


def test_deleting_an_unknown_id_or_origin_deletes_nothing(dataset):
    dataset.import_entities([entity("a")])
    with pytest.raises(NotFound, match='"typo"'):
        dataset.delete("a", "typo")
    with pytest.raises(NotFound, match="only: import"):
        dataset.delete_origin("typo")
    assert list(current(dataset)) == ["a"]
