"""The transformer models beside the libraries that they were published for. Ours is always the whole `make`."""

import gettext
import json
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from sacrebleu import corpus_chrf

from benchmarks import analysis, harness, labelled
from benchmarks.harness import Row
from benchmarks.labelled import KINDS, SETS, f1, key
from lakehouse_assets import Lake
from lakehouse_assets.parallel import batched
from lakehouse_assets_tests.support import EMBEDDER, TAGGER, TRANSLATOR, configure, entity

LOCALES = Path(os.environ.get("BENCH_LOCALES", "/usr/share/locale"))
# Each reads a list of texts from one file, and writes what it makes of them to another.
PEER = """
import json, sys
name, texts = sys.argv[1], json.load(open(sys.argv[2]))
{}
json.dump(result, open(sys.argv[3], "w"))
"""
PIPELINE = """
from transformers import pipeline
found = pipeline("ner", name, aggregation_strategy="first", stride=32)(texts)
result = [[(it["entity_group"], text[it["start"] : it["end"]]) for it in own] for text, own in zip(texts, found)]
"""
GENERATE = """
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
model, tokenizer, result = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name), []
for start in range(0, len(texts), 16):
    batch = ["translate English to German: " + text for text in texts[start : start + 16]]
    output = model.generate(**tokenizer(batch, return_tensors="pt", padding=True), max_new_tokens=256)
    result += tokenizer.batch_decode(output, skip_special_tokens=True)
"""
ENCODE = """
from sentence_transformers import SentenceTransformer
result = SentenceTransformer(name).encode(texts, normalize_embeddings=True).round(5).tolist()
"""


def peer(code, name, texts):
    folder = harness.fresh("neural-peer")
    (folder / "in.json").write_text(json.dumps(list(texts)))
    script = 'python -c "$CODE" "$NAME" "$FOLDER/in.json" "$FOLDER/out.json"'
    timing = harness.timed(script, CODE=PEER.format(code), NAME=name, FOLDER=folder, HF_HUB_OFFLINE=1)
    return timing, json.loads((folder / "out.json").read_text())


def made(texts, settings, **properties):
    dataset = Lake(harness.fresh("neural") / "lake").dataset("texts")
    dataset.import_entities(entity(f"{n}", "PlainText", bodyText=text, **properties) for n, text in enumerate(texts))
    configure(dataset, json.dumps({"analyze": {"enabled": False}} | settings))
    return harness.timed("lakehouse make texts", LAKEHOUSE_URI=dataset.folder.lake.storage.uri), dataset


def words(texts):
    return sum(len(text.split()) for text in texts)


def parallel(language):
    """The whole sentences among the messages of the system's programs, in English and in this language."""
    found = {}
    for file in sorted((LOCALES / language / "LC_MESSAGES").glob("*.mo")):
        messages = {}
        with file.open("rb") as stream, suppress(UnicodeError):
            messages = gettext.GNUTranslations(stream)._catalog
        for english, own in messages.items():
            if isinstance(english, str) and re.fullmatch(r"[A-Z][\w,'-]*(?:\s[\w,'-]+){7,}\.", english.strip()):
                found[" ".join(english.split())] = " ".join(own.split())
    pairs = [pair for pair in sorted(found.items()) if pair[0] != pair[1]]
    random.Random(harness.SEED).shuffle(pairs)
    return pairs


def names():
    for title, _, file in SETS[:2]:
        texts, right = zip(*labelled.texts(file, half=1), strict=True)
        ours, dataset = made(texts, {"analyze": {"models": {"default": TAGGER}}})
        theirs, marked = peer(PIPELINE, TAGGER, texts)
        yield harness.versus(f"Names in {words(texts):,} words, {title}", ours, theirs, "the pipeline", 2)
        properties = {it.id: it.properties for it in dataset.entities("PlainText")}
        kinds = {"people": "peopleMentioned", "organizations": "companiesMentioned"}
        found = [
            {key(kind, name) for kind, prop in kinds.items() for name in properties[f"{number}"].get(prop, [])}
            for number in range(len(texts))
        ]
        plain = f1([{key(KINDS[label], name) for label, name in own if label in KINDS} for own in marked], right)
        lead = f1(found, right) - plain
        yield Row(
            "F1 of those", f"{plain + lead:.1f}", f"the pipeline: {plain:.1f}", f"{lead:+.1f}", "above 0", lead > 0
        )


def translation():
    english, german = zip(*parallel("de")[:1000], strict=True)
    # A paragraph each, so that the translations can be told apart again.
    texts = ["\n\n".join(own) for own in batched(english, 20)]
    ours, dataset = made(texts, {"translate": {"to": "de", "models": {"en": TRANSLATOR}}})
    theirs, translated = peer(GENERATE, TRANSLATOR, english)
    yield harness.versus(f"Translate {words(english):,} words", ours, theirs, "`generate`, 16 sentences at a time", 2.5)
    bodies = (dataset.get(f"{number}").first("translatedText") for number in range(len(texts)))
    found = [sentence for body in bodies for sentence in body.split("\n\n")]
    own, plain = (corpus_chrf(each, [list(german)]).score for each in (found, translated))
    yield Row("chrF of those", f"{own:.1f}", f"`generate`: {plain:.1f}", f"{own - plain:+.1f}", "-1", own >= plain - 1)


def vectors():
    """An English sentence looks for the German or Russian document that has it among its ten."""
    groups = [group for language in ("de", "ru") for group in batched(parallel(language), 10)]
    texts = [" ".join(own for _, own in group) for group in groups]
    texts += [text for *_, file in SETS[4:] for text, _ in labelled.texts(file)]
    ours, dataset = made(texts, {"embed": {"enabled": True}})
    stored = pl.read_parquet(dataset.folder.storage.locate("vectors") + "/*.parquet")
    places = stored.select("document", "start", "end").rows()
    passages = [texts[int(document)][start:end] for document, start, end in places]
    theirs, plain = peer(ENCODE, EMBEDDER, passages)
    yield harness.versus(f"Vectors of {words(texts):,} words", ours, theirs, "sentence-transformers", 2)
    queries = random.Random(harness.SEED).sample([english for group in groups for english, _ in group], 300)
    scores = np.array(peer(ENCODE, EMBEDDER, queries)[1]) @ np.array(plain).T
    expected = [[places[number] for number in np.argsort(-row)[:5]] for row in scores]
    found = [[(hit.document, hit.start, hit.end) for hit in dataset.nearest(query, 5)] for query in queries]

    def recall(answers):
        holders = ({f"{n}" for n, group in enumerate(groups) if query in dict(group)} for query in queries)
        return np.mean([any(hit[0] in own for hit in hits) for own, hits in zip(holders, answers, strict=True)])

    work = f"An English sentence finds its document among {len(texts):,}, in the best five passages"
    yield Row(
        work, f"{recall(found):.1%}", f"sentence-transformers: {recall(expected):.1%}", "", "85%", recall(found) >= 0.85
    )
    shared = np.mean([len({*own} & {*other}) / 5 for own, other in zip(found, expected, strict=True)])
    first = np.mean([own[0] == other[0] for own, other in zip(found, expected, strict=True)])
    yield Row("The same neighbours as sentence-transformers", f"{first:.1%} of the best, {shared:.1%} of the best five")


def run():
    analysis.install_models()
    Lake(harness.fresh("neural") / "lake").models(TAGGER, TRANSLATOR, EMBEDDER, install=True)
    yield from names()
    yield from translation()
    yield from vectors()
