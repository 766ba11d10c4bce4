"""The language of a text, by fastText."""

import re
from collections import Counter

import fasttext

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.sources.analyze.models import Model

_SAMPLE, _SAMPLES = 1000, 8
_LEAST_LETTERS = 12
_LEAST_CONFIDENCE = 0.3
_NOISE = re.compile(r"\S{0,64}(?:@|://)\S+|[\d\s_]+")
# Wikipedia's codes for varieties that followthemoney counts under one language.
_VARIETIES = {"arz": "ar", "wuu": "zh", "yue": "zh", "nn": "no", "als": "de", "sh": "hr", "azb": "az"}


class Detector:
    def __init__(self, model: Model) -> None:
        try:
            self._model = fasttext.load_model(str(model.path))
        except ValueError:
            raise InvalidInput(
                f"{model.path} is not a fastText model: remove it and run `lakehouse models --install`."
            ) from None

    def detect(self, text: str) -> str | None:
        """fastText's code, or None for too little to go by. Samples are spread, as a cover page may differ."""
        votes: Counter[str] = Counter()
        total = 0
        for start in range(0, len(text), max(_SAMPLE, len(text) // _SAMPLES)):
            sample = _NOISE.sub(" ", text[start : start + _SAMPLE]).strip()
            # The model takes capitals for a sign of certain languages.
            sample = sample.lower() if sum(map(str.isupper, sample)) * 3 > len(sample) else sample
            letters = sum(map(str.isalpha, sample))
            total += letters
            for label, share in zip(*self._model.predict(sample, k=3), strict=True):
                code = label.removeprefix("__label__")
                votes[_VARIETIES.get(code, code)] += share * letters
        if total < (_LEAST_LETTERS if text.isascii() else _LEAST_LETTERS // 2) or not votes:
            return None
        code, weight = votes.most_common(1)[0]
        return code if weight >= _LEAST_CONFIDENCE * total else None
