import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime

import polars as pl
import pytest

from lakehouse_assets import Lake
from lakehouse_assets.errors import InvalidInput, LakeError, NotFound, StorageError
from lakehouse_assets.sources.migrate import Count, database, ftm_store, migrate, transfer
from lakehouse_assets.statements import rejects
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests import support
from lakehouse_assets_tests.postgres import PASSWORD, postgres
from lakehouse_assets_tests.sources import migration
from lakehouse_assets_tests.support import entity

ANNA = "anna.7c4a8d09ca3762af61e59520943dc26494f8941b"
ACME = "acme.b1b3773a05c0ed0176787a4f1574ff0075f7521e"
GOOD = [
    ["aleph", None, entity(ANNA, name='Änna "A" \\ Ivanova\n', birthDate="1980-02")],
    ["analyze", "names", entity(ANNA, "LegalEntity", country="ru")],
    ["mapping:7", "row-1", entity(ACME, "Company", name="Acme")],
    ["mapping:7", "row-2", entity(ACME, "Company", name=["Acme", "Акме"])],
    ["a crawler/ä", "origin:x", entity("owns", "Ownership", owner=ANNA, asset=ACME)],
    ["aleph", "origin:x", entity("bare")],
    [None, None, entity('odd "id"', name="No origin")],
    *(["ingest", str(number % 3), entity(f"p{number // 2}", name=f"Person {number}")] for number in range(600)),
]
BAD = [
    ["aleph", None, entity("fine", name="Fine", birthDate="the other day")],
    ["aleph", "2", entity("fine", "Unicorn")],
    ["aleph", None, entity("lost", "Unicorn")],
    ["aleph", None, {"id": "empty"}],
]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Each database's URL, with the store's own export of the good table."""
    path = tmp_path_factory.mktemp("store") / "followthemoney.store"
    with postgres() as url:
        uris = {"sqlite": f"sqlite:///{path}", "postgresql": url}
        exports = migration.ftm_store(list(uris.values()), {"test": GOOD, "collection_2": BAD})
        yield {name: (uri, exports[uri]["test"]) for name, uri in uris.items()}


@pytest.fixture
def store(stores, tmp_path):
    return shutil.copy(stores["sqlite"][0].removeprefix("sqlite:///"), tmp_path / "copy #1.store")


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def agrees_with(dataset, export):
    support.publish(dataset)
    return migration.essence(support.exported(dataset).values()) == migration.essence(export)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_export_equals_the_stores_own(dataset, stores, kind):
    uri, export = stores[kind]
    migrated = migrate(dataset.folder, "ftm-store", uri)
    assert agrees_with(dataset, export)
    assert migrated.counts[0] == Count("entities", 305, 305)
    shown = {(id_, origin) for id_, item in support.exported(dataset).items() for origin in item["origin"]}
    assert shown == {(item["id"], origin or "migrated") for origin, _, item in GOOD}


def test_a_store_moves_into_a_lake_on_s3(s3_uri, stores):
    dataset = Lake(s3_uri).dataset("test")
    migrate(dataset.folder, "ftm-store", stores["postgresql"][0], table="collection_2")
    assert support.current(dataset) == {"fine": {"name": ["Fine"]}}


def test_a_fragment_becomes_a_source_and_its_timestamp_first_seen(dataset, store):
    sql(store, "UPDATE ftm_test SET timestamp = '2019-03-04 05:06:07.000008' WHERE fragment = 'row-2'")
    before = store.read_bytes()
    migrate(dataset.folder, "ftm-store", store)
    rows = dataset.history(ACME).filter(pl.col("value") == "Акме").select("origin", "source", "first_seen")
    assert rows.rows() == [("mapping:7", "row-2", datetime(2019, 3, 4, 5, 6, 7, 8))]
    assert store.read_bytes() == before


def test_a_second_run_writes_nothing(dataset, store):
    first = migrate(dataset.folder, "ftm-store", store)
    version = Translog(dataset.folder).version
    second = migrate(dataset.folder, "ftm-store", store)
    assert (second.written.added, second.written.unchanged) == (0, first.written.added)
    assert Translog(dataset.folder).version == version


def test_a_later_run_follows_the_store_and_leaves_imports_alone(dataset, store, tiny_ranges):
    sql(store, "DELETE FROM ftm_test WHERE origin = 'ingest' AND id > 'p11'")
    migrate(dataset.folder, "ftm-store", store)
    dataset.import_entities([entity("own", name="Imported")], "aleph")
    sql(store, "DELETE FROM ftm_test WHERE id = 'bare' OR fragment = 'row-2'")
    migration.ftm_store([f"sqlite:///{store}"], {"test": [["aleph", None, entity(ANNA, name="Anna")]]})
    migrate(dataset.folder, "ftm-store", store, allow_shrink=True)
    now = support.current(dataset)
    assert (now[ANNA], now[ACME], now["own"]) == (
        {"name": ["Anna"], "country": ["ru"]},
        {"name": ["Acme"]},
        {"name": ["Imported"]},
    )
    assert "bare" not in now


@pytest.mark.parametrize("rows", ["origin = 'ingest'", "origin = 'ingest' AND id > 'p1'"])
def test_a_store_that_shrank_is_refused_until_that_is_allowed(dataset, store, rows):
    migrate(dataset.folder, "ftm-store", store)
    sql(store, f"DELETE FROM ftm_test WHERE {rows}")
    with pytest.raises(InvalidInput, match="--allow-shrink"):
        migrate(dataset.folder, "ftm-store", store)
    assert dataset.get("p7")
    migrate(dataset.folder, "ftm-store", store, allow_shrink=True)
    assert dataset.get("p7") is None


def test_a_second_source_does_not_wipe_out_the_first(dataset, store):
    migrate(dataset.folder, "ftm-store", store)
    with pytest.raises(InvalidInput, match=r"another source \(ftm_test\).*--replace"):
        migrate(dataset.folder, "ftm-store", store, table="collection_2")
    migrate(dataset.folder, "ftm-store", store, table="collection_2", replace=True, allow_shrink=True)
    assert list(support.current(dataset)) == ["fine"]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_killed_run_resumes_in_the_middle_of_an_origin(dataset, stores, kind):
    uri, export = stores[kind]
    script = f"""
import os, signal
from lakehouse_assets import Lake
from lakehouse_assets.sources.migrate import ftm_store, migrate
from lakehouse_assets.statements.translog import Translog
ftm_store.PIECE_FRAGMENTS = 251
commit = Translog.commit
def dying(self, added, *rest):
    if any(part.origin == "migrated-ingest" for part in self.parts):
        os.kill(os.getpid(), signal.SIGKILL)
    return commit(self, added, *rest)
Translog.commit = dying
migrate(Lake({dataset.folder.lake.storage.uri!r}).dataset("test").folder, "ftm-store", {uri!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert dataset.get(ANNA) and dataset.get("p1") and not dataset.get("p99")
    resumed = migrate(dataset.folder, "ftm-store", uri)
    assert resumed.written.added and not resumed.written.unchanged
    assert agrees_with(dataset, export)


def test_the_rejects_of_every_piece_count_until_the_store_is_mended(dataset, store, monkeypatch):
    monkeypatch.setattr(ftm_store, "PIECE_FRAGMENTS", 2)
    assert migrate(dataset.folder, "ftm-store", store, table="collection_2").written.rejected == 4
    assert sum(entry["count"] for entry in rejects.current(dataset.folder)) == 4
    sql(store, "DELETE FROM ftm_collection_2 WHERE id <> 'fine' OR fragment = '2'")
    migrate(dataset.folder, "ftm-store", store, table="collection_2")
    assert [entry["count"] for entry in rejects.current(dataset.folder)] == [1]


def test_rejects_are_kept_and_explain_the_counts(lake, stores):
    done = support.lakehouse(lake, "migrate", "ftm-store", stores["postgresql"][0], "bad", "--table", "collection_2")
    assert "entities: 3 in the source, 1 in the lake, 2 rejected" in done.stderr
    assert 'fragments of origin "aleph": 4 in the source, 1 in the lake, 3 rejected' in done.stderr
    folder = lake.dataset("bad").folder
    kept = [json.loads(line) for line in folder.storage.read(rejects.current(folder)[0]["path"]).splitlines()]
    assert sorted(json.loads(line["text"])["id"] for line in kept) == ["empty", "fine", "fine", "lost"]
    assert PASSWORD not in done.stderr
    assert not any(PASSWORD.encode() in content for content in migration.contents(lake.uri).values())


def test_counts_that_differ_are_an_error(dataset, store, monkeypatch):
    add = transfer.Spool.add
    monkeypatch.setattr(transfer.Spool, "add", lambda self, rows: add(self, rows.filter(pl.col("entity_id") != "p7")))
    with pytest.raises(LakeError, match="entities: 305 in the source, 304 in the lake"):
        migrate(dataset.folder, "ftm-store", store)


def test_what_was_purged_stays_out_and_is_no_error(dataset, store):
    migrate(dataset.folder, "ftm-store", store)
    dataset.purge("p7")
    assert migrate(dataset.folder, "ftm-store", store).counts[0] == Count("entities", 305, 304, 1)
    assert dataset.get("p7") is None


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_connection_cannot_write(stores, kind):
    with pytest.raises(StorageError, match=r"read.?only"), database.connect(stores[kind][0]) as opened:
        opened.connection.cursor().execute("DELETE FROM ftm_test")


@pytest.mark.parametrize("secret", ["hunter2", "hun@ter2", "hun/ter2%zz", "hun?ter2#"])
def test_a_wrong_password_is_not_shown(dataset, stores, secret):
    with pytest.raises(StorageError, match="authentication failed") as error:
        migrate(dataset.folder, "ftm-store", stores["postgresql"][0].replace(PASSWORD, secret))
    assert "ter2" not in str(error.value)
    assert not dataset.folder.exists()


@pytest.mark.parametrize("source", ["mysql://u:hunter2@127.0.0.1/a", "host=127.0.0.1 password=hunter2"])
def test_a_source_of_another_form_is_not_repeated(dataset, source):
    with pytest.raises(InvalidInput, match="postgresql://USER") as error:
        migrate(dataset.folder, "ftm-store", source)
    assert "hunter2" not in str(error.value)


def test_mistakes_name_their_remedy(lake, store, tmp_path, monkeypatch):
    folder = lake.dataset("other").folder
    with pytest.raises(NotFound, match="--table with one of ftm_collection_2, ftm_test"):
        migrate(folder, "ftm-store", store)
    with pytest.raises(NotFound, match="is not a file"):
        migrate(folder, "ftm-store", tmp_path / "absent")
    with pytest.raises(StorageError, match="can't be read as SQLite"):
        migrate(folder, "ftm-store", __file__)
    with pytest.raises(InvalidInput, match="--all does not apply"):
        migrate(folder, "ftm-store", store, all_blobs=True)
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    with pytest.raises(InvalidInput, match=r"lakehouse-assets\[migrate\]"):
        migrate(folder, "ftm-store", "postgresql://127.0.0.1:9/aleph")
    assert not folder.exists()
