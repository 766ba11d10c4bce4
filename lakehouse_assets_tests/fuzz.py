"""Mutated inputs for every reader. `python -m lakehouse_assets_tests.fuzz 5000` runs a long series."""

import gzip
import io
import json
import random
import resource
import sys
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import openpyxl
import polars as pl

from lakehouse_assets import Lake, LakeError
from lakehouse_assets.lake import yaml_text
from lakehouse_assets.readers import statement_files
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.sources.mapping import language, mapper
from lakehouse_assets_tests.support import entity, lines, publish, zipped

SECONDS, MEGABYTES = 10, 1500
ENTITIES = [
    entity("a", name=["Ånna", "B"], birthDate="1970-01-02"),
    entity("o", "Ownership", owner=[entity("p")]) | {"referents": ["r"]},
]
CSV = b"""entity_id,schema,prop,value,external,first_seen,canonical_id,origin
a,Person,name,"A, b",f,2020-01-01,c,x
a,Person,id,a,t,,,
"""
TABLE = b'id;name;born;sum\n1;"Ann; Lee";28.10.1988;1.234,5\n2;Bo;03.04.2001;2\n'
MAPPING = b"""m:
  queries:
    - filters_not: {name: [x, null]}
      entities:
        p: &p
          schema: Person
          keys: [id, name]
          key_literal: 7
          properties:
            name: {columns: [name, id], join: " ", split: ";", required: true}
            birthDate: {column: born}
            deathDate: {column: born, format: "%d.%m.%Y"}
            notes: {template: "{{name}} {{id}}"}
        q: {schema: Payment, id_column: id, properties: {payer: {entity: p}, amount: {column: sum}}}
"""
RECORDS = b"""queries:
- records: //all/p
  entities: {p: {schema: Person, key: id, properties: {name: {column: a.name}, notes: {columns: [../of, id], join: +}}}}
"""
XML = b'<r xmlns="urn:x"><all><of>x</of><p id="1"><a><name>A &amp; B</name><name>C</name></a></p><p id="2"/></all></r>'
JSON = b'{"all": {"of": "x", "p": [{"id": 1.5, "a": [{"name": ["A", null]}, {"name": true}]}, {"id": "2"}]}}'
LOOKUPS = b"""type.name:
  map: {Bo 2: Bob}
  options: [{regex: "^A", values: [a, b], weight: 2}, {contains: Lee, prop: notes, lowercase: true}]
"""
TOKENS = [
    b'"',
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b";",
    b":",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"null",
    b"[]",
    b"{}",
    b"1e999",
    b"*p",
    b"!!set ",
    b"- ",
    b"? ",
    b"%",
    b"\\ud800",
    b"[" * 3000,
    b"9" * 5000,
]


def workbook():
    book = openpyxl.Workbook()
    for row in TABLE.replace(b'"Ann; Lee"', b"Ann").decode().splitlines():
        book.active.append(row.split(";"))
    book.active.append(["Total", None, None, 2])
    book.active["D4"].number_format = '[>=10]0.0%;"x"00.0;?/?;@'
    book.save(out := io.BytesIO())
    return out.getvalue()


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 0, 1, 3, 12, 60])
        data[start:end] = rng.choice(
            [rng.choice(TOKENS), rng.choice(TOKENS), b"", rng.randbytes(1), data[rng.randrange(len(data) + 1) :][:20]]
        )
    return bytes(data)


def peak_megabytes():
    """Of this process alone. `getrusage` starts at the peak of the parent, which may have loaded models."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


def series(folder, rounds, seed):
    """Gives the inputs that ended in anything but a result or a `LakeError`."""
    rng, faults, table = random.Random(seed), [], folder / "table"
    pl.read_csv(CSV).write_parquet(parquet := io.BytesIO())
    statements = lines(*pl.read_csv(CSV).to_dicts()).encode()
    files = [
        lines(*ENTITIES).encode(),
        json.dumps(ENTITIES, indent=1).encode(),
        statements,
        CSV,
        gzip.compress(CSV),
        parquet.getvalue(),
    ]
    dataset = Lake(folder / "lake").dataset("test")

    def read(data):
        list(statement_files.read(io.BytesIO(data), "input"))
        if rng.random() < 0.05:
            table.write_bytes(data)
            dataset.import_files(table)

    def map_(mapping, content, lookups=LOOKUPS):
        table.write_bytes(content)
        lookups = Lookups(yaml_text.load(lookups, "config.yml", as_text=True))
        used = mapper.Mapper(language.parse(mapping, "mapping.yml", "test"), lookups)
        list(used.run(table, "table"))
        used.finish()

    def with_part(name, data):
        map_(MAPPING, zipped(parts | {name: data}))

    with zipfile.ZipFile(io.BytesIO(workbook())) as package:
        parts = {name: package.read(name) for name in package.namelist()}

    kinds = [*((read, data) for data in files), *[(lambda data: map_(data, TABLE), MAPPING)] * 3]
    kinds += [(lambda data: map_(MAPPING, data), data) for data in (TABLE, workbook(), zipped({"t.csv": TABLE}))]
    kinds += [(partial(with_part, name), parts[name]) for name in ("xl/styles.xml", "xl/worksheets/sheet1.xml")]
    kinds += [(lambda data: map_(MAPPING, TABLE, data), LOOKUPS)]
    for tree in (XML, JSON):
        kinds += [(partial(map_, RECORDS), tree), (partial(map_, content=tree), RECORDS)]
    for _ in range(rounds):
        use, data = rng.choice(kinds)
        data, began = mutated(rng, data), time.process_time()
        try:
            use(data)
        except LakeError:
            pass
        except BaseException as error:
            faults.append((repr(error)[:300], data[:1000]))
        if time.process_time() - began > SECONDS or peak_megabytes() > MEGABYTES:
            return [*faults, ("over the cap on time or memory", data[:1000])]
    publish(Lake(folder / "lake").dataset("test"))
    return faults


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (4 * MEGABYTES << 20,) * 2)
    with tempfile.TemporaryDirectory() as temporary:
        found = series(Path(temporary), int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1)
    print(*found, sep="\n")
    sys.exit(bool(found))
