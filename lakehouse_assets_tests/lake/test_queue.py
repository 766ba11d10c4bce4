"""The index queue, as a worker outside the lake uses it."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from lakehouse_assets.lake.queue import Queue
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.support import ROOT, build, entity, exported, holders, lakehouse, publish
from lakehouse_assets_tests.test_docs import blocks

LETTER = entity("letter", "PlainText", bodyText="Thomas Richardson paid into DE89 3704 0044 0532 0130 00 last week.")


def test_the_manuals_worker_gets_a_task_that_another_claimed_and_never_acknowledged(lake, tmp_path):
    (dataset := lake.dataset("leak")).import_entities([LETTER])
    build(dataset, "analyzed")
    assert dataset.claim() is None
    dataset.make()
    lost = json.loads(lakehouse(lake, "claim", "leak", "--seconds", "2").stdout)
    assert (lost["entities"], lost["version"]) == (exported(dataset), dataset.index()["version"])
    assert dataset.claim() is None
    [script] = [code for code in blocks(ROOT / "docs/search.md", "python") if "claim" in code]

    def indexed():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    assert {line.split()[1] for line in servers.wait_for(indexed, 30).splitlines()} == exported(dataset).keys()
    assert Queue(dataset.folder.storage).waiting() == []
    lakehouse(lake, "acknowledge", "leak", lost["id"])
    assert "not the id of a task" in lakehouse(lake, "acknowledge", "leak", "../../../config", check=False).stderr


def test_each_task_goes_to_one_of_many_workers(any_dataset):
    any_dataset.import_entities([entity("a")])
    publish(any_dataset)
    for id in "abc":
        Queue(any_dataset.folder.storage).put(ids=[id])
    with ThreadPoolExecutor(6) as pool:
        tasks = list(filter(None, pool.map(lambda _: any_dataset.claim(), range(6))))
    assert sorted(task.ids for task in tasks) == [["a"], ["b"], ["c"]]
    any_dataset.import_entities([entity("b")])
    assert any_dataset.published("ab") == {"a": exported(any_dataset)["a"], "b": None}


def test_a_purge_leaves_one_task_which_names_nothing_and_asks_for_a_reload(lake, dataset):
    dataset.import_entities([entity("zebulon-1", name="Zed"), entity("a")])
    Queue(dataset.folder.storage).put(ids=["zebulon-1", "a"])
    dataset.purge("zebulon-1")
    assert (dataset.claim().reload, dataset.claim(), holders(lake, "zebulon-1")) == (True, None, [])
