import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakehouse_assets import Conflict
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.support import entity

DIES = """
import os, sys
from lakehouse_assets import Lake
with Lake(sys.argv[1]).folder.lock():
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


def test_a_dead_owners_lock_is_taken_over_at_once(any_lake, storage):
    subprocess.run([sys.executable, "-c", DIES, any_lake.uri], check=True)
    assert storage.read(".LOCK")
    lease = any_lake.folder.lock()
    assert lease.try_acquire()
    lease.release()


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
