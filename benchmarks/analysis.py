"""The analyzer: how well it finds names and languages, and how fast it is beside spaCy's full pipeline."""

import json
import os
import random
import re
import subprocess
from collections import Counter
from itertools import cycle, islice

from benchmarks import harness
from benchmarks.harness import Row
from lakehouse_assets.parallel import batched
from lakehouse_assets.sources.analyze import models, reader
from lakehouse_assets.sources.analyze.language import Detector
from lakehouse_assets_tests.support import ROOT

NER, LANGID = harness.SAMPLES / "text" / "ner", harness.SAMPLES / "text" / "langid"
SETS = [
    ("English web text", "en_ewt-ud-dev.iob2", "en_core_web_sm"),
    ("English Wikipedia", "en_wikigold.conll", "en_core_web_sm"),
    ("German Wikipedia, silver labels", "de_wikineural_val_1500.conllu", "de_core_news_sm"),
]
KINDS = {"PER": "people", "PERSON": "people", "ORG": "organizations"}
WORDS = int(os.environ.get("BENCH_WORDS", "1000000"))
FULL_PIPELINE = """
import json, sys, spacy
pipeline = spacy.load(sys.argv[1])
for line in open(sys.argv[2]):
    pipeline(json.loads(line)["properties"]["bodyText"][0]).ents
"""


def model_path(name):
    if models.find(name) is None:
        subprocess.run(["bash", ROOT / ".ci/models", name], check=True)
    return models.find(name).path


def key(kind, name):
    """Labels are on tokens and findings on text, so spaces don't count, nor a full stop at the end."""
    return kind, "".join(name.split()).rstrip(".").casefold()


def sentence(block):
    """The text and the labelled names of a sentence in any of the three column formats."""
    text, tokens, spans, previous = None, [], [], "O"
    for line in block.splitlines():
        if line.startswith("# "):
            text = line.removeprefix("# text = ") if line.startswith("# text = ") else text
            continue
        token, tag = line.split("\t")[1:3] if "\t" in line else line.split(" ")
        tokens.append(token)
        if tag != "O":
            if tag[0] == "B" or tag[2:] != previous[2:]:
                spans.append((tag[2:], []))
            spans[-1][1].append(token)
        previous = tag
    text = text or re.sub(r" (?=[.,;:!?)]|'s\b|n't\b)|(?<=\() ", "", " ".join(tokens))
    return text, {key(KINDS[label], " ".join(words)) for label, words in spans if label in KINDS}


def documents(file):
    """A file that marks no documents is cut into ones of ten sentences."""
    content = (NER / file).read_text()
    parts = re.split(r"^(?:# newdoc .*|-DOCSTART- .*)\n", content, flags=re.MULTILINE)
    groups = [[block.strip("\n") for block in part.split("\n\n") if block.strip()] for part in parts]
    for blocks in filter(None, groups if len(groups) > 1 else batched(groups[0], 10)):
        texts, labels = zip(*map(sentence, blocks), strict=True)
        yield " ".join(texts), set().union(*labels)


def f1(found, labelled):
    """Over the distinct names of each document, with their kinds."""
    right = sum(len(ours & theirs) for ours, theirs in zip(found, labelled, strict=True))
    return 200 * right / (sum(map(len, found)) + sum(map(len, labelled)))


def plain(name, texts):
    import spacy

    found = spacy.load(model_path(name)).pipe(texts)
    return [{key(KINDS[span.label_], span.text) for span in doc.ents if span.label_ in KINDS} for doc in found]


def analyzed(texts):
    rows = reader.read({}, texts, [None] * len(texts))
    return [{key(kind, name) for kind in set(KINDS.values()) for name in row[kind]} for row in rows]


def names():
    for title, file, own_model in SETS:
        texts, labelled = zip(*documents(file), strict=True)
        ours = f1(analyzed(texts), labelled)
        best, name = max((f1(plain(name, texts), labelled), name) for name in (models.MULTILINGUAL, own_model))
        lead = ours - best
        work = f"F1 of people and organisations, {title}"
        yield Row(work, f"{ours:.1f}", f"{name}: {best:.1f}", f"{lead:+.1f}", "+3", lead >= 3)


def languages():
    detector, right, total = Detector(models.find(models.LANGUAGE)), Counter(), Counter()
    for file in sorted(LANGID.glob("*.txt")):
        for line in file.read_text().strip().split("\n"):
            total[file.stem] += 1
            right[file.stem] += detector.detect(line) == file.stem
    worst = min(total, key=lambda code: right[code] / total[code])
    result = f"{right.total() / total.total():.1%}; lowest {worst}, {right[worst] / total[worst]:.1%}"
    yield Row(f"Language of {total.total():,} single sentences in {len(total)} languages", result)


def prose(path, words):
    """Documents of sample sentences in a random order. One recurs only after all others, as repeats are cheap."""
    texts = [text for _, file, _ in SETS[:2] for text, _ in documents(file)]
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
    yield harness.versus(f"Analyse {words:,} words", ours, peer, "en_core_web_sm, a document at a time", 6)


def install_models():
    for name in models.DEFAULTS:
        model_path(name)


def run():
    install_models()
    yield from names()
    yield from languages()
    yield from speed()
