"""A fault at every write, and kills at random moments: a plain re-run always mends it."""

import itertools
import shutil
import uuid

import duckdb
import pytest

from lakehouse_assets import Lake, StorageError
from lakehouse_assets_tests import kills, servers
from lakehouse_assets_tests.faults import failing_after, follow, without
from lakehouse_assets_tests.support import build, configure, current, entity, exported, lakehouse, lines, publish

OLD = [entity(id, name=f"Old {id}") for id in "abc"]
NEW = [entity(id, name=f"New {id}", birthDate="never") for id in "bcd"]


def importing(dataset, _):
    dataset.import_entities(NEW, replace=True)


def mapping(dataset, folder):
    dataset.map(folder / "table.csv", folder / "mapping.yml")
    build(dataset, "mapped")


def ingesting(dataset, folder):
    dataset.add(folder / "table.csv")
    build(dataset, "archive", "ingested")


def making(dataset, _):
    publish(dataset)


def committing(dataset, folder):
    dataset.commit(folder / "edit.duckdb")


def compacting(dataset, _):
    dataset.compact(history_days=0)


def copy(dataset, lake):
    target = lake.dataset("test")
    for key in dataset.folder.storage.keys(""):
        target.folder.storage.write(key, dataset.folder.storage.read(key))
    return lake.dataset("test")


@pytest.mark.parametrize(
    "step, store",
    [*((step, "disk") for step in (importing, mapping, ingesting, making, committing, compacting)), (importing, "s3")],
)
def test_a_fault_at_any_write_is_mended_by_running_again(step, store, dataset, tmp_path, request):
    root = tmp_path if store == "disk" else request.getfixturevalue("moto_uri")
    dataset.import_entities(OLD)
    configure(dataset, "ingest: {extract: false}")
    publish(dataset)
    old, version = exported(dataset), dataset.index()["version"]
    dataset.import_entities([entity("e", name="Late")], "other")
    (inputs := tmp_path / "inputs").mkdir()
    (inputs / "table.csv").write_text("id,name\n1,Firm\n")
    (inputs / "mapping.yml").write_text(kills.MAPPING)
    dataset.checkout(inputs / "edit.duckdb")
    with duckdb.connect(inputs / "edit.duckdb") as file:
        file.execute("UPDATE statements SET value = 'Right' WHERE value = 'Old a'")

    def trial():
        name = uuid.uuid4().hex
        return copy(dataset, Lake(f"{root}/{name}")), shutil.copytree(inputs, tmp_path / f"inputs-{name}")

    step(*(clean := trial()))
    publish(clean[0])
    states = [current(dataset), current(clean[0])]
    for writes in itertools.count(0, 1 if store == "disk" else 3):
        broken, folder = trial()
        with failing_after(writes) as outage:
            step(broken, folder)
        if not outage.has_struck:
            break
        assert current(broken) in states
        seen = exported(broken)
        step(broken, folder)
        publish(broken)
        assert kills.lasting(exported(broken)) == kills.lasting(exported(clean[0]))
        assert follow(broken, old, version) == follow(broken, seen, version) == without(exported(broken), "last_seen")
        assert broken.verify() == []
    assert writes > 4


def test_kill_9_at_random_moments(tmp_path):
    assert kills.series(tmp_path, kills=3, seed=1) == 3


def test_a_full_disk_ends_in_one_sentence_and_a_clean_recovery(lake, dataset, tmp_path):
    import resource

    dataset.import_entities(OLD)
    many = [entity(uuid.uuid4().hex, name="N") for _ in range(3000)]
    (tmp_path / "many.json").write_text(lines(*many))

    def cramped():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    for arguments in (["import", "test", tmp_path / "many.json"], ["make", "test"]):
        failed = lakehouse(lake, *arguments, check=False, preexec_fn=cramped)
        assert failed.returncode == 1
        assert "File too large" in failed.stderr.splitlines()[-1]
        dataset.import_entities(many)
    publish(dataset)
    assert len(exported(dataset)) == 3003


def test_an_s3_outage_is_a_clear_error_without_credentials(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://user:dummy-secret@127.0.0.1:{servers.free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with pytest.raises(StorageError, match="S3 failed at s3://bucket/lake") as error:
        Lake("s3://bucket/lake")
    assert "dummy-secret" not in str(error.value)
