"""The analyzer: how well it finds names and languages, and how fast it is beside spaCy's full pipeline."""

import json
import os
import random
import re
import subprocess
import warnings
from collections import Counter
from functools import cache
from itertools import cycle, islice, product

from benchmarks import harness, labelled
from benchmarks.harness import Row
from benchmarks.labelled import KINDS, SETS, f1, key
from lakehouse_assets.sources.analyze import reader
from lakehouse_assets.sources.analyze.model_selection import ModelSelection
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.texts.language import Detector
from lakehouse_assets_tests.support import ROOT

LANGID = harness.SAMPLES / "text" / "langid"
WORDS = int(os.environ.get("BENCH_WORDS", "1000000"))
FULL_PIPELINE = """
import json, sys, spacy
pipeline = spacy.load(sys.argv[1])
for line in open(sys.argv[2]):
    pipeline(json.loads(line)["properties"]["bodyText"][0]).ents
"""


def model_path(name):
    if installed.find(name) is None:
        subprocess.run(["bash", ROOT / ".ci/models", name], check=True)
    return installed.find(name).path


@cache
def pipeline(name):
    import spacy

    with warnings.catch_warnings(action="ignore"):
        return spacy.load(model_path(name), exclude=["tagger", "morphologizer", "parser", "lemmatizer"])


def plain(name, texts):
    found = pipeline(name).pipe(texts, batch_size=16)
    return [{key(KINDS[span.label_], span.text) for span in doc.ents if span.label_ in KINDS} for doc in found]


def analyzed(texts, models=None):
    rows = reader.read(models or {}, texts, [None] * len(texts))
    return [{key(kind, name) for kind in set(KINDS.values()) for name in row[kind]} for row in rows]


def names():
    """On the halves that no rule was chosen on."""
    for (title, language, file), loose in product(SETS, (False, True)):
        texts, right = zip(*labelled.texts(file, loose=loose, half=1), strict=True)
        ours, own = f1(analyzed(texts), right), ModelSelection({}).model(language).card.name
        peers = {name: f1(plain(name, texts), right) for name in (installed.MULTILINGUAL, own)}
        against, lead = "; ".join(f"{name}: {score:.1f}" for name, score in peers.items()), ours - max(peers.values())
        work = f"F1, {title}, {'sentences' if loose else 'documents'}"
        yield Row(work, f"{ours:.1f}", against, f"{lead:+.1f}", "+1", lead >= 1)


def languages():
    detector, right, total = Detector(installed.find(installed.DETECTOR)), Counter(), Counter()
    for file in sorted(LANGID.glob("*.txt")):
        for line in file.read_text().strip().split("\n"):
            total[file.stem] += 1
            right[file.stem] += detector.detect(line) == file.stem
    worst = min(total, key=lambda code: right[code] / total[code])
    result = f"{right.total() / total.total():.1%}; lowest {worst}, {right[worst] / total[worst]:.1%}"
    yield Row(f"Language of {total.total():,} single sentences in {len(total)} languages", result)


def prose(path, words):
    """Documents of sample sentences in a random order. One recurs only after all others, as repeats are cheap."""
    texts = [text for *_, file in SETS[:2] for text, _ in labelled.texts(file)]
    pool = [part for text in texts for part in re.split(r"(?<=[.!?]) ", text)]
    pool += (LANGID / "en.txt").read_text().strip().split("\n")
    random.Random(harness.SEED).shuffle(pool)
    stream, written = cycle(pool), 0
    with path.open("w") as file:
        while written < words:
            text = f"{written}. " + " ".join(islice(stream, 31))
            entity = {"id": f"text-{written}", "schema": "PlainText", "properties": {"bodyText": [text]}}
            file.write(json.dumps(entity) + "\n")
            written += len(text.split())
    return written


def speed():
    """Ours is the whole `make`, with Dagster and the exports. The peer only reads the texts."""
    folder = harness.fresh("analysis")
    words = prose(folder / "texts.json", WORDS)
    variables = {"LAKEHOUSE_URI": folder / "lake", "TEXTS": folder / "texts.json"}
    harness.timed('lakehouse import texts "$TEXTS"', **variables)
    ours = harness.timed("lakehouse make texts", **variables)
    full = {"SCRIPT": FULL_PIPELINE, "MODEL": model_path("en_core_web_sm")}
    peer = harness.timed('python -c "$SCRIPT" "$MODEL" "$TEXTS"', **variables, **full)
    yield harness.versus(f"Analyse {words:,} words", ours, peer, "en_core_web_sm, a document at a time", 8)


def install_models():
    for name in (*installed.REQUIRED, *installed.BY_LANGUAGE.values()):
        model_path(name)


def run():
    install_models()
    yield from names()
    yield from languages()
    yield from speed()
