"""The language of a text, by fastText."""

import re
from collections import defaultdict

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.sources.models.installed import Model

_SAMPLE, _SAMPLES = 1000, 8
_LEAST_LETTERS = 12
_LEAST_CONFIDENCE = 0.3
_NOISE = re.compile(r"(?<!\S)\S{0,64}(?:@|://)\S+|[\d\s_]{2,}|[^\S ]|[\d_]")
# Wikipedia's codes for varieties that followthemoney counts under one language.
_VARIETIES = {"arz": "ar", "wuu": "zh", "yue": "zh", "nn": "no", "als": "de", "sh": "hr", "azb": "az"}


class Detector:
    def __init__(self, model: Model) -> None:
        import fasttext

        try:
            self._model = fasttext.load_model(str(model.path))
        except ValueError:
            raise InvalidInput(
                f"{model.path} is not a fastText model: remove it and run `lakehouse models --install`."
            ) from None

    def guesses(self, text: str) -> list[tuple[str, float]]:
        """The likeliest of fastText's codes for a short text, each with its probability."""
        return self._guesses(_NOISE.sub(" ", text))

    def _guesses(self, sample: str) -> list[tuple[str, float]]:
        # The model takes capitals for a sign of certain languages.
        sample = sample.lower() if sum(map(str.isupper, sample)) * 3 > len(sample) else sample
        labels, shares = self._model.predict(sample.strip(), k=3)
        codes = (label.removeprefix("__label__") for label in labels)
        return [(_VARIETIES.get(code, code), share) for code, share in zip(codes, shares, strict=True)]

    def detect(self, text: str) -> str | None:
        """fastText's code, or None for too little to go by. Samples are spread, as a cover page may differ."""
        votes: defaultdict[str, float] = defaultdict(float)
        total = 0
        for start in range(0, len(text), max(_SAMPLE, len(text) // _SAMPLES)):
            sample = _NOISE.sub(" ", text[start : start + _SAMPLE])
            total += (letters := sum(map(str.isalpha, sample)))
            for code, share in self._guesses(sample):
                votes[code] += share * letters
        if total < (_LEAST_LETTERS if text.isascii() else _LEAST_LETTERS // 2) or not votes:
            return None
        code, weight = max(votes.items(), key=lambda vote: vote[1])
        return code if weight >= _LEAST_CONFIDENCE * total else None
