"""Cutting a text into passages and giving each a vector. This is the costly step, and it knows nothing of the lake."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from lakehouse_assets.sources.models.encoder import Encoder, Matrix
from lakehouse_assets.sources.models.installed import Model
from lakehouse_assets.sources.texts.sentences import Stretch, fitted, flowed, sentences

PASSAGE_TOKENS = 40
"""Sentences are joined up to this. In a longer passage, one sentence would count for too little."""


class Embedder:
    def __init__(self, model: Model) -> None:
        self._card, self._encoder = model.card, Encoder(model.path)
        # Tokens may join or part a little where sentences meet.
        self._room = self._card.most_tokens - max(len(self._ids(text)) for text in self._card.prompts.values()) - 4

    def _ids(self, text: str) -> list[int]:
        return list(self._encoder.tokenizer.encode(text).ids)

    def _count(self, text: str) -> int:
        return len(self._encoder.tokenizer.encode(flowed(text), add_special_tokens=False))

    def passages(self, text: str) -> Iterator[Stretch]:
        """They cover the whole text, and none is longer than the model reads."""
        first = last = size = 0
        for sentence in sentences(text):
            for start, end in fitted(text, *sentence, lambda part: self._count(part) <= self._room):
                count = self._count(text[start:end])
                joined = size + count + self._count(text[last:start]) if last else count
                if last and joined <= min(PASSAGE_TOKENS, self._room):
                    last, size = end, joined
                    continue
                if last:
                    yield first, last
                first, last, size = start, end, count
        if last:
            yield first, last

    def vectors(self, texts: Sequence[str], kind: str = "passage") -> Matrix:
        """Of length one. `kind` is "passage" or "query"."""
        distinct = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        sequences = [self._ids(self._card.prompts[kind] + flowed(text)) for text in distinct]
        pooled = {
            number: states[0] if self._card.pooling == "cls" else getattr(states, self._card.pooling)(axis=0)
            for number, states in self._encoder.states(sequences)
        }
        found: Matrix = np.stack([pooled[distinct[text]] for text in texts])
        found /= np.linalg.norm(found, axis=1, keepdims=True)
        return found

    def query(self, text: str) -> Matrix:
        """One that is longer than the model reads counts with all of its passages."""
        is_short = self._count(text) <= self._room
        parts = [text] if is_short else [text[start:end] for start, end in self.passages(text)]
        vector: Matrix = self.vectors(parts, "query").mean(axis=0)
        vector /= np.linalg.norm(vector)
        return vector


@lru_cache(maxsize=1)
def of(model: Model) -> Embedder:
    return Embedder(model)
