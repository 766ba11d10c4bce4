import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakehouse_assets import Conflict, InvalidInput, Lake, StorageError
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.queue import Queue
from lakehouse_assets.lake.s3 import S3Storage
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.support import entity, publish

DIES = """
import os, sys
from lakehouse_assets import Lake
from lakehouse_assets.lake.queue import Queue
folder = Lake(sys.argv[1]).folder
queue = Queue(folder.storage, "work")
with folder.lock(), queue.claim(queue.waiting()[0]):
    os._exit(0)
"""


@pytest.fixture
def storage(any_lake):
    return any_lake.folder.storage


def test_swap_lets_only_one_of_many_win(storage):
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda number: storage.swap("key", None, b"%d" % number), range(8))) == 1
    assert not storage.swap("key", b"other", b"new")
    assert storage.swap("key", storage.read("key"), None)
    assert storage.read("key") is None


def test_a_dead_owners_lock_and_task_are_taken_over_at_once(any_lake, storage):
    queue = Queue(storage, "work")
    queue.put({"ids": ["a"]})
    subprocess.run([sys.executable, "-c", DIES, any_lake.uri], check=True)
    assert storage.read(".LOCK")
    lease = any_lake.folder.lock()
    assert lease.try_acquire()
    lease.release()
    [key] = queue.waiting()
    with queue.claim(key) as task, queue.claim(key) as second:
        assert (task, second) == ({"ids": ["a"]}, None)
    assert queue.waiting() == []


def test_a_heartbeat_keeps_a_lease_and_a_silent_owner_loses_it(lake, monkeypatch):
    monkeypatch.setenv("LAKEHOUSE_LEASE_SECONDS", "1")
    owner, other = (Lease(lake.folder.storage, "lock") for _ in range(2))
    with owner:
        time.sleep(1.3)
        assert not other.try_acquire()
        with owner._guard:  # as if paused: no heartbeat gets through
            servers.wait_for(other.try_acquire, 10)
        with pytest.raises(Conflict, match="taken over"):
            owner.confirm()
    other.confirm()
    other.release()


def test_what_an_import_reports_is_synced_to_disk(dataset, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.add(os.fstat(descriptor).st_ino), fsync(descriptor)))
    dataset.import_entities([entity("a")])
    paths = [dataset.folder.storage.locate(key) for key in dataset.folder.storage.keys("entities")]
    assert len(paths) == 4
    assert {os.stat(place).st_ino for path in paths for place in (path, os.path.dirname(path))} <= synced


def test_s3_listings_are_paged(s3_uri, monkeypatch):
    storage = Lake(s3_uri).folder.storage
    for number in range(5):
        storage.write(f"many/{number}/x", b"")
    pages = S3Storage._pages
    monkeypatch.setattr(S3Storage, "_pages", lambda self, folder, **more: pages(self, folder, MaxKeys=2, **more))
    assert len(list(storage.keys("many"))) == len(storage.folders("many")) == 5


def test_s3_files_carry_their_type_and_name_and_large_ones_go_in_parts(s3_uri, tmp_path):
    dataset = Lake(s3_uri).dataset("test")
    (path := tmp_path / 'Bericht "ü"\r\nX: y.pdf').write_bytes(bytes(65 << 20))
    dataset.add(path)
    publish(dataset)
    bucket = s3_uri.split("/")[2]
    key = next(key for key in dataset.folder.storage.keys("archive") if key.endswith("blob"))
    blob, export = (
        servers.aws_client("s3").head_object(Bucket=bucket, Key=f"lake/test/{key}")
        for key in (key, "entities.ftm.json")
    )
    assert (blob["ContentType"], export["ContentType"]) == ("application/pdf", "application/json+ftm")
    assert blob["ContentDisposition"] == "attachment; filename*=UTF-8''Bericht%20%22%C3%BC%22%0D%0AX%3A%20y.pdf"
    assert blob["ETag"].endswith('-3"')


def test_a_store_that_ignores_conditional_writes_is_refused(s3_uri, monkeypatch):
    call = S3Storage._call
    careless = lambda self, method, key, IfMatch=None, IfNoneMatch=None, **more: call(self, method, key, **more)  # noqa: E731
    monkeypatch.setattr(S3Storage, "_call", careless)
    with pytest.raises(StorageError, match="ignores conditional writes"):
        Lake(s3_uri).dataset("test").import_entities([entity("a")])


def test_s3_errors_that_pass_are_retried(s3_uri, monkeypatch):
    with servers.flaky_proxy(os.environ["AWS_ENDPOINT_URL"], fails_every=12) as (endpoint, requests):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        dataset = Lake(s3_uri).dataset("test")
        dataset.import_entities([entity("a")])
        assert dataset.get("a").id == "a"
    assert len(requests) > 24


def test_a_missing_bucket_and_credentials_in_the_uri_are_refused(s3_uri):
    with pytest.raises(StorageError, match="bucket"):
        Lake("s3://no-such-bucket/lake")
    with pytest.raises(InvalidInput) as error:
        Lake("s3://key:secret@bucket/lake")
    assert "secret" not in str(error.value)
