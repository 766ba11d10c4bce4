"""Mappings against followthemoney's own, and the tables that it gets wrong."""

import csv
import io
import json
import subprocess
from collections import defaultdict
from datetime import date

import openpyxl
import pytest
import yaml
from followthemoney import model
from followthemoney.mapping.csv import CSVSource
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehouse_assets import InvalidInput, Lake
from lakehouse_assets.sources.mapping import language
from lakehouse_assets.sources.mapping.stage import broken_mappings
from lakehouse_assets.statements import rejects
from lakehouse_assets_tests.support import BIN, SAMPLES, build, current, lakehouse, needs_samples

TABLE = "id,name,born\n1,José Müller,1970-01-02\n2,Bo,1980-03-04\n"


def mapping(keys="id", schema="Person", query=None, **properties):
    rule = {"schema": schema, "keys": keys, "properties": properties or {"name": {"column": "name"}}}
    return {"queries": [{"entities": {"it": rule}, **(query or {})}]}


def run(dataset):
    build(dataset, "mapped")
    return list(broken_mappings(dataset.folder).values())


def apply(dataset, folder, table, rules):
    (folder / "table.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    (folder / "mapping.yml").write_text(rules if isinstance(rules, str) else yaml.safe_dump(rules))
    result = dataset.map(folder / "table.csv", folder / "mapping.yml")
    assert run(dataset) == []
    return result


@pytest.fixture
def mapped(dataset, tmp_path):
    def mapped(table, rules):
        apply(dataset, tmp_path, table, rules)
        return sorted(current(dataset).values(), key=str)

    return mapped


def merged(entities):
    found, schemata = defaultdict(lambda: defaultdict(set)), {}
    for data in entities:
        schemata[data["id"]] = model.common_schema(schemata.get(data["id"], data["schema"]), data["schema"]).name
        for prop, values in data["properties"].items():
            for value in filter(None, values):
                found[data["id"]][prop].add(value)
    return {id: (schema, dict(found[id])) for id, schema in schemata.items()}


def ours(dataset):
    return merged(found.to_dict() for found in dataset.entities())


@needs_samples
@pytest.mark.parametrize(
    "rules",
    [
        "donations/mapping.yml",
        "eu_authorities/mapping.yml",
        "experts/mapping.yml",
        "gb_mps/mapping.yml",
        "gb_mps/mapping.filters.yml",
    ],
)
def test_sample_mappings_equal_ftm_map_csv(dataset, rules):
    rules = SAMPLES / "mappings" / rules
    table = next(rules.parent.glob("*.csv"))
    prefix = ["-d", "eu_authorities"] if "eu_" in str(rules) else []
    theirs = subprocess.run(
        [BIN / "ftm", "map-csv", "--no-sign", *prefix, "-i", table, rules], capture_output=True, check=True
    )
    dataset.map(table, rules)
    assert run(dataset) == []
    assert ours(dataset) == merged(map(json.loads, theirs.stdout.splitlines()))


@needs_samples
def test_the_other_sample_forms_are_read_or_refused_with_the_way_out(dataset):
    folder = SAMPLES / "mappings"
    assert dataset.map(folder / "lakehouse_companies/companies.csv", folder / "lakehouse_companies/mapping.yml").preview
    for path in folder.glob("syntax_only/*.yml"):
        assert language.parse(path.read_bytes(), path.name, "test")
    with pytest.raises(InvalidInput, match="add --source NAME"):
        dataset.map(folder / "kek_sql/kek.sqlite", folder / "kek_sql/mapping.yml")


TEXTS = ["", "Ann Lee", " Bo  Ek ", '"Cy"', "'D'", "a;b; c", "Zoe\u0308", "x\u200by\u00a0z", "l1\nl2", "Иван", "$1"]
CELLS = {
    "a": TEXTS,
    "^b.*$": TEXTS,
    "k": ["", "k1-", "k2-", "k3-"],
    "land": ["", "de", "Germany", "Germny", "nowhere"],
    "day": ["", "2001-02-03", "1999", "never"],
    "dotted": ["", "03.04.2001", "never"],
    "tel": ["", "030 1234567", "+44 20 7946 0958"],
    "web": ["", "example.org", "Ann@Example.ORG"],
}
TEXT_RULES = st.fixed_dictionaries(
    {},
    optional={"join": st.sampled_from([" ", ", "]), "split": st.just(";"), "literal": st.just("Fixed")},
).flatmap(
    lambda options: st.sampled_from([{"column": "a"}, {"columns": ["a", "^b.*$"]}, {"template": " {{a}} / {{k}}"}]).map(
        options.__or__
    )
)
PROPERTIES = st.fixed_dictionaries(
    {"name": TEXT_RULES.flatmap(lambda rule: st.booleans().map(lambda required: rule | {"required": required}))},
    optional={
        "notes": TEXT_RULES,
        "address": TEXT_RULES,
        "country": st.just({"column": "land"}),
        "birthDate": st.sampled_from([{"column": "day"}, {"column": "dotted", "format": "%d.%m.%Y"}]),
        "phone": st.just({"column": "tel"}),
        "website": st.just({"column": "web"}),
        "email": st.just({"column": "web"}),
        "topics": st.just({"literals": ["role.pep", "Sanction"]}),
    },
)
FILTERS = st.sampled_from([{}, {}, {"filters": {"k": ["k1-", "k2-", None]}}, {"filters_not": {"land": "de"}}])


@settings(max_examples=30)
@given(
    rows=st.lists(st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in CELLS.items()}), max_size=8),
    properties=PROPERTIES,
    key=st.sampled_from([{"key": "k"}, {"keys": ["k", "a"], "key_literal": 7}, {"id_column": "k"}]),
    filters=FILTERS,
)
def test_generated_mappings_equal_followthemoneys(rows, properties, key, filters, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapping")
    rows = [dict.fromkeys(CELLS, "") | {"a": "Sure", "k": "k1-"}, *rows]
    table = io.StringIO()
    csv.writer(table).writerows([list(CELLS), *([row[name] for name in CELLS] for row in rows)])
    seat = {"schema": "Directorship", "key": "k", "key_literal": "seat", "properties": {"director": {"entity": "it"}}}
    query = {"entities": {"seat": seat, "it": {"schema": "Person", "properties": properties, **key}}, **filters}
    dataset = Lake(folder / "lake").dataset("test")
    apply(dataset, folder, table.getvalue(), {"prefix": {"queries": [query]}})
    compiled = model.make_mapping(query | {"csv_url": "-"}, key_prefix="prefix")
    records = filter(compiled.source.check_filters, CSVSource.read_csv(io.StringIO(table.getvalue(), newline="")))
    assert ours(dataset) == merged(found.to_dict() for record in records for found in compiled.map(record).values())


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


ROWS = [["Title"], [], ["ID", "Name", "Born"], [1, "José Müller", date(1970, 1, 2)], [], [2.0, "Bo", date(1980, 3, 4)]]
SPELLINGS = {
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "sep line": "sep=;\n" + TABLE.replace(",", ";"),
    "bom": "\ufeff" + TABLE,
    "cp1252": TABLE.encode("cp1252"),
    "utf-16": TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "title": 'People, as of today\n\n"Source: register",,\n' + TABLE,
    "empty rows": TABLE.replace("\n", "\n\n,,\n"),
    "header case": TABLE.replace("id,name,born", "ID, Name ,BORN"),
    "trailing separators": TABLE.replace("2\n", "2,,\n"),
    "day first": TABLE.replace("1970-01-02", "2 January 1970"),
    "xlsx": workbook([["Notes"]], ROWS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_table_gives_the_clean_result(lake, tmp_path, spelling):
    rules = {"same": mapping(name={"column": "name"}, birthDate={"column": "born", "format": "%Y-%m-%d"})}
    apply(lake.dataset("clean"), tmp_path, TABLE, rules)
    apply(lake.dataset("other"), tmp_path, SPELLINGS[spelling], rules)
    assert current(lake.dataset("other")) == current(lake.dataset("clean")) != {}
    assert rejects.current(lake.dataset("other").folder) == []


@pytest.mark.parametrize(
    "table, rules, message",
    [
        (TABLE, mapping(name={"colum": "name"}), 'no key "colum" .did you mean "column"'),
        (TABLE, mapping(name={"column": "absent"}), 'reads column "absent", but the header has: id, name, born'),
        (TABLE, mapping(nmae={"column": "name"}), 'no property "nmae"'),
        (TABLE, mapping(schema="Persn"), 'did you mean "Person"'),
        (TABLE, mapping(name="name"), "must be a block"),
        (TABLE, mapping(birthDate={"column": "born", "format": "DD.MM.YYYY"}), "no date pattern"),
        (TABLE, mapping(query={"filters": {"name": "Nobody"}}), "no entity of its 2 rows.*filters"),
        (TABLE, mapping(birthDate={"column": "name", "required": True}), "no entity.*required"),
        (TABLE, "queries: [", "line 1: this is not valid YAML"),
        (TABLE, "title: nothing", "no `queries`"),
        ("id,name\n,Ann\n", mapping(), "key columns are empty"),
        ("id,name,name\n1,A,B\n", mapping(), '"name" twice'),
        ("id,d\n1,03/04/2001\n2,05/06/2002\n", mapping(birthDate={"column": "d"}), 'column "d".*`format`'),
        ("id,d\n1,13/04/2001\n2,04/13/2002\n3,03/04/2001\n", mapping(birthDate={"column": "d"}), "`format`"),
        ("id;n\n1;1.234\n", mapping(schema="Payment", amount={"column": "n"}), "`decimal`"),
        (
            "a,b,name\n12,3,X\n1,23,Y\n",
            mapping(["a", "b"]),
            r"\(12, 3\) in line 2 and \(1, 23\) in line 3.*key_separator",
        ),
        ("a,b,name\nAnn,Lee,X\nLee,Ann,Y\n", mapping(["a", "b"]), "key_separator"),
        (workbook(ROWS, ROWS), mapping(), "S0, S1 all fit.*`sheet`"),
    ],
    ids=lambda value: "",
)
def test_what_would_go_wrong_is_refused_before_anything_is_stored(dataset, mapped, table, rules, message):
    with pytest.raises(InvalidInput, match=message):
        mapped(table, rules)
    assert not dataset.folder.exists()


def test_key_separator_keeps_such_keys_apart(mapped):
    rules = mapping(["a", "b"])
    rules["queries"][0]["entities"]["it"]["key_separator"] = "|"
    assert mapped("a,b,name\n12,3,X\n1,23,Y\n3,12,Z\n", rules) == [{"name": [name]} for name in "XYZ"]


def test_a_column_proves_its_date_order_however_far_down(mapped, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.streams.BLOCK_BYTES", 16)
    found = mapped("id,d\n1,03.04.2001\n2,\n3,\n4,28.10.1988\n", mapping(birthDate={"column": "d"}))
    assert found[:2] == [{"birthDate": ["1988-10-28"]}, {"birthDate": ["2001-04-03"]}]


@pytest.mark.parametrize(
    "table", ['id,n\n1,"1,234.50"\n1,"2,000"\n', "id;n\n1;1.234,50\n1;2.000\n", "id;n\n1;1 234,50\n1;2000\n"]
)
def test_amounts_lose_their_grouping_and_keep_their_cell(dataset, mapped, table):
    assert mapped(table, mapping(schema="Payment", amount={"column": "n"})) == [{"amount": ["1234.50", "2000"]}]
    assert dataset.statements().filter(value="1234.50").collect()["original_value"].item() in table


@pytest.mark.parametrize("footer", ["Total,,2", "Source: our own research", "---"])
def test_a_footer_is_rejected_but_a_firm_called_total_is_not(dataset, mapped, footer):
    assert mapped(f"name,n,sum\nTotal,1,2\nBo\n{footer}\n", mapping("name")) == [{"name": ["Bo"]}, {"name": ["Total"]}]
    assert "line 4: this looks like a total or a note" in rejects.current(dataset.folder)[0]["examples"][0]


def test_yaml_keeps_norway_and_numbers_as_typed(mapped):
    rules = """queries:
    - filters: {id: 1}
      entities: {it: {schema: Person, key: id, properties: {country: {literal: no}}}}"""
    assert mapped(TABLE, rules) == [{"country": ["no"]}]


def test_fuzzy_finds_a_misspelt_country(mapped):
    assert mapped("id,c\n1,Switzerlnd\n", mapping(country={"column": "c", "fuzzy": True})) == [{"country": ["ch"]}]


def test_what_a_row_loses_is_in_the_rejects(dataset, mapped):
    rule = {
        "schema": "Company",
        "id_column": "id",
        "properties": {"parent": {"column": "up"}, "country": {"column": "c"}},
    }
    table = "id,up,c\na,a,de\nb,a,Atlantis\n,a,\nc,a,de,extra\n"
    assert mapped(table, {"queries": [{"entities": {"firm": rule}}]}) == [{"country": ["de"]}, {"parent": ["a"]}]
    kept = map(json.loads, dataset.folder.storage.read(rejects.current(dataset.folder)[0]["path"]).splitlines())
    assert [(item["line"], item["text"]) for item in kept] == list(enumerate(table.splitlines(), 1))[1:]


def test_editing_or_removing_a_mapping_retracts_and_a_missing_table_does_not(any_dataset, tmp_path):
    dataset, storage = any_dataset, any_dataset.folder.storage
    checksum = apply(dataset, tmp_path, TABLE, mapping(name={"column": "name"}, birthDate={"column": "born"})).checksum
    key = f"mappings/{checksum}/mapping.yml"
    storage.write(key, yaml.safe_dump(mapping()).encode())
    assert run(dataset) == []
    assert sorted(map(list, current(dataset).values())) == [["name"], ["name"]]
    assert len(list(storage.keys(f"mappings/{checksum}/versions"))) == 2

    storage.delete([key for key in storage.keys("archive") if key.endswith("blob")])
    assert "no table with that SHA1" in run(dataset)[0]
    assert len(current(dataset)) == 2
    storage.delete([key])
    assert run(dataset) == []
    assert current(dataset) == {}


def test_a_broken_mapping_fails_the_build_but_not_the_others(lake, dataset, tmp_path):
    checksum = apply(dataset, tmp_path, TABLE, mapping()).checksum
    dataset.folder.storage.write(f"mappings/{checksum}/mapping.yml", yaml.safe_dump(mapping(keys="gone")).encode())
    (tmp_path / "table.csv").write_text("id,name\n3,Cy\n")
    shown = lakehouse(lake, "map", "test", tmp_path / "table.csv", tmp_path / "mapping.yml")
    assert json.loads(shown.stdout)["properties"] == {"name": ["Cy"]}
    made = dataset.make(check=False)
    assert 'reads column "gone"' in made.errors[0]
    assert dataset.index()["entity_count"] == 3


def test_queries_that_name_two_encodings_for_one_table_are_refused(dataset, tmp_path):
    entities = {"it": {"schema": "Person", "keys": ["id"], "properties": {"name": {"column": "name"}}}}
    queries = [{"encoding": encoding, "entities": entities} for encoding in ("cp1250", "windows-1250", "cp1251")]
    (tmp_path / "t.csv").write_bytes(b"id,name\n1,\xc8apek\n")
    (tmp_path / "m.yml").write_text(json.dumps({"test": {"queries": queries}}))
    with pytest.raises(InvalidInput, match="as windows-1250 and as cp1251"):
        dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
