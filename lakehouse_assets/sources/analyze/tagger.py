"""A token classifier of the transformers library as a recogniser of names."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from more_itertools import chunked

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.sources.analyze.spans import OTHER, Span, kind_of
from lakehouse_assets.sources.models.encoder import HEAD, Encoder, loading
from lakehouse_assets.sources.models.installed import Model

_WINDOW = 192
"""In tokens. These models are trained on sentences, and attention costs more in a longer window."""
_TEXTS_AT_ONCE = 500
_LABEL = re.compile(r"(?:([BIESLU])[-_])?(.*)")
# Two letters or digits in a row, but for the scripts that have no spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
_IN_WORD = re.compile(r"(?:[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]|[\u0300-\u036f\u0900-\u0dff]){2}")


class Tagger:
    def __init__(self, model: Model) -> None:
        self._encoder = Encoder(model.path)
        with loading(model.path), np.load(model.path / HEAD) as head:
            self._weight, self._bias = head["weight"].T, head["bias"]
        self._labels = [match.groups() for match in map(_LABEL.match, model.card.labels) if match]
        if all(kind_of(label) == OTHER for _, label in self._labels):
            raise InvalidInput(f"{model.card.name} has no label such as PER or ORG: name a model that finds names.")
        marked = self._encoder.tokenizer.encode("a")
        self._opening, self._closing = marked.ids[:1], marked.ids[-1:]
        self._size = min(_WINDOW, model.card.most_tokens - 2)

    def _windows(self, count: int) -> Iterator[tuple[int, int, int]]:
        """Where each starts, and the tokens that it labels: those that have more context in no other."""
        margin, start, done = self._size // 12, 0, 0
        while done < count:
            end = count if start + self._size >= count else start + self._size - margin
            yield start, done, end
            start, done = end - margin, end

    def _named(self, text: str, offsets: list[tuple[int, int]], labels: list[int]) -> list[Span]:
        """A word has the label of its first token, which is the one that was trained."""
        spans: list[Span] = []
        current, is_open = "O", False
        for (start, end), number in zip(offsets, labels, strict=True):
            start = end - len(text[start:end].lstrip())
            if start == end:
                continue
            prefix, label = self._labels[number]
            if not (start and _IN_WORD.match(text, start - 1)):
                if label != "O" and not (is_open and label == current and prefix not in ("B", "S", "U")):
                    # The parts of "Jean-Luc" were one word in training, and so each gets the label of a beginning.
                    is_joined = spans and (spans[-1].kind, text[spans[-1].end : start]) == (kind_of(label), "-")
                    spans += [] if is_joined else [Span(start, end, kind_of(label))]
                current, is_open = label, prefix not in ("E", "L", "S", "U")
            if current != "O":
                spans[-1] = spans[-1]._replace(end=end)
        return spans

    def spans(self, texts: Iterable[str]) -> dict[str, list[Span]]:
        found: dict[str, list[Span]] = {}
        for group in chunked(sorted(set(texts), key=len), _TEXTS_AT_ONCE):
            encoded = [self._encoder.tokenizer.encode(text, add_special_tokens=False) for text in group]
            ids = [each.ids for each in encoded]
            windows = [(number, *window) for number, own in enumerate(ids) for window in self._windows(len(own))]
            inputs = [self._opening + ids[number][at : at + self._size] + self._closing for number, at, _, _ in windows]
            labels = [[0] * len(own) for own in ids]
            for place, states in self._encoder.states(inputs):
                number, at, first, end = windows[place]
                scores = np.einsum("ij,jk->ik", states[1 + first - at : 1 + end - at], self._weight) + self._bias
                labels[number][first:end] = scores.argmax(axis=1).tolist()
            found |= {
                text: self._named(text, each.offsets, own)
                for text, each, own in zip(group, encoded, labels, strict=True)
            }
        return found
