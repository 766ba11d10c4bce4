"""Shorthands for making entities, running commands and reading what a lake published."""

import io
import json
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest

from lakehouse_assets import Lake
from lakehouse_assets.lake.config import Embed
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.run import Options
from lakehouse_assets.statements import opening

TAGGER, TRANSLATOR, EMBEDDER = "dslim/bert-base-NER", "google-t5/t5-small", Embed().model
ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
SHARED = Path(os.environ.get("LAKEHOUSE_SHARED", ROOT.parent / "shared"))
SAMPLES = SHARED / "samples"
MATERIALIZE = [
    BIN / "dagster",
    *shlex.split("asset materialize -m lakehouse_assets.definitions --select * --partition test"),
]
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample files are not here")


def model(name):
    """The name, of a model that `make test` has installed."""
    if installed.obstacle([name]) and not os.environ.get("CI"):
        pytest.skip(installed.obstacle([name]))
    return name


def entity(id, schema="Person", /, **properties):
    values = {name: value if isinstance(value, list) else [value] for name, value in properties.items()}
    return {"id": id, "schema": schema, "properties": values}


def lines(*items):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)


def lakehouse(lake, *arguments, check=True, **options):
    """Run the installed command as a user would."""
    command = [BIN / "lakehouse", "--lake", lake.uri, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == 0 or not check, done.stderr
    return done


def configure(dataset, text):
    dataset.folder.storage.write("config.yml", text.encode())


def current(dataset, at=None):
    """Each entity's properties, by id, without a build."""
    return {found.id: found.properties for found in dataset.entities(at=at)}


def exported(dataset):
    """Each line of entities.ftm.json, by id."""
    return {item["id"]: item for item in map(json.loads, dataset.folder.storage.read("entities.ftm.json").splitlines())}


def build(dataset, *stages, **options):
    """What the assets of these stages do, without the second that a Dagster run takes. Gives the last one's run."""
    opening.prepare(dataset.folder.create(), thorough=options.get("force", False))
    for name in stages:
        run = dataset.project.run(name, dataset.folder, Options(**options))
        with run.building() as result:
            exports = run.stage.publications(run, dataset.project.exporters) if name == "exports" else []
            for each in exports or filter(None, [result]):
                each.commit() if run.stage.writes_statements else each.publish()
    return run


def publish(dataset, force=False):
    built = build(dataset, "exports", force=force).result
    build(dataset, "dataset_index")
    return built


def checks(run):
    return {check.name: check for check in run.evaluate()}


def holders(lake, word):
    """The files that have the word in them, parquet decoded."""
    found = []
    for key in lake.folder.storage.keys(""):
        content = lake.folder.storage.read(key)
        if key.endswith(".parquet"):
            content += str(pl.read_parquet(io.BytesIO(content)).rows()).encode()
        found += [key] if word.lower().encode() in content.lower() else []
    return found


def with_sources(lake, folder, name="test", **sources):
    """The dataset, in a project that declares these sources for it."""
    (folder / "project.yml").write_text(json.dumps({"sources": {name: sources}}))
    return Lake(lake.uri, folder / "project.yml").dataset(name)


def query(schema="Person", properties=None, **options):
    """A query whose entities take their id from the column `id`. A property's rule may be just a column."""
    rules = {
        name: rule if isinstance(rule, dict) else {"column": rule}
        for name, rule in (properties or {"name": "name"}).items()
    }
    return {
        "entities": {"it": {"schema": schema, "id_column": options.pop("id", "id"), "properties": rules}},
        **options,
    }


def map_table(dataset, folder, content, *queries, name="table.csv", source="list", **options):
    """Gives each entity's properties."""
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "mapping.yml").write_text(json.dumps({"queries": list(queries or [query()])}, ensure_ascii=False))
    dataset.map(folder / name, folder / "mapping.yml", source, **options)
    if source is None:
        build(dataset, "mapped")
    return current(dataset)


def zipped(parts):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return out.getvalue()
