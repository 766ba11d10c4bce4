"""Linking documents to the entities that a dataset knows."""

import pytest

from lakehouse_assets import InvalidInput
from lakehouse_assets.resolver.decisions import decide
from lakehouse_assets.sources.analyze import known
from lakehouse_assets_tests.sources.test_analyze import LETTER, analyse, document, mentions, of_schema
from lakehouse_assets_tests.support import configure, current, entity, publish


@pytest.mark.parametrize(
    ("name", "text", "written"),
    [
        ("Nora Ejemplo", "Titular: Nora Ejemplo", "Nora Ejemplo"),
        ("José Muñoz-Straße", "ref 12 JOSE MUNOZ\nSTRASSE, paid", "JOSE MUNOZ STRASSE"),
        ("Brisa SA", "it went to brisa s.a. in the end", "brisa s.a"),
        ("Zorblax", "we have paid Zorblax twice", "Zorblax"),
        ("王小明", "这份合同由王小明签署。", "王小明"),
    ],
)
def test_a_known_name_links_to_the_entitys_own_id(dataset, name, text, written):
    dataset.import_entities([entity("own.id", name=name), document("d", text)])
    found = analyse(dataset)
    assert found["own.id"] == {"name": [name], "proof": ["d"]}
    assert found["d"]["peopleMentioned"] == [written]
    assert written not in mentions(dataset)


def test_what_only_resembles_a_known_name_is_not_linked(dataset):
    text = "We met Eleanora Ejemplos and thanked Nora. Ejemplo left. Total 5. He paid Acme Trading Ltd."
    names = [entity("p", name="Nora Ejemplo"), entity("t", "Company", name="Total")]
    names += [entity("short", "Company", name="Acme Trading"), entity("long", "Company", name="Acme Trading Ltd")]
    dataset.import_entities([*names, document("d", text)])
    assert [id for id, found in analyse(dataset).items() if "proof" in found] == ["long"]


def test_a_known_name_is_found_at_any_place_in_a_long_text(dataset, monkeypatch):
    monkeypatch.setattr(known, "_SLICE", 256)
    documents = [document(f"d{n}", "a " * n + "nora ejemplo" + " b" * 200) for n in range(115, 135)]
    dataset.import_entities([entity("p", name="Nora Ejemplo"), *documents])
    assert len(analyse(dataset)["p"]["proof"]) == len(documents)


def test_a_shared_name_stays_a_mention_until_its_holders_are_merged(dataset):
    dataset.import_entities([entity(id, name="Thomas Richardson") for id in "ab"] + [document("d", LETTER)])
    analyse(dataset)
    assert "Thomas Richardson" in mentions(dataset)
    assert not any("proof" in found for found in of_schema(dataset, "Person"))
    decide(dataset.folder, "a", "b", "positive")
    analyse(dataset)
    assert mentions(dataset) == ["Northwind Trading Ltd"]
    assert [found["proof"] for found in of_schema(dataset, "Person")] == [["d"]]


def test_names_are_known_from_the_datasets_that_the_config_lists(lake, dataset):
    dataset.import_entities([document("d", LETTER)])
    configure(dataset, "analyze: {known_from: [register]}")
    with pytest.raises(InvalidInput, match='known_from names "register"'):
        analyse(dataset)
    register = lake.dataset("register")
    register.import_entities([entity("other", name="Someone Else")])
    analyse(dataset)
    register.import_entities([entity("c1", "Company", name="Secret Name", alias="NORTHWIND TRADING LTD.")])
    assert "c1" not in analyse(dataset)
    publish(register)
    assert analyse(dataset)["c1"] == {"name": ["Northwind Trading Ltd"], "proof": ["d"]}
    assert "proof" not in current(register)["c1"]
    configure(dataset, "")
    assert "c1" not in analyse(dataset)
