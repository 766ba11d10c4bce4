"""Our entities against those that followthemoney aggregates from the same statements."""

import json
import subprocess
from collections import defaultdict

import polars as pl
import pytest
from followthemoney import Dataset, Statement, StatementEntity, model
from followthemoney.statement import read_path_statements
from hypothesis import given, settings
from hypothesis import strategies as st
from rigour.names import pick_name

from lakehouse_assets import Lake
from lakehouse_assets.entities import captions
from lakehouse_assets_tests.support import BIN, SAMPLES, entity, exported, needs_samples, publish

FAMILIES = [["LegalEntity", "Organization", "Company"], ["Thing", "LegalEntity", "Person"], ["Payment"], ["Address"]]
NAMES = [
    "Ann Lee",
    "ANN LEE",
    "Анна Ли",
    "Lee, Ann",
    'The "A" \\ Co',
    "line\nbreak",
    "李安",
    " x\x00\u2028 ",
    "{}",
    "[1",
]
PROPS = ["name", "alias", "notes", "registrationNumber", "lastName", "amount", "full", "city"]


@st.composite
def fragments(draw):
    found = []
    for id in draw(st.sets(st.sampled_from(["1", "a", "a b", "a.b", "Z", "é", 'q"']), min_size=1)):
        family = draw(st.sampled_from(FAMILIES))
        for schema in draw(st.lists(st.sampled_from(family), min_size=1, max_size=3)):
            props = st.sampled_from([prop for prop in PROPS if model[schema].get(prop)])
            values = draw(st.dictionaries(props, st.lists(st.sampled_from(NAMES), min_size=1, max_size=3)))
            found.append(entity(id, schema, **values))
    return draw(st.permutations(found))


def comparable(data, *more):
    properties = {name: sorted(values) for name, values in data["properties"].items()}
    return {"properties": properties} | {key: data.get(key) for key in ("schema", "caption", *more)}


def aggregated(statements):
    groups = defaultdict(list)
    for statement in statements:
        groups[statement.canonical_id].append(statement)
    scope = Dataset.make({"name": "test"})
    return {id: comparable(StatementEntity.from_statements(scope, group).to_dict()) for id, group in groups.items()}


def unrolled(entities):
    for data in entities:
        yield Statement(data["id"], "id", data["schema"], data["id"], "test")
        for prop, values in data["properties"].items():
            yield from (Statement(data["id"], prop, data["schema"], value, "test") for value in values)


def ours(dataset):
    publish(dataset)
    return {id: comparable(data) for id, data in exported(dataset).items()}


def read_back(dataset):
    return aggregated(read_path_statements(dataset.folder.storage.locate("exports/statements.csv"), "csv"))


@settings(max_examples=25)
@given(entities=fragments(), split=st.integers(0, 6))
def test_random_fragments_aggregate_as_in_followthemoney(entities, split, tmp_path_factory, tiny_ranges):
    dataset = Lake(tmp_path_factory.mktemp("lake")).dataset("test")
    dataset.import_entities(entities[:split], "first")
    dataset.import_entities(entities[split:], "second")
    found = ours(dataset)
    assert found == aggregated(unrolled(entities)) == read_back(dataset)
    assert list(found) == sorted(found, key=str.encode)


@settings(max_examples=60)
@given(
    st.lists(
        st.lists(st.text("Aé ÿ.-(ſИж李ع1Ω", min_size=1, max_size=6), min_size=2, max_size=3), min_size=1, max_size=40
    )
)
def test_captions_are_rigours_choice_whichever_way_they_are_found(groups):
    rows = [(n, name, str(place)) for n, names in enumerate(groups) for place, name in enumerate(names)]
    frame = pl.DataFrame(rows, ["n", "value", "id"], orient="row")
    picked = captions.pick(frame.with_columns(lang=pl.lit(None, pl.String), prop_type=pl.lit("name")))
    assert picked.sort("n")["value"].to_list() == [pick_name(names) or names[0] for names in groups]


def test_captions_that_another_process_chooses_are_the_same(monkeypatch):
    monkeypatch.setenv("LAKEHOUSE_WORKERS", "2")
    monkeypatch.setattr(captions, "_MANY_TO_TRANSLITERATE", 1)
    monkeypatch.setattr(captions.name_choice, "pick", None)
    names = ["Ivan Petrov", "Iwan Petrow", "Иван Петров"]
    rows = [(n, name, name, "en" if n and "w" in name else None) for n in (0, 1) for name in names]
    frame = pl.DataFrame(rows, ["n", "value", "id", "lang"], orient="row").with_columns(prop_type=pl.lit("name"))
    assert captions.pick(frame).sort("n")["value"].to_list() == [pick_name(names), "Iwan Petrow"]


def test_a_caption_among_very_many_names_is_one_of_them(dataset):
    names = [f"Name {number}" for number in range(30_000)]
    dataset.import_entities([entity("wide", name=names)])
    assert dataset.get("wide").to_dict()["caption"] in names


def test_an_unknown_language_does_not_stop_the_export(dataset):
    names = {"Ann Lee": "en", "Aa Bb": "klingon"}
    dataset.import_entities(Statement("e", "name", "Person", name, "test", lang=lang) for name, lang in names.items())
    assert dataset.get("e").to_dict()["caption"] == "Ann Lee"


def test_the_caption_prefers_english_as_followthemoney_does(dataset):
    names = {"Aaa Aaa": "rus", "Zzz Zzz": "eng", "Bbb Bbb": None}
    statements = [Statement("e", "name", "Person", name, "test", lang=lang) for name, lang in names.items()]
    dataset.import_entities(statements)
    assert ours(dataset) == aggregated(statements)
    assert exported(dataset)["e"]["caption"] == "Zzz Zzz"


@needs_samples
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("entities/*.*json*")), ids=lambda path: path.name)
def test_sample_entities_equal_followthemoneys(dataset, path):
    assert dataset.import_files(path).rejected == 0
    expected = aggregated(unrolled(map(json.loads, path.read_text().splitlines())))
    assert ours(dataset) == expected == read_back(dataset)


@needs_samples
@pytest.mark.parametrize("name", ["donations.csv", "donations.pack", "donations.json.gz"])
def test_sample_statements_equal_followthemoneys(dataset, name):
    dataset.import_files(SAMPLES / "statements/derived" / name)
    assert ours(dataset) == aggregated(read_path_statements(SAMPLES / "statements/derived/donations.csv", "csv"))


def test_ftm_aggregate_statements_reads_our_csv_back(dataset):
    dataset.import_entities([entity("a", name=["Ann", "Anne"]), entity("b", "Company", name='B, "the" firm')])
    publish(dataset)
    command = [BIN / "ftm", "aggregate-statements", "-i", dataset.folder.storage.locate("exports/statements.csv")]
    theirs = map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    context = ("datasets", "origin", "referents", "first_seen", "last_seen", "last_change")
    expected = {id: comparable(data, *context) for id, data in exported(dataset).items()}
    assert {data["id"]: comparable(data, *context) for data in theirs} == expected


def test_a_schema_conflict_goes_to_the_most_statements_and_names_both_origins(dataset):
    dataset.import_entities([entity("a"), entity("k", "Person", name="K"), entity("z")], "people")
    dataset.import_entities([entity("k", "Vessel", name="MV K", flag="pa")], "ships")
    build = publish(dataset)
    assert {id: data["schema"] for id, data in exported(dataset).items()} == {
        "a": "Person",
        "k": "Vessel",
        "z": "Person",
    }
    assert exported(dataset)["k"]["properties"] == {"flag": ["pa"], "name": ["MV K"]}
    assert build.counts.examples["schema_conflicts"] == [
        {"id": "k", "exported_as": "Vessel", "found": "Person from people; Vessel from ships"}
    ]
    assert read_back(dataset) == ours(dataset)
    assert "Person" in dataset.history("k")["schema"]


def test_schemata_that_only_a_third_unites_do_merge(dataset):
    dataset.import_entities([entity("x", schema) for schema in ("Asset", "LegalEntity", "Company")])
    assert not publish(dataset).counts["findings"]["schema_conflicts"]
    assert exported(dataset)["x"]["schema"] == "Company"


def test_external_statements_are_marked_in_the_csv_and_left_out_of_entities(dataset):
    dataset.import_entities(
        [
            Statement("a", "name", "LegalEntity", "Ann", "test"),
            Statement("a", "birthDate", "Person", "1970", "test", external=True),
            Statement("b", "name", "Person", "Maybe", "test", external=True),
        ]
    )
    assert ours(dataset) == {"a": {"schema": "LegalEntity", "caption": "Ann", "properties": {"name": ["Ann"]}}}
    listed = read_path_statements(dataset.folder.storage.locate("exports/statements.csv"), "csv")
    assert {item.value: item.external for item in listed} == {"Ann": False, "1970": True, "Maybe": True}


def test_a_retraction_moves_last_change(dataset):
    dataset.import_entities([Statement("a", "name", "Person", name, "test", first_seen="2020-01-01") for name in "AB"])
    assert dataset.get("a").last_change == "2020-01-01T00:00:00"
    dataset.import_entities([Statement("a", "name", "Person", "A", "test", first_seen="2020-01-01")], replace=True)
    assert dataset.get("a").last_change > "2021" > dataset.get("a").first_seen
