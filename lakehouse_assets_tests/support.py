"""Shorthands for making entities, running commands and reading what a lake published."""

import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from lakehouse_assets.exports import artifacts, index
from lakehouse_assets.exports.plan import Plan
from lakehouse_assets.exports.publish import Build
from lakehouse_assets.statements import engine, opening

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
SHARED = Path(os.environ.get("LAKEHOUSE_SHARED", ROOT.parent / "shared"))
SAMPLES = SHARED / "samples"
MATERIALIZE = [
    BIN / "dagster",
    *shlex.split("asset materialize -m lakehouse_assets.definitions --select * --partition test"),
]
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample files are not here")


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


def publish(dataset, force=False):
    """The exports and index of a build, without the second that a Dagster run takes."""
    folder = dataset.folder
    opening.prepare(folder.create(), thorough=force)
    with folder.lock("publish") as lease, folder.storage.staging() as staging, engine.connect() as connection:
        build = Build.run(Plan(folder, force=force), lease, staging, connection)
        build.require_publishable()
        release = build.release()
        for artifact in artifacts.ALL:
            build.publication(artifact, release).publish()
        index.of_dataset(folder, lease).publish()
    return build


def holders(lake, word):
    """The files that have the word in them, parquet decoded."""
    found = []
    for key in lake.folder.storage.keys(""):
        content = lake.folder.storage.read(key)
        if key.endswith(".parquet"):
            content += str(pl.read_parquet(io.BytesIO(content)).rows()).encode()
        found += [key] if word.lower().encode() in content.lower() else []
    return found
