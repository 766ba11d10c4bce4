"""Each feature through the command line, Python and Dagster, on a small and a large input."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass

from benchmarks import analysis, ingest
from benchmarks.core import MATERIALIZE
from benchmarks.harness import ROOT, TOOLS, Row, corpus, fresh, timed
from lakehouse_assets_tests.sources import migration
from lakehouse_assets_tests.support import EMBEDDER, TRANSLATOR

COLUMNS = ["Feature", "Command line", "Python", "Dagster"]
SIZES = [int(size) for size in os.environ.get("BENCH_SIZES", "500 300000").split()]
MAKE = "lakehouse make bench"
JOB = """dagster job execute -m lakehouse_assets.definitions --tags '{"dagster/partition": "bench"}' -j"""
VERIFY = """--config-json '{"resources": {"lake": {"config": {"verify": true}}}}'"""
OPEN = "from os import environ as e; from lakehouse_assets import Lake; d = Lake().dataset('bench')"
CONFIG = '"$LAKEHOUSE_URI/bench/config.yml"'
QUERY = "SELECT prop, count(*) FROM statements GROUP BY 1"


@dataclass
class Feature:
    name: str
    command: str
    python: str
    dagster: str = ""
    start: str = "built"
    """The lake that it starts from."""


def then_make(name, command, python, start="built"):
    """Dagster has no way in for input, so the command gives it, and Dagster builds."""
    return Feature(name, f"{command}; {MAKE}", f"{python}; d.make()", f"{command}; {MATERIALIZE}", start)


ADD_FEW = 'lakehouse import bench "$FEW"', "d.import_files(e['FEW'])"
ADD_SHORT = 'lakehouse import bench "$SHORT"', "d.import_files(e['SHORT'])"
FEATURES = [
    then_make(
        "Replace with 1% changed, and make",
        'lakehouse import bench "$CHANGED" --replace',
        "d.import_files(e['CHANGED'], replace=True)",
    ),
    then_make("Add 100 entities, and make", *ADD_FEW),
    then_make("The same with a search index", *ADD_FEW, "indexed"),
    then_make("The same with graph.cypher", *ADD_FEW, "graph"),
    then_make("Map, and make", 'lakehouse map bench "$TABLE" "$MAPPING"', "d.map(e['TABLE'], e['MAPPING'])", "empty"),
    then_make("Add files, and extract them", 'lakehouse add bench "$FILES"', "d.add(e['FILES'])", "unanalysed"),
    then_make(
        "Import texts, and analyse them", 'lakehouse import bench "$TEXTS"', "d.import_files(e['TEXTS'])", "empty"
    ),
    then_make("Import texts, and translate them", *ADD_SHORT, "translating"),
    then_make("Import texts, and give them vectors", *ADD_SHORT, "embedding"),
    then_make(
        "Merge two entities, and make",
        'lakehouse decide bench "$ONE" "$OTHER" positive',
        "d.decide(e['ONE'], e['OTHER'], 'positive')",
    ),
    then_make("Delete an entity, and make", 'lakehouse delete bench "$ONE"', "d.delete(e['ONE'])"),
    then_make(
        "Migrate a store, and make",
        'lakehouse migrate ftm-store "$STORE" bench',
        "d.migrate('ftm-store', e['STORE'])",
        "empty",
    ),
    Feature("`make` with nothing changed", MAKE, "d.make()", MATERIALIZE),
    Feature("`xref`", "lakehouse xref bench", "d.xref()", f"{JOB} xref"),
    Feature("`compact`", "lakehouse compact bench", "d.compact()", f"{JOB} compact_dataset"),
    Feature("`verify`", "lakehouse verify bench", "assert not d.verify()", f"{MATERIALIZE} {VERIFY}"),
    Feature("`get`", 'lakehouse get bench "$ONE"', "assert d.get(e['ONE'])"),
    Feature("`sql`, grouping all statements", f'lakehouse sql bench "{QUERY}"', f"d.sql('{QUERY}')"),
    Feature("`index`", "lakehouse index bench", "d.update_index()"),
    Feature("`search`", "lakehouse search bench Street", "assert d.search('Street')", start="indexed"),
    Feature(
        "`checkout`, and `commit`",
        'lakehouse checkout bench "$EDITED"; lakehouse commit "$EDITED"',
        "d.checkout(e['EDITED']); d.commit(e['EDITED'])",
    ),
    Feature("`gc`", "lakehouse gc bench", "d.gc()"),
    Feature("`purge`", 'lakehouse purge bench "$ONE" --yes', "d.purge(e['ONE'])"),
]
UNANALYSED = f'mkdir "$LAKEHOUSE_URI/bench"; echo "analyze: {{enabled: false}}" > {CONFIG}'
STARTS = {
    "empty": "true",
    "unanalysed": UNANALYSED,
    "translating": f'{UNANALYSED}; echo "translate: {{to: de, models: {{en: {TRANSLATOR}}}}}" >> {CONFIG}',
    "embedding": f'{UNANALYSED}; echo "embed: {{enabled: true}}" >> {CONFIG}',
    "built": f'lakehouse import bench "$FILE"; {MAKE}',
    "indexed": f'lakehouse import bench "$FILE"; {MAKE}; lakehouse index bench',
    "graph": f'lakehouse import bench "$FILE"; echo "publish: {{graph: true}}" > {CONFIG}; {MAKE}',
}


def inputs(size, folder):
    file, store = corpus("entities", size), f"sqlite:///{folder}/store"
    with file.open() as lines:
        one, other = sorted({item["id"] for item in map(json.loads, lines) if item["schema"] == "Person"})[:2]
    analysis.prose(folder / "texts.json", size)
    analysis.prose(folder / "short.json", size // 30)
    ftm = migration.TOOLS / "ftm-store/bin/ftm"
    timed('"$FTM" store write --db "$STORE" -d bench -o bulk -i "$FILE"', FTM=ftm, STORE=store, FILE=file)
    return {
        "FILE": file,
        "CHANGED": corpus("entities", size, 0.01),
        "FEW": corpus("entities", 100, seed=1),
        "TABLE": corpus("table", size // 3),
        "MAPPING": TOOLS / "register.mapping.yml",
        "FILES": ingest.folder_of(size // 100, 1000),
        "TEXTS": folder / "texts.json",
        "SHORT": folder / "short.json",
        "STORE": store,
        "ONE": one,
        "OTHER": other,
    }


def seconds(size):
    """For each feature, the time through each interface that it has."""
    folder = fresh("features")
    given = inputs(size, folder)
    for name, script in STARTS.items():
        timed(script, LAKEHOUSE_URI=fresh(f"features/{name}"), **given)

    def once(feature, script):
        lake = fresh("features/run") / "lake"
        # No file of a lake is changed in place, and a link keeps the stamps that say that it is whole.
        shutil.copytree(folder / feature.start, lake, copy_function=os.link)
        edited, program = lake.with_name("edit.duckdb"), f"{OPEN}; {feature.python}"
        return timed(script, LAKEHOUSE_URI=lake, EDITED=edited, PROGRAM=program, **given).seconds

    return [
        [once(feature, script) for script in (feature.command, 'python -c "$PROGRAM"', feature.dagster) if script]
        for feature in FEATURES
    ]


def run():
    subprocess.run(["bash", ROOT / ".ci/migration-sources"], check=True)
    analysis.install_models()
    timed(f"lakehouse models --install {TRANSLATOR} {EMBEDDER}", LAKEHOUSE_URI=fresh("features"))
    for feature, *by_size in zip(FEATURES, *map(seconds, SIZES), strict=True):
        yield Row(feature.name, *("; ".join(f"{time:.1f}" for time in times) for times in zip(*by_size, strict=True)))
