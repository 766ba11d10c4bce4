"""Running a translation model. This is the costly step, and it knows nothing of the lake."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import ctranslate2
import sentencepiece
from more_itertools import constrained_batches

from lakehouse_assets.parallel import cores, threaded
from lakehouse_assets.sources.models.encoder import loading, tokenizer_in
from lakehouse_assets.sources.models.installed import Model
from lakehouse_assets.sources.texts import sentences

_END, _UNKNOWN = "</s>", "<unk>"
_TWO = re.compile(r".{15}[.!?] .{15}")
_MOST_TOKENS = 80
"""Models read 512, but are trained on shorter sentences, and leave out parts of a long one."""
_LONGEST_WORD = 20
"""In tokens. More without a space is a sentence in a script that has none."""
_BATCH_TOKENS = 768
_GROWTH, _SLACK = 3, 10
"""A translation with more than so many times the tokens, and so many besides, has gone into a loop."""


def _tokenizer(path: Path) -> Callable[[str], list[str]]:
    if (file := path / "source.spm").is_file():
        return partial(sentencepiece.SentencePieceProcessor(str(file)).encode, out_type=str)
    tokenizer = tokenizer_in(path)
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False).tokens)


class Translator:
    def __init__(self, model: Model) -> None:
        self._card = model.card
        with loading(model.path):
            self._tokens = _tokenizer(model.path)
            self._known = set(json.loads((model.path / "shared_vocabulary.json").read_bytes()))
            self._model = ctranslate2.Translator(str(model.path), inter_threads=cores(), intra_threads=1)

    def _written(self, tokens: list[str], given: list[str]) -> str:
        """Letters that the model does not know, as in a foreign name, are put back. Empty if it has lost them."""
        unknown = [token for token in given if token not in self._known]
        if tokens.count(_UNKNOWN) != len(unknown):
            if any(map(str.isalpha, "".join(unknown))):
                return ""
            unknown = []
        own = iter(unknown)
        return "".join(next(own, "") if token == _UNKNOWN else token for token in tokens).replace("▁", " ").strip()

    def _batch(self, prefix: list[str], batch: Sequence[tuple[str, list[str]]]) -> dict[str, str]:
        """Only the translations that seem whole."""
        limits = [min(_GROWTH * len(tokens) + _SLACK, self._card.most_tokens) for _, tokens in batch]
        results = self._model.translate_batch(
            [[*prefix, *tokens, _END] for _, tokens in batch],
            beam_size=self._card.beams,
            max_input_length=0,
            max_decoding_length=max(limits),
            return_end_token=True,
        )
        found = {}
        for (text, given), limit, result in zip(batch, limits, results, strict=True):
            *tokens, end = result.hypotheses[0] or [""]
            translation = self._written(tokens, given)
            # A model that is given two sentences tends to leave one out.
            is_short = len(tokens) * _GROWTH < len(given) or (_TWO.search(text) and len(translation) < len(text) * 0.8)
            if end == _END and len(tokens) < limit and translation and not is_short:
                found[text] = translation
        return found

    def translate(self, texts: Sequence[str], prefix: list[str]) -> dict[str, str]:
        """What is too long for the model, or gets no whole translation, is translated in halves."""
        room = min(_MOST_TOKENS, self._card.most_tokens // 2 - len(prefix))
        tokenized = sorted(((text, self._tokens(text)) for text in sorted(set(texts))), key=lambda it: -len(it[1]))
        fitting = [item for item in tokenized if len(item[1]) <= room]
        # A few long sentences must still fill all cores.
        size = min(_BATCH_TOKENS, sum(len(tokens) + 1 for _, tokens in fitting) // cores() + 1)
        batches = constrained_batches(fitting, size, get_len=lambda item: len(item[1]) + 1, strict=False)
        done = threaded(partial(self._batch, prefix), batches, cores())
        found = {text: translation for batch in done for text, translation in batch.items()}
        halves = {}
        for text, tokens in tokenized:
            if text not in found and (" " in text or len(tokens) > min(room, _LONGEST_WORD)) and len(text) > 1:
                cut = sentences.middle(text)
                halves[text] = [text[:cut].strip(), text[cut:].strip()]
        parts = self.translate([half for own in halves.values() for half in own], prefix) if halves else {}
        found |= {text: " ".join(parts[half] for half in own) for text, own in halves.items()}
        # A word that the model can make nothing of stays as it is.
        return {text: found.get(text, text) for text, _ in tokenized}


@lru_cache(maxsize=3)
def of(model: Model) -> Translator:
    return Translator(model)
