import json
import time

import polars as pl
import pytest

from lakehouse_assets import InvalidInput, NotFound, clock
from lakehouse_assets_tests.support import current, entity, lakehouse, publish


@pytest.fixture
def people(dataset):
    dataset.import_entities(
        [entity("a", name="Ann", nationality="de"), entity("c", "Company", name="=Acme")], "register"
    )
    dataset.import_entities([entity("b", name="Bo", nationality="se") | {"referents": ["old-b"]}], "leak")
    return dataset


def test_entities_filter_by_schema_origin_and_property(people):
    def ids(**filters):
        return [found.id for found in people.entities(**filters)]

    assert ids(schema="LegalEntity") == ["a", "b", "c"]
    assert ids(schema="Person", origin="register") == ["a"]
    assert ids(properties={"nationality": None}) == ["a", "b"]
    assert ids(properties={"nationality": "se", "name": "Ann"}) == []
    assert next(people.entities(properties={"nationality": "se"})).get("name") == ["Bo"]
    with pytest.raises(InvalidInput, match='did you mean "Person"'):
        ids(schema="person")


def test_statements_are_a_lazy_frame(people):
    assert people.statements().filter(prop="name").select("value").collect()["value"].to_list() == [
        "Ann",
        "Bo",
        "=Acme",
    ]
    assert people.statements().head(2).collect().height == 2
    assert people.statements().select(pl.len()).collect().item() == 9


def test_get_finds_an_entity_by_an_imported_referent(people):
    assert people.get("old-b").id == "b"
    assert people.get("nobody") is None


def test_sql_joins_both_views(people):
    query = """SELECT e.caption, e.properties['nationality'][1], count(*) FROM entities e
        JOIN statements s ON s.canonical_id = e.id WHERE e.schema = 'Person' GROUP BY ALL ORDER BY 1"""
    assert people.sql(query).rows() == [("Ann", "de", 3), ("Bo", "se", 4)]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM statements",
        "SELECT 1; SELECT 2",
        "COPY (SELECT 1) TO '{file}'",
        "FROM read_text('{file}')",
        "SELEC",
        "FROM nothing",
    ],
)
def test_sql_only_reads_the_views(people, tmp_path, query):
    (file := tmp_path / "own.txt").write_text("mine")
    with pytest.raises(InvalidInput):
        people.sql(query.format(file=file))
    assert file.read_text() == "mine"


def test_the_cli_pipes_csv_in_which_formulas_stay_text(lake, people):
    done = lakehouse(lake, "sql", "test", "SELECT id, caption, referents, '-5' AS n FROM entities WHERE id > 'a'")
    assert done.stdout == 'id,caption,referents,n\nb,Bo,"[""old-b""]",-5\nc,\'=Acme,[],-5\n'
    rows = map(json.loads, lakehouse(lake, "get", "test", "a", "--statements").stdout.splitlines())
    assert {(row["value"], row["origin"], row["status"]) for row in rows} >= {("Ann", "register", "live")}


def test_at_reads_an_earlier_version_or_time(any_dataset):
    any_dataset.import_entities([entity("a", name="Old")])
    publish(any_dataset)
    version, moment = any_dataset.index()["version"], clock.now()
    time.sleep(0.01)
    any_dataset.import_entities([entity("a", name="New")], replace=True)
    any_dataset.compact()
    assert current(any_dataset) == {"a": {"name": ["New"]}}
    assert current(any_dataset, version) == current(any_dataset, moment.isoformat()) == {"a": {"name": ["Old"]}}
    assert any_dataset.sql("SELECT caption FROM entities", at=version).item() == "Old"
    assert current(any_dataset, "2001-01-01") == {}
    with pytest.raises(NotFound, match="no version"):
        any_dataset.get("a", at="20010101000000-aaa")
    with pytest.raises(InvalidInput, match="neither a version"):
        any_dataset.get("a", at="yesterday")
