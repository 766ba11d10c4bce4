import io
import os
import resource
import shutil
import uuid
from datetime import timedelta

import polars as pl
import pytest

from lakehouse_assets import Lake, NotFound, clock
from lakehouse_assets.lake.storage.local import LocalStorage
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests import kills
from lakehouse_assets_tests.support import configure, current, entity, exported, holders, lakehouse, publish


def test_compaction_leaves_a_self_contained_snapshot_and_the_same_exports(dataset):
    for number in range(5):
        dataset.import_entities([entity(f"p{number}", name=f"N{number}")])
    dataset.delete("p0")
    publish(dataset)
    before = exported(dataset)
    done = dataset.compact()
    assert (done.files_before, done.files_after) == (6, 1)
    rows = pl.read_parquet(dataset.folder.storage.locate("entities/statements/*/*.parquet"))
    assert rows.select("id", "first_seen").rows() == dataset.statements().select("id", "first_seen").collect().rows()
    publish(dataset)
    assert exported(dataset) == before
    assert dataset.history("p0").filter(prop="name")["status"].item() == "withheld"


def test_a_retention_forgets_old_history_and_changes_no_entity(any_lake, any_dataset, monkeypatch):
    any_dataset.import_entities([entity("a", name=["Ann", "Forgotten"])])
    early = clock.now()
    any_dataset.import_entities([entity("a", name="Ann")], replace=True)
    before = any_dataset.get("a").last_change
    any_dataset.compact(history_days=1)
    assert current(any_dataset, early) == {"a": {"name": ["Ann", "Forgotten"]}}
    any_dataset.compact(history_days=0)
    assert (holders(any_lake, "Forgotten"), any_dataset.get("a").last_change) == ([], before)
    with pytest.raises(NotFound, match="removed by `compact`"):
        any_dataset.get("a", at=early)
    any_dataset.import_entities([entity("b")])
    assert (list(current(any_dataset)), any_dataset.gc(grace_days=0)) == (["a", "b"], [])


def test_a_shared_blob_goes_with_its_last_document_and_only_when_told(any_dataset, tmp_path):
    for name in ("one.txt", "two.txt"):
        (tmp_path / name).write_text("The same text.")
        any_dataset.add(tmp_path / name)
    configure(any_dataset, "analyze: {enabled: false}")
    assert any_dataset.gc(delete=True, grace_days=0) == []
    any_dataset.make()
    one, two = any_dataset.files()
    any_dataset.delete(one.id)
    assert any_dataset.gc(delete=True, grace_days=0) == []
    any_dataset.delete(two.id)
    assert any_dataset.gc(delete=True) == []
    assert len(any_dataset.gc(grace_days=0)) == 4
    assert any_dataset.text(one.checksum) == "The same text."
    any_dataset.gc(delete=True, grace_days=0)
    assert list(any_dataset.folder.storage.keys("archive")) == []


def test_gc_takes_our_orphans_and_no_one_elses_file(dataset, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.import_entities([entity("a", name="Old")])
    early = clock.now()
    dataset.import_entities([entity("a", name="New")], replace=True)
    storage = dataset.folder.storage
    before = set(storage.keys("entities"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Translog, "commit", lambda *_: 1 / 0)
        dataset.import_entities([entity("b")])
    orphans = sorted(set(storage.keys("entities")) - before)
    assert len(orphans) == 2
    for name in ("theirs.parquet", f"lakehouse-{'0' * 32}.parquet"):
        storage.write(f"entities/statements/origin=import/{name}", b"x")
    assert dataset.gc() == []
    assert sorted(item.path for item in dataset.gc(delete=True, grace_days=0)) == orphans
    assert current(dataset, early) == {"a": {"name": ["Old"]}}


def test_verify_finds_each_kind_of_damage(any_dataset, tmp_path):
    (tmp_path / "a.txt").write_text("text")
    any_dataset.add(tmp_path / "a.txt")
    for origin in ("one", "two", "three"):
        any_dataset.import_entities([entity("a", name="Ann")], origin)
    publish(any_dataset)
    assert any_dataset.verify() == []
    storage = any_dataset.folder.storage
    storage.write(next(key for key in storage.keys("archive") if key.endswith("blob")), b"texT")
    storage.write("entities.ftm.json", storage.read("entities.ftm.json").replace(b"Ann", b"Amy"))
    storage.delete([*storage.keys("entities/translog/origin=one"), *storage.keys("entities/statements/origin=two")])
    [key] = storage.keys("entities/statements/origin=three")
    pl.read_parquet(storage.read(key)).with_columns(value=pl.lit("Amy")).write_parquet(forged := io.BytesIO())
    storage.write(key, forged.getvalue())
    faults = "\n".join(any_dataset.verify())
    for expected in ("blob does not match", "entities.ftm.json is not", "origin=one", "origin=two", "origin=three"):
        assert expected in faults


def test_a_copied_dataset_folder_builds_with_nothing_reprocessed(dataset, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    (tmp_path / "a.txt").write_text("Angela Merkel wrote to the Firm.")
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.add(tmp_path / "a.txt")
    dataset.make()
    assert holders(Lake(dataset.folder.lake.storage.uri), str(tmp_path)) == []
    shutil.copytree(dataset.folder.storage.uri, tmp_path / "other/test", copy_function=shutil.copy)
    copy = Lake(tmp_path / "other").dataset("test")

    def files():
        return {
            entry.key: entry.stamp for entry in copy.folder.storage.entries("") if not entry.key.startswith("tags/")
        }

    before = files()
    copy.make()
    assert (files(), copy.index()) == (before, dataset.index())


@pytest.mark.parametrize("lost", ["origin", "member", "child"])
def test_a_retention_does_not_move_a_last_change_back(lake, dataset, monkeypatch, lost):
    now = clock.now
    with monkeypatch.context() as earlier:
        earlier.setattr(clock, "now", lambda: now() - timedelta(days=9))
        (other := lake.dataset("other")).import_entities([entity("b", name="Bo")])
        dataset.import_entities([entity("a", name="Ann")], "one")
        dataset.import_entities([entity("a" if lost == "origin" else "b", name="Forgotten"), entity("gone-1")], "two")
    configure(everything := lake.dataset("all"), "children: [test, other]")
    if lost == "member":
        dataset.decide("a", "b", "positive")
    dataset.delete_origin("two")
    before = [(publish(each), each.index()["version"])[1] for each in (dataset, other, everything)]
    dataset.compact(history_days=0)
    assert holders(lake, "Forgotten") == holders(lake, "gone-1") == []
    assert [(publish(each), each.index()["version"])[1] for each in (dataset, other, everything)] == before


def test_verify_and_gc_write_nothing(lake, dataset, monkeypatch):
    def refuse(*_):
        raise OSError(30, "Read-only file system")

    dataset.import_entities([entity("a"), entity("b")])
    dataset.decide("a", "b", "positive")
    publish(dataset)
    for method in ("put", "swap", "staging", "delete"):
        monkeypatch.setattr(LocalStorage, method, refuse)
    assert (dataset.verify(), dataset.gc(grace_days=0)) == ([], [])
    os.remove(dataset.folder.storage.locate("exports/statements.csv"))
    assert len(dataset.verify()) == 1


def test_sql_with_a_full_temporary_folder_ends_in_one_sentence(lake, dataset):
    dataset.import_entities(entity(uuid.uuid4().hex, name=uuid.uuid4().hex) for _ in range(3000))
    failed = lakehouse(
        lake,
        *("sql", "test", "SELECT count(*) FROM statements"),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert failed.returncode == 1
    assert ["File too large" in line for line in failed.stderr.splitlines()] == [True]


def test_no_origins_folder_has_a_colon(any_dataset):
    any_dataset.import_entities([entity("a", name="Ann", wings="2")], "crawl:1")
    any_dataset.import_entities([entity("a", name="Anna")], "crawl:1", replace=True)
    any_dataset.compact(history_days=0)
    assert not [key for key in any_dataset.folder.storage.keys("entities") if ":" in key]
    assert any_dataset.sql("SELECT origin, properties['name'] FROM entities").rows() == [(["crawl:1"], ["Anna"])]
