"""What other systems export, imported with all that it says."""

import pytest

from lakehouse_assets import InvalidInput
from lakehouse_assets_tests.support import build, checks, current, entity, exported, lines, map_table, publish, query


def times(dataset):
    publish(dataset)
    return [exported(dataset)["a"][name][:10] for name in ("first_seen", "last_change", "last_seen")]


def dated(last_change, last_seen, **properties):
    return entity("a", **properties) | {
        "first_seen": "2019-01-01T00:00:00",
        "last_change": last_change,
        "last_seen": last_seen,
    }


def test_an_entitys_times_are_kept_and_a_new_value_is_as_old_as_its_change(dataset):
    dataset.import_entities(
        [dated("2020-01-01", "2021-01-01T00:00:00Z", name="Ann"), entity("b") | {"first_seen": "?"}]
    )
    assert times(dataset) == ["2019-01-01", "2020-01-01", "2021-01-01"] and "b" in current(dataset)
    assert [reject.reason for reject in dataset.rejected()] == ['first_seen "?" is not a time']
    for _ in range(2):
        dataset.import_entities([dated("2022-01-01", "2023-01-01", name="Ann", country="de")])
        assert times(dataset) == ["2019-01-01", "2022-01-01", "2023-01-01"]
    assert [time.year for time in dataset.history("a").filter(prop="country")["first_seen"]] == [2022]
    # As when a program reads an entity, adds to it, and imports it again.
    dataset.import_entities([dated("2022-01-01", "2023-01-01", name="Ann", alias="Annie")])
    first_seen, last_change, last_seen = times(dataset)
    assert first_seen == "2019-01-01" and last_change == last_seen > "2025"


def test_entities_nested_under_a_reverse_property_point_back(dataset):
    stake = entity("o", "Ownership", asset=entity("c", "Company", name="Birch"))
    assert not dataset.import_entities([entity("a", name="Ann", ownershipOwner=stake)]).rejected
    assert current(dataset) == {"a": {"name": ["Ann"]}, "c": {"name": ["Birch"]}, "o": {"asset": ["c"], "owner": ["a"]}}


@pytest.mark.parametrize("id", ["", "," + "3d" * 20])
def test_a_pack_file_needs_no_header(dataset, tmp_path, id):
    (tmp_path / "s.pack").write_text(f"Q1,Person:name,Ann Lee,reg,,,t,f,2024-03-09T09:28:18,2024-03-09T09:28:18{id}\n")
    dataset.import_files(tmp_path / "s.pack")
    assert current(dataset) == {"Q1": {"name": ["Ann Lee"]}}


def test_a_schema_conflict_names_its_files(dataset, tmp_path):
    for name, item in {
        "one": entity("x", "Vessel"),
        "other": entity("y", "Vessel"),
        "two": entity("x", "Payment"),
    }.items():
        (tmp_path / f"{name}.json").write_text(lines(item))
        dataset.import_files(tmp_path / f"{name}.json")
    map_table(dataset, tmp_path, "id,name\nx,X\n", name="people.csv", source=None)
    map_table(dataset, tmp_path, "id,name\nx,X Ltd\n", query("Company"), name="firms.csv")
    summary = checks(build(dataset, "exports"))["schema_conflicts"].summary
    assert "Company in firms.csv; Payment in two.json; Person in people.csv; Vessel in one.json" in summary


def test_a_generator_that_raises_is_the_cause(dataset):
    def entities():
        yield from (entity(str(number)) for number in range(1500))
        raise ConnectionError("the site is down")

    with pytest.raises(InvalidInput, match=r"\(ConnectionError: the site is down\)"):
        dataset.import_entities(entities())
    assert not dataset.folder.exists()
