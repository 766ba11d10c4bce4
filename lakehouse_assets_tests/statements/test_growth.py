"""The translog grows with what changes, and other readers of Delta tables get each of its versions right."""

import hashlib
import random
from datetime import datetime, timedelta

import polars as pl
import pytest
from deltalake import DeltaTable

from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests.support import entity, publish

IDS = [hashlib.sha1(str(number).encode()).hexdigest() for number in range(20_000)]
PEOPLE = [entity(id, name=[f"{id[:9]} {id[9:15]}", id[15:22]], idNumber=id[22:], birthDate="1970") for id in IDS]


@pytest.fixture
def deletion_vectors_for_small_files():
    """These tests keep the real limit."""


def size(dataset, folder=""):
    return sum(entry.size for entry in dataset.folder.storage.entries(folder))


def test_small_imports_that_overlap_leave_a_small_history(dataset):
    dataset.import_entities(PEOPLE)
    before, rng = size(dataset), random.Random(1)
    for _ in range(80):
        assert dataset.import_entities(rng.sample(PEOPLE, 50)).unchanged == 250
    assert size(dataset) < 2 * before
    assert len((log := Translog(dataset.folder)).parts) < 20 and log.live == 100_000


def test_the_same_file_on_many_days_is_one_version_and_little_disk(dataset, monkeypatch):
    sizes = []
    for day in range(15):
        monkeypatch.setattr("lakehouse_assets.clock.now", lambda day=day: datetime(2030, 1, 1) + timedelta(days=day))
        dataset.import_entities(PEOPLE[:3000], replace=True)
        publish(dataset)
        sizes.append(size(dataset))
    assert len(dataset.versions()) == 1 and sizes[-1] < 1.3 * sizes[0]


def test_other_readers_get_every_version_of_a_table_with_deletion_vectors(dataset, monkeypatch):
    storage, expected = dataset.folder.storage, {}
    for day in range(1, 23):
        monkeypatch.setattr("lakehouse_assets.clock.now", lambda day=day: datetime(2030, 1, day))
        if day % 7 == 0:
            dataset.delete(IDS[day])
        else:
            dataset.import_entities(PEOPLE[:1000] if day == 1 else PEOPLE[day * 30 :][:40], "list:a")
        expected[day] = sorted(dataset.statements().select("entity_id", "last_seen").collect().rows())
    assert any(part.vector for part in Translog(dataset.folder).parts)
    uri = storage.locate("entities/translog")
    assert DeltaTable(uri, 1).protocol().min_reader_version == 1
    for version in (1, 2, 7, 19, 22):
        table = DeltaTable(uri, version)
        for rows in (pl.DataFrame(table.to_pyarrow_table(engine="datafusion")), pl.read_delta(table)):
            live = rows.filter(pl.col("deleted_at").is_null())
            seen = live.select("entity_id", pl.col("last_seen").dt.replace_time_zone(None))
            assert sorted(seen.rows()) == expected[version]
    dataset.compact(history_days=0)
    assert not [key for key in storage.keys("entities/translog") if "deletion_vector" in key]
