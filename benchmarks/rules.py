"""What each rule for names adds to the F1 of the default models when it is the only one, on each labelled set."""

import os
from unittest.mock import patch

from benchmarks import analysis, labelled
from benchmarks.labelled import SETS, f1
from lakehouse_assets.sources.analyze import reader, rules
from lakehouse_assets.sources.analyze.recognizer import Recognizer

COLUMNS = ["Rule", *(each.title for each in SETS)]
HALF = int(os.environ.get("BENCH_HALF", "1"))


class Remembering(Recognizer):
    """So that a model reads each passage once, and not once for each rule."""

    def __init__(self, model):
        super().__init__(model)
        self.known = {}

    def spans(self, texts):
        self.known |= super().spans(set(texts) - self.known.keys())
        return self.known


def scores(samples, chosen):
    only = {name: [rule for rule in getattr(rules, name) if rule in chosen] for name in ("OF_SPANS", "OF_NAMES")}
    with patch.multiple(rules, **only):
        return [f1(analysis.analyzed(texts), right) for texts, right in samples]


def run():
    analysis.install_models()
    samples = [list(zip(*labelled.texts(each.file, loose=True, half=HALF), strict=True)) for each in SETS]
    every = [*rules.OF_SPANS, *rules.OF_NAMES]
    reader._loaded.cache_clear()
    with patch.object(reader, "Recognizer", Remembering):
        without = scores(samples, [])
        yield ["None: F1", *(f"{score:.1f}" for score in without)]
        for name, chosen in [*((f"`{rule.__name__}`", [rule]) for rule in every), ("All", every)]:
            gains = (round(score - base, 1) for score, base in zip(scores(samples, chosen), without, strict=True))
            yield [name, *(f"{gain:+.1f}" if gain else "0" for gain in gains)]
    reader._loaded.cache_clear()
