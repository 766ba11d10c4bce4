"""Tables as people really keep them."""

import csv
import io
import json
from datetime import datetime

import pytest
from followthemoney import model

from lakehouse_assets import InvalidInput
from lakehouse_assets_tests.sources.test_mapping import workbook
from lakehouse_assets_tests.support import current, map_table, query


@pytest.fixture
def values(dataset, tmp_path):
    """What one property makes of a column."""

    def values(cells, prop, schema="Person", **rule):
        table = "id;cell\n" + "".join(f"{number};{cell}\n" for number, cell in enumerate(cells))
        found = map_table(
            dataset, tmp_path, table, query(schema, {prop: {"column": "cell", **rule}}), allow_shrink=True
        )
        return [found[str(number)].get(prop, [None])[0] for number in range(len(cells))]

    return values


def test_a_year_of_two_digits_is_in_the_past_unless_the_date_may_lie_ahead(values, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.clock.now", lambda: datetime(2027, 1, 5))
    cells = ["16-07-61", "04-01-27", "06-01-27", "29-02-00", "01-01-99"]
    assert values(cells, "birthDate", format="%d-%m-%y") == [
        "1961-07-16",
        "2027-01-04",
        "1927-01-06",
        "2000-02-29",
        "1999-01-01",
    ]
    assert values(["61", "35"], "endDate", "Passport", format="%y") == ["1961", "2035"]


def test_a_serial_number_is_named_and_read_with_its_format(dataset, values):
    assert values(["41723", "2001-02-03"], "birthDate") == [None, "2001-02-03"]
    assert "serial number" in next(dataset.rejected()).reason and "`format: excel`" in next(dataset.rejected()).reason
    cells = ["41723", "41723,5", "59", "60", "2001-02-03"]
    assert values(cells, "birthDate", format="excel") == [
        "2014-03-25",
        "2014-03-25T12:00:00",
        "1900-02-28",
        None,
        "2001-02-03",
    ]
    assert values(["40261"], "birthDate", format="excel1904") == ["2014-03-25"]


def test_codes_that_a_program_took_for_numbers(dataset, values):
    assert values(["101.0", "102", "A7", "1.23457E+11"], "idNumber") == ["101", "102", "A7", None]
    assert dataset.history("0").filter(prop="idNumber")["original_value"].item() == "101.0"
    assert "a spreadsheet has rounded" in next(dataset.rejected()).reason
    assert values(["1.0", "1.5"], "idNumber") == ["1.0", "1.5"]
    assert values(["10115.0"], "postalCode", "Address") == ["10115"]


FIRMS = [["Birch", "", 10.5], ["Oak", "", 20]]
ROWS = {
    "a total": ([*FIRMS, ["Total", "", 30.5]], []),
    "a firm called Total at the end": ([*FIRMS, ["Total", "", 542051180]], ["Total"]),
    "a firm called Total at the top": ([["Total", "", 30.5], *FIRMS], ["Total"]),
    "a firm with a name alone": ([FIRMS[0], ["Total", "", ""], FIRMS[1]], ["Total"]),
    "a total whose formula was never worked out": ([*FIRMS, ["Total", "", ""]], []),
    "a total above a note": ([*FIRMS, [], ["TOTAL 2024 (EUR)", "", "€ 30.50"], ["Source: our research", "", ""]], []),
    "subtotals": (
        [*FIRMS, ["North Total", "", 30.5], ["Elm", "", 4], ["Total", "", 4], ["Grand total", "", 34.5]],
        ["Elm"],
    ),
    "a total in another language": ([*FIRMS, ["Итого:", "", 30.5]], []),
}


@pytest.mark.parametrize("case", ROWS)
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_totals_row_is_known_by_its_place_and_its_sums(dataset, tmp_path, monkeypatch, case, kind):
    monkeypatch.setattr("lakehouse_assets.readers.workbooks.BLOCK_ROWS", 2)
    rows, others = [["name", "city", "amount"], *ROWS[case][0]], ROWS[case][1]
    csv.writer(text := io.StringIO()).writerows(rows)
    found = map_table(
        dataset, tmp_path, text.getvalue() if kind == "csv" else workbook(rows), query("Company", id="name")
    )
    assert sorted(found) == sorted(["Birch", "Oak", *others])
    assert len(list(dataset.rejected())) == len(list(filter(None, rows))) - 1 - len(found)


def test_a_totals_row_needs_no_label(dataset, tmp_path):
    table = "name,n\nAnn,1\nBo,4\n,5\n"
    assert sorted(map_table(dataset, tmp_path, table, query(id="n"))) == ["1", "4"]
    assert sorted(map_table(dataset, tmp_path, table.replace("5", "6"), query(id="n"))) == ["1", "4", "6"]


@pytest.mark.parametrize("separator", "\t,;")
def test_stray_quotes_never_fuse_rows(dataset, tmp_path, separator):
    table = 'id,name,city\n1,"Birch,Riga\n2,Oak,Oslo\n3,Pipe 12",Bern\n'.replace(",", separator)
    with pytest.raises(InvalidInput, match=r"line 2: a quote would join the 3 rows.*`quotes: false`"):
        map_table(dataset, tmp_path, table)
    found = map_table(dataset, tmp_path, table, query(properties={"notes": "name"}, quotes=False))
    assert [it["notes"] for it in found.values()] == [['"Birch'], ["Oak"], ['Pipe 12"']]


def test_an_address_on_two_lines_is_no_stray_quote(dataset, tmp_path):
    found = map_table(dataset, tmp_path, 'id,a,b\n1,"Main St, 5\nRiga, LV",x\n', query(properties={"notes": "a"}))
    assert found == {"1": {"notes": ["Main St, 5\nRiga, LV"]}}


def test_the_preview_has_a_last_row_without_a_line_break(dataset, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Birch")
    (tmp_path / "m.yml").write_text(json.dumps({"queries": [query()]}))
    assert dataset.map(tmp_path / "t.csv", tmp_path / "m.yml").preview[0]["properties"] == {"name": ["Birch"]}
    with pytest.raises(InvalidInput, match=r"^https://example.org/t.csv is a URL.*`lakehouse refresh`"):
        dataset.map("https://me:pw@example.org/t.csv", tmp_path / "m.yml")


@pytest.mark.parametrize(
    "encoding, declared", [("koi8-r", None), ("cp1251", None), ("cp866", None), ("utf-8", "cp1251")]
)
def test_cyrillic_in_any_encoding(dataset, tmp_path, encoding, declared):
    names = ["Иван Петрович Сидоров", "Общество с ограниченной ответственностью Берёза"]
    found = map_table(
        dataset, tmp_path, f"id,name\n1,{names[0]}\n2,{names[1]}\n".encode(encoding), query(encoding=declared)
    )
    assert [it["name"][0] for it in found.values()] == names


def test_a_query_runs_on_the_table_that_it_names(dataset, tmp_path):
    queries = (
        query("Company", csv_url="https://example.org/firms.csv?v=2"),
        query("Person", csv_urls=["data/people.csv"]),
    )
    map_table(dataset, tmp_path, "id,name\nf,Birch\n", *queries, name="firms.csv", source=None)
    map_table(dataset, tmp_path, workbook([["id", "name"], ["p", "Ann"]]), *queries, name="People.xlsx", source=None)
    assert {it.id: it.schema.name for it in dataset.entities()} == {"f": "Company", "p": "Person"}
    with pytest.raises(InvalidInput, match=r"other.csv: the mapping's queries are for firms.csv, people.csv"):
        map_table(dataset, tmp_path, "id,name\nx,X\n", *queries, name="other.csv")


@pytest.mark.parametrize(
    "setting, prefix", [("", "reg"), ("key_prefix: ''", ""), ("key_prefix:", ""), ("key_prefix: own", "own")]
)
def test_the_key_prefix_can_be_set_and_is_told(dataset, tmp_path, setting, prefix):
    rules = {"entities": {"it": {"schema": "Person", "key": "id", "properties": {"name": {"column": "name"}}}}}
    (tmp_path / "t.csv").write_text("id,name\n1,Ann\n")
    (tmp_path / "m.yml").write_text(f"name: reg\n{setting}\ntransform: {json.dumps({'queries': [rules]})}")
    assert dataset.map(tmp_path / "t.csv", tmp_path / "m.yml", "list").key_prefixes == [prefix]
    theirs = model.make_mapping(rules | {"csv_url": "-"}, key_prefix=prefix or None).map({"id": "1", "name": "Ann"})
    assert list(current(dataset)) == [theirs["it"].id]


def test_an_edition_that_went_through_a_data_frame_keeps_its_ids(dataset, tmp_path):
    rules = query("Company", {"parent": "up"})
    first = map_table(dataset, tmp_path, "id,up\n1,\n2,1\n", rules)
    assert map_table(dataset, tmp_path, "id,up\n1.0,\n2.0,1.0\n", rules) == first == {"1": {}, "2": {"parent": ["1"]}}
