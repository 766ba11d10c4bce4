"""Lookups, and the list of rejects from which they are written."""

import json

import polars as pl
import pytest
import yaml
from datapatch import Lookup
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehouse_assets import InvalidInput
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets_tests.support import (
    SAMPLES,
    build,
    checks,
    configure,
    current,
    entity,
    lakehouse,
    map_table,
    needs_samples,
    query,
)

CONFIG = """
lookups:
  type.country:
    lowercase: true
    options:
      - {match: nordic, values: [se, no]}
      - {match: [unknown, n/a], value: null}
      - {contains: district, prop: address}
      - {match: at sea, prop: imoNumber}
      - {match: both, value: de}
      - {regex: "^bo", value: fr}
  type.identifier:
    map: {0750: 00750}
  type.date:
    options: [{match: spring 1980, value: 1980-04}]
  relations: {map: {a: b}}
  type.contry: {map: {a: b}}
"""
ROWS = {
    "a": ("Nordic", "0750", "spring 1980"),
    "b": ("n/a", "", ""),
    "c": ("Lake District", "", ""),
    "d": ("at sea", "", ""),
}
ROWS |= {"e": ("both", "", ""), "f": ("Germany", "", ""), "g": ("Atlantis", "", "never"), "h": ("Atlantis", "", "")}
PROPS = ("country", "idNumber", "birthDate")
TABLE = "".join(f"{','.join([id, *cells])}\n" for id, cells in ({"id": PROPS} | ROWS).items())
CLEANED = {id: {} for id in ROWS} | {
    "a": {"country": ["no", "se"], "idNumber": ["00750"], "birthDate": ["1980-04"]},
    "c": {"address": ["Lake District"]},
    "f": {"country": ["de"]},
}


@pytest.mark.parametrize("way", ["import", "mapping", "source"])
def test_lookups_mend_values_and_a_changed_one_redoes_the_stored_tables(dataset, tmp_path, way):
    if way == "import":
        configure(dataset, CONFIG)
        dataset.import_entities(entity(id, **dict(zip(PROPS, cells, strict=True))) for id, cells in ROWS.items())
    else:
        map_table(
            dataset,
            tmp_path,
            TABLE,
            query(properties=dict(zip(PROPS, PROPS, strict=True))),
            source="list" if way == "source" else None,
        )
        build(dataset, "sourced", "mapped")
        times = dataset.history("f")
        configure(dataset, CONFIG)
        assert dataset.project.run("sourced" if way == "source" else "mapped", dataset.folder).is_stale
        build(dataset, "sourced", "mapped")
        assert dataset.history("f").equals(times)
    assert current(dataset) == CLEANED
    assert dataset.history("a").filter(prop="country")["original_value"].to_list() == ["Nordic", "Nordic"]
    assert [(it.count, it.lookup, it.reason) for it in dataset.rejected_values()] == [
        (2, "type.country", 'country "Atlantis" is not a known country'),
        (1, "type.country", 'country "at sea" is moved by a lookup to imoNumber, which its schema does not have'),
        (1, "type.country", 'country "both" fits several options of the same `weight` in the lookup type.country'),
        (1, "type.date", 'birthDate "never" is not a valid, unambiguous date such as 2001-04-03'),
    ]
    assert checks(build(dataset, "sourced"))["lookups"].examples == ["relations", "type.contry"]


def test_rejects_are_listed_one_by_one_and_by_value(lake, dataset, tmp_path):
    map_table(dataset, tmp_path, "id,c\na,Atlantis\nb,Atlantis\nc,de,extra\n", query(properties={"country": "c"}))
    listed = [json.loads(line) for line in lakehouse(lake, "rejects", "test").stdout.splitlines()]
    assert [(it["origin"], it["file"], it["line"], it["value"], it["text"]) for it in listed] == [
        ("list", "table.csv", 2, "Atlantis", "a,Atlantis"),
        ("list", "table.csv", 3, "Atlantis", "b,Atlantis"),
        ("list", "table.csv", 4, None, "c,de,extra"),
    ]
    first = json.loads(lakehouse(lake, "rejects", "test", "--by-value").stdout.splitlines()[0])
    assert (first["count"], first["props"]) == (2, ["country"])
    configure(dataset, yaml.safe_dump({"lookups": {first["lookup"]: {"map": {first["value"]: "gr"}}}}))
    build(dataset, "sourced")
    assert [reject.line for reject in dataset.rejected()] == [4]


WORDS = st.sampled_from(["Köln", "koln", "KOLN ", "a.b", "a b", "b", "ab\nb"])
SWITCHES = dict.fromkeys(["lowercase", "normalize", "asciify"], st.booleans())
OPTION = st.fixed_dictionaries({"match": WORDS}, optional={"contains": WORDS, "regex": st.just(r"k.ln|a"), **SWITCHES})


@settings(max_examples=60)
@given(
    st.lists(OPTION, min_size=1, max_size=4), st.fixed_dictionaries({}, optional=SWITCHES), st.lists(WORDS, min_size=1)
)
def test_passing_over_values_that_match_nothing_changes_no_result(options, switches, values):
    config = switches | {
        "options": [option | {"weight": number, "value": f"v{number}"} for number, option in enumerate(options)]
    }
    found = Lookups({"type.name": config}).apply("name", pl.DataFrame({"value": values}))
    theirs = Lookup("type.name", config)
    assert (values if found is None else found["looked_up"].to_list()) == [theirs.get_value(it, it) for it in values]


@pytest.mark.parametrize(
    "lookup, message",
    [
        ("[a, b]", "needs a list of `options`"),
        ("{options: [{value: de}]}", "nothing to `match`"),
        ("{options: [{regex: '(', value: de}]}", "can't be used"),
        ("{options: [{match: a, prop: adress}]}", 'did you mean "address"'),
    ],
)
def test_a_broken_lookup_is_named(dataset, lookup, message):
    configure(dataset, f"lookups: {{type.country: {lookup}}}")
    with pytest.raises(InvalidInput, match=f"lookups.type.country.*{message}"):
        dataset.import_entities([entity("a")])


@needs_samples
def test_the_lookups_of_a_real_opensanctions_config(dataset):
    configure(dataset, (SAMPLES / "metadata/opensanctions_us_ofac_sdn.yml").read_text())
    dataset.import_entities([entity("a", "Company", country="Region: Gaza", alias="07", leiCode="07541863")])
    assert current(dataset) == {"a": {"country": ["ps"], "registrationNumber": ["07541863"]}}
    assert "sanction.program" in Lookups.of(dataset.folder).ignored
