import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakehouse_assets import Lake
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests.support import configure, current, entity, exported, publish

WRITER = """
import sys
from lakehouse_assets import Lake
dataset, name = Lake(sys.argv[1]).dataset("test"), sys.argv[2]
for number in range(3):
    if name == "make":
        dataset.make()
    elif name == "compact":
        dataset.compact()
    else:
        people = [{"id": id, "schema": "Person", "properties": {"name": [name]}} for id in (f"{name}{number}", "all")]
        dataset.import_entities(people, "shared")
"""


def test_four_writers_a_make_and_a_compact_at_once_lose_and_double_nothing(any_lake, any_dataset):
    any_dataset.folder.create()
    running = [
        subprocess.Popen([sys.executable, "-c", WRITER, any_lake.uri, name]) for name in [*"wxyz", "make", "compact"]
    ]
    assert [process.wait() for process in running] == [0] * 6
    publish(any_dataset)
    assert set(exported(any_dataset)) == {"all", *(f"{name}{number}" for name in "wxyz" for number in range(3))}
    assert Translog(any_dataset.folder).live == 12 * 2 + 5
    assert any_dataset.verify() == []


@pytest.mark.parametrize("paused_in", [(Lease, "confirm"), (Translog, "commit")], ids=["before", "after its last look"])
def test_a_paused_writer_cannot_commit_over_its_successor(any_dataset, monkeypatch, paused_in):
    any_dataset.import_entities([entity("first")])
    original = getattr(*paused_in)

    def overtaken(*arguments):
        monkeypatch.setattr(*paused_in, original)
        any_dataset.folder.storage.delete([layout.LOCK])
        any_dataset.import_entities([entity("both", name="Successor")])
        return original(*arguments)

    monkeypatch.setattr(*paused_in, overtaken)
    any_dataset.import_entities([entity("both", name="Paused")])
    assert current(any_dataset) == {"both": {"name": ["Paused", "Successor"]}, "first": {}}
    assert Translog(any_dataset.folder).live == 4


def test_gc_beside_add_never_takes_a_needed_blob(any_lake, any_dataset, tmp_path):
    configure(any_dataset, "ingest: {extract: false}")
    done = threading.Event()

    def collect():
        while not done.wait(0.05):
            Lake(any_lake.uri).dataset("test").gc(delete=True, grace_days=0)

    with ThreadPoolExecutor() as pool:
        collecting = pool.submit(collect)
        try:
            for number in range(5):
                (tmp_path / "file").write_text(str(number))
                any_dataset.add(tmp_path / "file")
        finally:
            done.set()
    collecting.result()
    assert sorted(any_dataset.open(file.checksum).read() for file in any_dataset.files()) == [
        b"0",
        b"1",
        b"2",
        b"3",
        b"4",
    ]
