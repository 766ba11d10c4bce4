import pytest

from lakehouse_assets.lake import drops
from lakehouse_assets_tests.support import build, current, entity, lines


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(drops, "QUIET_SECONDS", 0)


def adopt(dataset):
    return build(dataset, "dropped").written


def test_good_files_are_adopted_bad_ones_set_aside_and_none_deleted(any_dataset):
    storage, good = any_dataset.folder.storage, lines(entity("a", name="Ann")).encode()
    files = {
        "origin=crawler/a.json": good,
        "origin=crawler/bad.parquet": b"PAR1?",
        "origin=analyze/b.json": good,
        "c.json": good,
    }
    for key, content in (files | {"origin=crawler/d.json.tmp": good}).items():
        storage.write(f"entities/statements/{key}", content)
    assert adopt(any_dataset).added == 2
    assert any_dataset.statements().collect()["origin"].unique().to_list() == ["crawler"]
    assert [storage.read(key) for key in storage.keys("entities/adopted")] == [good]
    reasons = {item["file"].rpartition("/")[2]: item["reason"] for item in drops.refused(storage)}
    assert "not a whole parquet" in reasons["bad.parquet"]
    assert "reserved" in reasons["b.json"]
    assert "outside an origin folder" in reasons["c.json"]
    assert drops.dropped(storage) == []
    assert storage.read("entities/statements/origin=crawler/d.json.tmp") == good


def test_a_file_that_is_still_open_for_writing_is_left_alone(dataset):
    dataset.folder.storage.write(key := "entities/statements/origin=slow/a.json", b"")
    with open(dataset.folder.storage.locate(key), "a") as file:
        print(lines(entity("a")), file=file, flush=True)
        assert adopt(dataset).added == 0
        file.write(lines(entity("b")))
    adopt(dataset)
    assert list(current(dataset)) == ["a", "b"]


def test_another_datasets_statement_file_is_set_aside_with_the_reason(lake, dataset):
    (other := lake.dataset("other")).import_entities([entity("b")])
    dataset.import_entities([entity("a")])
    [key] = other.folder.storage.keys("entities/statements")
    dataset.folder.storage.write(key, content := other.folder.storage.read(key))
    assert (dataset.gc(delete=True, grace_days=0), dataset.is_published()) == ([], False)
    assert "a statement file that this dataset never committed" in dataset.make().warnings[0]
    [kept] = (key for key in dataset.folder.storage.keys("entities/refused") if key.endswith(".parquet"))
    assert (dataset.folder.storage.read(kept), dataset.get("b")) == (content, None)
