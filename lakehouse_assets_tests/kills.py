"""kill -9 at random moments. `python -m lakehouse_assets_tests.kills 100 [SEED]` runs a long series."""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from lakehouse_assets import Lake
from lakehouse_assets_tests.faults import follow, without
from lakehouse_assets_tests.support import ROOT, configure, entity, exported, lines

TIMES = ("first_seen", "last_seen", "last_change")
COUNT = 1500
MAPPING = "queries: [{entities: {it: {schema: Company, key: id, properties: {name: {column: name}}}}}]"


def prepare(folder):
    """A published dataset, and beside it the inputs for `work`."""
    dataset = Lake(folder / "lake").dataset("test")
    dataset.import_entities(entity(f"p{number}", name=f"Old {number}") for number in range(COUNT))
    dataset.import_entities([entity("edited", name="Typo")], "other")
    configure(dataset, "analyze: {enabled: false}")
    dataset.make()
    (folder / "new.json").write_text(lines(*(entity(f"p{number}", name=f"New {number}") for number in range(COUNT))))
    (folder / "table.csv").write_text("id,name\n" + "".join(f"{number},Firm {number}\n" for number in range(200)))
    (folder / "mapping.yml").write_text(MAPPING)
    (folder / "leak").mkdir()
    for number in range(5):
        (folder / "leak" / f"{number}.txt").write_text(f"Letter {number}")
    dataset.checkout(folder / "edit.duckdb")
    with duckdb.connect(folder / "edit.duckdb") as file:
        file.execute("UPDATE statements SET value = 'Right' WHERE value = 'Typo'")
    return exported(dataset), dataset.index()["version"]


def work(folder):
    dataset = Lake(folder / "lake").dataset("test")
    dataset.import_files(folder / "new.json", replace=True)
    dataset.map(folder / "table.csv", folder / "mapping.yml")
    dataset.add(folder / "leak")
    dataset.commit(folder / "edit.duckdb")
    dataset.make()
    dataset.compact()
    dataset.make()
    return dataset


def start(folder):
    worker = subprocess.Popen(
        [sys.executable, "-m", __name__ if __name__ != "__main__" else __spec__.name, folder],
        stdout=subprocess.PIPE,
        cwd=ROOT,
    )
    worker.stdout.readline()
    return worker


def lasting(entities):
    """Without what depends on when the work was done."""
    return {
        id: data | {"properties": data["properties"] | {"processedAt": []}}
        for id, data in without(entities, *TIMES).items()
    }


def series(folder, kills, seed):
    """Gives the number of processes that were killed before they had finished."""
    (base := folder / "base").mkdir()
    old, version = prepare(base)
    shutil.copytree(base, clean := folder / "clean")
    with start(clean) as worker:
        began = time.monotonic()
    assert worker.returncode == 0
    duration, expected = time.monotonic() - began, lasting(exported(Lake(clean / "lake").dataset("test")))
    moments, killed = random.Random(seed), 0
    while killed < kills:
        shutil.copytree(base, trial := folder / "trial")
        with start(trial) as worker:
            time.sleep(moments.uniform(0, duration))
            worker.kill()
        killed += worker.returncode != 0
        dataset = Lake(trial / "lake").dataset("test")
        names = dataset.statements().filter(prop="name", origin="import").collect()["value"]
        assert len(names) == COUNT and names.str.head(3).n_unique() == 1, "a reader saw half an import"
        seen = exported(dataset)
        assert len(seen) in (len(old), len(expected)), "an export is cut short"
        json.loads(dataset.folder.storage.read("index.json"))
        final = exported(work(trial))
        assert lasting(final) == expected, [item for item in lasting(final).items() if item not in expected.items()][:3]
        assert follow(dataset, old, version) == follow(dataset, seen, version) == without(final, "last_seen")
        assert dataset.verify() == []
        shutil.rmtree(trial)
    return killed


if __name__ == "__main__":
    if sys.argv[1].isdecimal():
        with tempfile.TemporaryDirectory() as temporary:
            print(
                series(Path(temporary), int(sys.argv[1]), seed=int(sys.argv[-1])),
                "kills, each followed by a clean recovery",
            )
    else:
        # Loaded first, so that the kill falls on the work and not on the imports.
        import lakehouse_assets.exports.sweep
        import lakehouse_assets.orchestration.make
        import lakehouse_assets.sources.edits.checkout
        import lakehouse_assets.sources.imports  # noqa: F401

        print(flush=True)
        work(Path(sys.argv[1]))
