"""yente's own catalog and delta code reads a lake over HTTP."""

import json
import os
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from lakehouse_assets.exports import catalog
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.exports.consumers import SCRIPTS, tool
from lakehouse_assets_tests.exports.consumers.loopback import serving
from lakehouse_assets_tests.support import configure, entity, exported, publish


class Yente:
    """What yente's index would hold, given the operations that its updater hands out."""

    def __init__(self, process, manifest, url):
        self.process, self.manifest, self.url = process, manifest, url
        self.versions, self.entities = {}, {}

    def subscribe(self, **options):
        catalog = {"url": f"{self.url}/index.json", "resource_name": "entities.ftm.json", **options}
        self.manifest.write_text(json.dumps({"catalogs": [catalog]}))
        self.versions, self.entities = {}, {}

    def ask(self):
        print(json.dumps(self.versions), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def update(self):
        """Gives how each dataset was loaded."""
        answer, how = self.ask(), {}
        assert "error" not in answer, answer
        for name, found in answer.items():
            if found["operations"] is not None:
                how[name], self.versions[name] = "delta" if found["is_incremental"] else "full", found["version"]
                held = self.entities[name] = self.entities[name] if found["is_incremental"] else {}
                for operation in found["operations"]:
                    id = operation["entity"]["id"]
                    assert (id in held) == (operation["op"] != "ADD"), operation
                    held[id] = operation["entity"]
                    if operation["op"] == "DEL":
                        del held[id]
        return how

    def holds(self, dataset):
        theirs, ours = (
            {id: found | {"last_seen": None} for id, found in entities.items()}
            for entities in (self.entities[dataset.name], exported(dataset))
        )
        return theirs == ours and self.versions[dataset.name] == dataset.index()["version"]


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yente")
    manifest = folder / "manifest.json"
    environment = {"PATH": os.environ["PATH"], "YENTE_MANIFEST": str(manifest), "YENTE_DATA_PATH": str(folder)}
    command = [tool("yente") / "bin/python", SCRIPTS / "follow_catalog.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None}
    with servers.running(command, env=environment, text=True, **pipes) as running:
        yield running, manifest


@pytest.fixture
def yente(process, lake):
    with serving(partial(SimpleHTTPRequestHandler, directory=lake.uri)) as url:
        lake.folder.create()
        lake.folder.storage.write("config.yml", f"public_url: {url}".encode())
        reader = Yente(*process, url)
        reader.subscribe()
        yield reader


def release(lake, *names):
    for name in names:
        publish(lake.dataset(name))
    with lake.folder.lock("catalog") as lease:
        catalog.of(lake.folder, lease).publish()


def people(*names):
    return [entity(name.split()[0].lower(), name=name) for name in names]


def test_yente_loads_a_dataset_and_follows_two_updates(lake, dataset, yente):
    dataset.import_entities(people("Ann", "Bob", "Cem", "Дарья"))
    dataset.make()
    assert yente.update() == {"test": "full"}
    assert yente.holds(dataset)
    assert yente.update() == {}

    dataset.import_entities(people("Ann Lee", "Cem", "Дарья", "Eve"), replace=True)
    release(lake, "test")
    assert yente.update() == {"test": "delta"}
    assert yente.holds(dataset)
    assert "bob" not in yente.entities["test"]

    # Two versions go by before yente looks again.
    for names in (["Ann", "Bob", "Cem", "Fay"], ["Ann", "Bob Ray", "Cem"]):
        dataset.import_entities(people(*names), replace=True)
        release(lake, "test")
    assert yente.update() == {"test": "delta"}
    assert yente.holds(dataset)


def test_yente_follows_a_collection_of_children(lake, yente):
    north, south, both = map(lake.dataset, ["north", "south", "both"])
    north.import_entities(people("Ann", "Bob", "Cem"))
    south.import_entities(people("Cem Öz", "Dan"))
    both.folder.create()
    configure(both, "children: [north, south]")
    release(lake, "north", "south", "both")
    assert yente.update() == {"north": "full", "south": "full"}
    assert yente.ask()["both"]["members"] == ["both", "north", "south"]

    yente.subscribe(scope="both")
    assert yente.update() == {"both": "full"}
    assert yente.entities["both"]["cem"]["datasets"] == ["north", "south"]
    for child, names in ((north, ["Ann Lee", "Cem"]), (south, ["Dan", "Eve"])):
        child.import_entities(people(*names), replace=True)
        release(lake, child.name, "both")
        assert yente.update() == {"both": "delta"}
        assert yente.holds(both)
    assert sorted(yente.entities["both"]) == ["ann", "cem", "dan", "eve"]


def test_after_a_gap_in_the_deltas_yente_loads_in_full(lake, dataset, yente):
    dataset.import_entities(people("Ann", "Bob"))
    release(lake, "test")
    yente.update()
    for name in ("Cem", "Dan"):
        dataset.import_entities(people("Ann", name), replace=True)
        release(lake, "test")
    dataset.folder.storage.delete([f"exports/deltas/{dataset.versions()[-2].version}/entities.delta.json"])
    release(lake, "test")
    assert yente.update() == {"test": "full"}
    assert yente.holds(dataset)


def test_yente_checks_the_published_checksum(lake, dataset, yente):
    dataset.import_entities(people("Ann"))
    release(lake, "test")
    file = Path(dataset.folder.storage.locate("entities.ftm.json"))
    file.write_text(file.read_text().replace("Ann", "Amy"))
    assert "ChecksumError" in yente.ask()["error"]
