"""Runs in the environment of ftm-lakehouse, and uses it as its users do."""

import json
import random
import sys
from pathlib import Path

import ftm_lakehouse
from followthemoney import Statement, model
from ftm_lakehouse.cli import cli

documents = Path(json.load(sys.stdin)["documents"])


def entity(id_, schema, **properties):
    return model.get_proxy({"id": id_, "schema": schema, "properties": properties})


def churn(entities):
    """Additions, new versions of fragments, deletions and returns, in a seeded order."""
    chance = random.Random(8)
    for _ in range(4):
        for number in chance.sample(range(40), 30):
            values = {"name": chance.sample("ABCD", 2), "country": chance.sample(["de", "fr"], chance.randint(0, 1))}
            entities.add(
                entity(f"e{number}", chance.choice(["Person", "LegalEntity"]), **values),
                origin=chance.choice(["register", "ingest", "mapping:7"]),
                fragment=chance.choice([None, "one", "one", "two"]),
                role=chance.choice([None, None, None, "editor"]),
            )
        entities.flush()
        live = sorted(entities.query_statements(), key=lambda s: (s.id, s.origin, s.fragment, s.role or ""))
        for statement in chance.sample([s for s in live if s.prop != "id" and s.origin != "crawl"], 6):
            entities.delete_statement(statement)
        entities.delete_entity(f"e{chance.randrange(40)}")
        entities.flush()


def fields(statement):
    names = ("entity_id", "prop", "value", "origin", "dataset", "lang", "external", "first_seen", "last_seen")
    return {name: getattr(statement, name) for name in names}


live = {}
for name in ("plain", "merged"):
    ftm_lakehouse.ensure_dataset(
        name, title="A register", publisher={"name": "Registrar"}, shards=2, public_url_prefix="https://old.example/"
    )
    entities = ftm_lakehouse.get_entities(name)
    cli(["-d", name, "crawl", str(documents), "-o", "/dev/null"], standalone_mode=False)
    archive = ftm_lakehouse.get_archive(name)
    files = {file.name: file for file in archive.iterate_files()}
    archive.put_txt(files["read.txt"].checksum, "What the old OCR saw", origin="tesseract")
    if name == "merged":
        entities.delete_entity(files["unread.txt"].id)
    churn(entities)
    with entities.writer(origin="register") as writer:
        times = {"first_seen": "2020-01-01T00:00:00", "last_seen": "2021-02-03T04:05:06"}
        writer.add_statement(Statement("e1", "alias", "Person", "Eins", name, lang="deu", **times))
    entities.flush()
    if name == "merged":
        entities.merge()
    cli(["-d", name, "export"], standalone_mode=False)
    live[name] = [fields(statement) for statement in entities.query_statements()]
print("\n" + json.dumps(live, default=str))
