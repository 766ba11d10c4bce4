"""Files as they really come, against the clean file."""

import bz2
import gzip
import io
import json
import lzma

import polars as pl
import pyarrow as pa
import pytest

from lakehouse_assets import InvalidInput, Lake
from lakehouse_assets.readers import dates
from lakehouse_assets_tests.support import (
    SAMPLES,
    current,
    entity,
    exported,
    lakehouse,
    lines,
    needs_samples,
    publish,
)

PEOPLE = [entity("a", name="Ånna"), entity("b", name='Bo, "the" Second')]
CLEAN = {"a": {"name": ["Ånna"]}, "b": {"name": ['Bo, "the" Second']}}
TEXT = lines(*PEOPLE)
CSV = 'entity_id,schema,prop,value\na,Person,name,Ånna\nb,Person,name,"Bo, ""the"" Second"\n'


def parquet():
    pl.read_csv(CSV.encode()).write_parquet(out := io.BytesIO())
    return out.getvalue()


@pytest.fixture
def load(dataset, tmp_path):
    def load(content, **options):
        (path := tmp_path / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        return dataset.import_files(path, **options)

    return load


def rejects(dataset):
    storage = dataset.folder.storage
    return [json.loads(line) for key in storage.keys("entities/rejects") for line in storage.read(key).splitlines()]


SPELLINGS = {
    "bom": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "blank lines": "\n \n" + TEXT.replace("\n", "\n\n"),
    "no last newline": TEXT.rstrip(),
    "joined with cat": "".join("\ufeff" + lines(person) for person in PEOPLE),
    "array": json.dumps(PEOPLE),
    "pretty array": json.dumps(PEOPLE, indent=2),
    "pretty objects": "\n".join(json.dumps(person, indent=2) for person in PEOPLE),
    "letter case": TEXT.replace("Person", "person").replace('"name"', '"Name"'),
    "utf-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "statement json": lines(*pl.read_csv(CSV.encode()).to_dicts()),
    "csv": CSV,
    "csv with semicolons": pl.read_csv(CSV.encode()).write_csv(separator=";"),
    "csv with a title": "Export of 2027\n\n" + CSV.replace("entity_id", "Entity_ID") + ",,,\n",
    "csv in cp1252": CSV.replace("\n", "\r\n").encode("cp1252"),
    "csv with spaces": CSV.replace(",", ", ").replace(",  ", ", "),
    "csv with cr": CSV.replace("\n", "\r"),
    "two csvs joined": CSV + CSV,
    "pack": CSV.replace("schema,", "").replace("Person,", "Person:"),
    "legacy pack": 'a,Person:name,Ånna,d,,,,,,\nb,Person:name,"Bo, ""the"" Second",d,,,,,,\n',
    "parquet": parquet(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_result(dataset, load, spelling):
    assert load(SPELLINGS[spelling]).rejected == 0
    assert current(dataset) == CLEAN


@pytest.mark.parametrize("content", [TEXT, json.dumps(PEOPLE, indent=1), CSV + 'a,Person,notes,"x\r\ny\n\nz"\n'])
def test_records_may_lie_across_blocks(dataset, load, monkeypatch, content):
    monkeypatch.setattr("lakehouse_assets.streams.BLOCK_BYTES", 47)
    load(content)
    assert {id: {"name": found["name"]} for id, found in current(dataset).items()} == CLEAN
    assert dataset.get("a").get("notes") == (["x\r\ny\n\nz"] if "notes" in content else [])


def test_ids_are_kept_byte_for_byte(dataset, load):
    ids = ["reg.1001", "reg.1002", "a_b", "a b", "a/b", "müller", "mu\u0308ller"]
    load(lines(*map(entity, ids), entity("o", "Ownership", owner="a b")))
    assert set(current(dataset)) == {*ids, "o"}
    assert dataset.get("o").get("owner") == ["a b"]


def test_scalars_and_nested_entities_are_taken(dataset, load):
    owner = {"id": "p1", "schema": "Person", "properties": {"name": "Anna", "notes": ["{not json"]}}
    load(lines({"id": 7, "schema": "Payment", "properties": {"amount": [12.5], "payer": [owner], "date": None}}))
    assert current(dataset) == {
        "7": {"amount": ["12.5"], "payer": ["p1"]},
        "p1": {"name": ["Anna"], "notes": ["{not json"]},
    }


def test_a_property_given_twice_keeps_both_values(dataset, load):
    load('{"id": "a", "schema": "Person", "properties": {"name": ["A"], "name": ["B"]}}')
    assert current(dataset) == {"a": {"name": ["A", "B"]}}


@pytest.mark.parametrize(
    "line, reason",
    [
        (b'{"id": "x", "schema": ', "not valid JSON"),
        (b'{"schema": "Person", "properties": {}}', "no id"),
        (b'{"id": "x", "schema": "Spaceship", "properties": {"name": ["X"]}}', 'no schema "Spaceship"'),
        (b'{"id": "x", "schema": "Person", "properties": {"name": ["\xff"]}}', "not UTF-8"),
        (b'{"id": "x", "schema": "Person", "properties": {"name": ["\\ud800"]}}', "JSON"),
        (
            b'{"id": "x", "schema": "Person", "properties": {"name": ' + b"[" * 5000 + b"]" * 5000 + b"}}",
            "nests deeper",
        ),
        (b'{"id": "' + b"x" * 2000 + b'", "schema": "Person"}', "longer than 1024"),
        (b'{"op": "DEL", "entity": {"id": "a"}}', "delta file"),
        (b"42", "not a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_kept_with_its_number_and_the_others_land(dataset, load, line, reason):
    content = lines(PEOPLE[0]).encode() + line + b"\n" + lines(PEOPLE[1]).encode()
    for options in ({"strict": True}, {"replace": True}):
        with pytest.raises(InvalidInput, match="input, line 2"):
            load(content, **options)
    assert not dataset.folder.storage.is_folder("entities/translog")
    assert load(content).rejected == 1
    assert current(dataset) == CLEAN
    [reject] = rejects(dataset)
    assert (reject["file"], reject["line"], reject["text"]) == ("input", 2, line.decode(errors="backslashreplace"))
    assert reason in reject["reason"]


def test_bad_values_are_rejected_and_good_ones_cleaned(dataset, load):
    born = ["not a date", "31.12.1980", "2019/07/08", "1974", "2022-03-04 09:30", "03.04.2001", "12/31/1981"]
    given = entity(
        "a", name=" Ann ", wings="2", id="x", birthDate=born, nationality=["Germany", "Atlantis"], gender="F"
    )
    assert load(lines(given), replace=True).rejected == 5
    assert current(dataset)["a"] == {
        "birthDate": ["1974", "1980-12-31", "1981-12-31", "2019-07-08", "2022-03-04T09:30"],
        "gender": ["female"],
        "name": [" Ann "],
        "nationality": ["de"],
    }
    assert dataset.history("a").filter(value="de")["original_value"].item() == "Germany"
    assert 'Person has no property "wings"' in [reject["reason"] for reject in rejects(dataset)]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("2001-4-3", "2001-04-03"),
        ("20010403", "2001-04-03"),
        ("1974-00-00", "1974"),
        ("12/2020", "2020-12"),
        ("12/31/1980 1:05 PM", "1980-12-31T13:05"),
        ("3 April 2001", "2001-04-03"),
        ("3. März 2001", "2001-03-03"),
        ("Apr 3rd, 2001", "2001-04-03"),
        ("03-Apr-2001", "2001-04-03"),
        ("2020-01-01T00:30:00.123+02:00", "2019-12-31T22:30:00"),
        ("05.05.2001", "2001-05-05"),
        *(
            (text, None)
            for text in ["2001-02-30", "2001-13", "1980 or so", "1980-1985", "03/04/2001", "31.12.80", "0001-01-01"]
        ),
    ],
)
def test_a_date_is_never_shortened_or_guessed(text, expected):
    assert dates.clean(text) == expected


def test_odd_and_huge_values_are_the_same_in_every_export(dataset, load):
    values = sorted(['"q", \\ and\r\na new line', "ü" * 2_500_000])
    load(lines(entity("a", notes=values), entity("empty")))
    publish(dataset)
    assert exported(dataset)["a"]["properties"] == {"notes": values}
    assert exported(dataset)["empty"]["properties"] == {}
    copy = Lake(dataset.folder.lake.storage.uri).dataset("copy")
    copy.import_files(dataset.folder.storage.locate("exports/statements.csv"))
    assert current(copy) == current(dataset)


def test_what_statements_say_of_themselves_survives_a_round_trip(lake, dataset, load):
    load(
        "entity_id,canonical_id,schema,prop,value,dataset,lang,origin,first_seen\n"
        "a,NK-1,Person,name,Ann,ds_a,eng,crawl/1,2020-01-02T03:04:05\n"
        "b,NK-1,Person,name,Анна,ds_b,rus,,\n"
    )
    load(lines(entity("c") | {"referents": ["old"]}))
    publish(dataset)
    copy = lake.dataset("copy")
    copy.import_files(dataset.folder.storage.locate("exports/statements.csv"))
    publish(copy)
    assert exported(copy) == exported(dataset)
    merged = exported(copy)["NK-1"]
    assert (merged["datasets"], merged["origin"], merged["referents"]) == (
        ["ds_a", "ds_b"],
        ["crawl/1", "import"],
        ["a", "b"],
    )
    assert (merged["first_seen"], exported(copy)["c"]["referents"]) == ("2020-01-02T03:04:05", ["old"])
    assert copy.history("a")["lang"].to_list() == ["eng", "rus"]
    copy.delete_origin("crawl/1")
    assert copy.get("b").get("name") == ["Анна"]


def test_both_forms_of_the_id_statement_are_stored_as_one(dataset, load):
    load(
        "entity_id,schema,prop,value\na,Person,id,a\na,Person,id,784e9acee25dfbe41a601d8d297e3fbbf18bba4d\n",
        origin="csv",
    )
    assert dataset.history("a").select("value", "dataset", "origin").rows() == [("a", "test", "csv")]


@pytest.mark.parametrize(
    "content, cause",
    [
        (gzip.compress(TEXT.encode())[:-12], "cut short"),
        (pa.compress(TEXT.encode() * 99, "zstd", asbytes=True)[:-5], "cut short"),
        (json.dumps(PEOPLE)[:-1], "never closed"),
        (CSV + 'c,Person,name,"Cy\nd,Person,name,Di\n', "line 4: a quote is never closed"),
        (CSV + 'c,Person,name,"Cy\nd,Person,name,"Di\n', "line 4: a quote is not closed"),
        ("name,born\nAnn,1970\n", "lakehouse map"),
        (parquet()[:-20], "not a whole parquet"),
        ('["a", "b", "positive", null, "me", "2023"]\n', "judgement"),
    ],
    ids=lambda value: "",
)
def test_a_file_that_cannot_be_read_to_its_end_changes_nothing(dataset, load, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        load(content)
    assert not dataset.folder.storage.is_folder("entities/translog")


def test_spaces_in_a_statement_csv_are_part_of_the_value(dataset, load):
    load('entity_id,schema,prop,value,original_value\na,Person,name, A,\na,Person,alias, B,"two\nlines"\n')
    assert current(dataset) == {"a": {"alias": [" B"], "name": [" A"]}}


def test_a_row_that_is_cut_short_is_rejected(dataset, load):
    assert load(CSV.replace("value", "value,lang").replace("nna", "nna,")).rejected == 1
    assert list(current(dataset)) == ["a"]


def test_a_line_or_value_above_the_limit_is_refused(dataset, load, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.limits.VALUE_BYTES", 100)
    assert load(lines(entity("a", name="A", notes="x" * 101))).rejected == 1
    monkeypatch.setattr("lakehouse_assets.limits.ENTITY_BYTES", 1000)
    monkeypatch.setattr("lakehouse_assets.streams.BLOCK_BYTES", 300)
    with pytest.raises(InvalidInput, match="line 3 is longer than the limit"):
        load(TEXT + lines(entity("c", notes="x" * 5000)))


@needs_samples
def test_another_producers_statement_csv_loads(dataset):
    assert dataset.import_files(SAMPLES / "statements/beast_person.csv").rejected == 0
    assert set(dataset.statements().collect()["dataset"]) == {"test"}


def test_stdin_is_imported_and_rejects_are_counted_on_stderr(lake, dataset):
    done = lakehouse(lake, "import", "test", "-", input=TEXT + "oops\n")
    assert "4 added, 1 rejected" in done.stderr
    assert "stdin, line 3" in done.stderr
    assert current(dataset) == CLEAN


@pytest.mark.parametrize(
    "proof, expected",
    [
        ({"birthDate": "28.10.1988"}, ["1980-04-03"]),
        ({"birthDate": "10/28/1988"}, ["1980-03-04"]),
        ({"deathDate": "28.10.1988"}, ["1980-04-03"]),
        ({"deathDate": "10/28/1988", "birthDate": "28.10.1908"}, ["1980-04-03"]),
        ({"birthDate": ["28.10.1988", "10/28/1988"]}, []),
        ({"birthDate": "1988-10-28"}, []),
    ],
)
def test_a_date_is_read_in_the_order_that_its_file_proves(dataset, load, monkeypatch, proof, expected):
    monkeypatch.setattr("lakehouse_assets.streams.BLOCK_BYTES", 100)
    first = entity("a", name="Ann", birthDate="03.04.1980")
    assert load(lines(first, entity("b", name="B" * 300), entity("z", **proof))).rejected == (not expected)
    assert dataset.get("a").get("birthDate") == expected
    if expected:
        assert dataset.history("a").filter(prop="birthDate")["original_value"].item() == "03.04.1980"
    else:
        assert [(reject["line"], json.loads(reject["text"])) for reject in rejects(dataset)] == [(1, first)]


@pytest.mark.parametrize("changed", [{"birthDate": "03.04.1980"}, {"dob": "1980-04-03"}])
def test_a_replace_whose_rejects_take_away_much_of_a_property_is_refused(dataset, load, changed):
    def edition(spoilt):
        dates = [changed if number < spoilt else {"birthDate": "1980-04-03"} for number in range(10)]
        return lines(*(entity(f"p{number}", name="N", **date) for number, date in enumerate(dates)))

    load(edition(0))
    before = current(dataset)
    with pytest.raises(InvalidInput, match=r"retract 4 of the 10 values of birthDate.*The first reject: input, line 1"):
        load(edition(4), replace=True)
    assert current(dataset) == before
    assert load(edition(1), replace=True).retracted == 1
    assert load(edition(10), replace=True, allow_shrink=True).retracted == 9


def test_a_reject_that_was_always_there_does_not_hold_up_a_delisting(dataset, load):
    people = [entity(f"p{number}", name="N", wings="2") for number in range(10)]
    load(lines(*people))
    assert load(lines(*people[:6]), replace=True).retracted == 8


def test_what_the_lake_exports_it_imports(lake, dataset, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.limits.LINE_BYTES", 3000)
    monkeypatch.setattr("lakehouse_assets.limits.ENTITY_BYTES", 5000)
    monkeypatch.setattr("lakehouse_assets.streams.BLOCK_BYTES", 300)
    dataset.import_entities(entity("a", notes=letter * 1200) for letter in "xyz")
    publish(dataset)
    for name, key in (("entities", "entities.ftm.json"), ("statements", "exports/statements.csv")):
        lake.dataset(name).import_files(dataset.folder.storage.locate(key))
        assert current(lake.dataset(name)) == current(dataset)
    dataset.import_entities([entity("a", notes="w" * 1500)])
    with pytest.raises(InvalidInput, match='entity "a" is larger than'):
        publish(dataset)
