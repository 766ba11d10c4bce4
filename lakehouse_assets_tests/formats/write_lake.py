"""Writes a small lake with the release that is installed, and keeps it with the answers that it gives.

Run it once for each format version, from a checkout of that version's commit:

    PYTHONPATH=CHECKOUT python lakehouse_assets_tests/formats/write_lake.py lakehouse_assets_tests/formats/1.tar.gz
"""

import json
import os
import sys
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import answers
from followthemoney import model

from lakehouse_assets import Lake

TABLE = "id,name,land\nacme-1,Acme Ltd,Cyprus\nacme-2,ACME Limited,Cyprus\nnord,Nordlicht AB,Sweden\n"
MAPPING = """queries: [{entities: {firm: {
  schema: Company, id_column: id, properties: {name: {column: name}, jurisdiction: {column: land}}}}}]
"""


def person(id, name, **more):
    return {"id": id, "schema": "Person", "properties": {"name": [name], **{key: [more[key]] for key in more}}}


def steps(lake, inputs):
    """Yields after each change."""
    people, leak = lake.dataset("people"), lake.dataset("leak")
    listed = [person("ann", "Ann Lee", birthDate="1969"), person("bo", "Bo Ek"), person("gone", "Gus Orn")]
    people.import_entities([*listed, person("erased", "Zoe Quillfeather")], "list")
    (inputs / "firms.csv").write_text(TABLE)
    (inputs / "firms.yml").write_text(MAPPING)
    people.map(inputs / "firms.csv", inputs / "firms.yml")
    yield people.make()
    yield people.purge("erased")
    owns = {"id": "owns", "schema": "Ownership", "properties": {"owner": ["ann"], "asset": ["acme-2"]}}
    yield people.import_entities([person("ann", "Ann Lee", nationality="se", wings="2"), owns], "survey:2026")
    yield people.make()
    yield people.import_entities([*listed[:2], person("cy", "Cy Dahl")], "list", replace=True)
    yield people.decide("acme-1", "acme-2", "positive")
    yield people.decide("ann", "bo", "negative")
    yield people.make()
    with people.edit("nora") as session:
        session.get("ann").set("birthDate", "1970")
        session.put(model.get_proxy(person("made", "Mia Ade")))
    yield
    yield people.delete("bo", user="omar")
    yield people.undo(people.delete("cy").id)
    yield people.compact()
    people.folder.storage.write(
        "entities/statements/origin=crawler/new.json", json.dumps(person("di", "Di Fo")).encode()
    )
    yield people.make()

    (inputs / "papers").mkdir()
    (inputs / "papers/memo.txt").write_text("Ann Lee sold the Aurora Tide. Pay to DE89 3704 0044 0532 0130 00.")
    with zipfile.ZipFile(inputs / "papers/more.zip", "w") as package:
        package.writestr("note.txt", "The Aurora sails from Limassol on Monday.")
    leak.add(inputs / "papers")
    leak.folder.storage.write("config.yml", b"title: A leak\nanalyze: {known_from: [people]}\n")
    yield leak.make()
    lake.dataset("everything").folder.storage.write("config.yml", b"title: Everything\nchildren: [people, leak]\n")
    yield lake.make()
    yield lake.dataset("everything").decide("cy", "di", "positive")
    yield lake.make()


def anonymous(member):
    return None if "/.staging" in member.name else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(target):
    os.environ |= {"LAKEHOUSE_USER": "tester", "DAGSTER_DISABLE_TELEMETRY": "1"}
    # From format 2 on, so that even these small files get deletion vectors.
    with suppress(ImportError):
        import_module("lakehouse_assets.statements.amendments")._TINY_PART_ROWS = 2
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as inputs:
        lake = Lake(Path(work, "lake"))
        times = [datetime.now(UTC).isoformat() for _ in steps(lake, Path(inputs))]
        points = {name: [*times, *(each.version for each in lake.dataset(name).versions())] for name in lake.names()}
        given = {"present": answers.present(lake), "past": answers.past(lake, points)}
        Path(work, "answers.json").write_text(json.dumps(given))
        with tarfile.open(target, "w:gz") as kept:
            for name in ("lake", "answers.json"):
                kept.add(Path(work, name), name, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
