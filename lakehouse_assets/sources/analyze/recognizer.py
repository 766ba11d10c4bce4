"""spaCy's named-entity recogniser, and nothing else of a pipeline."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.sources.analyze.lean_spacy import spacy
from lakehouse_assets.sources.analyze.spans import Span, kind_of
from lakehouse_assets.sources.models.installed import Model, install_command

if TYPE_CHECKING:
    from spacy.language import Language

_UNUSED = ["tagger", "morphologizer", "parser", "senter", "attribute_ruler", "lemmatizer", "trainable_lemmatizer"]
_VOCABULARY = 100_000
_BATCH = 256


class Recognizer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._pipeline = self._load()

    def _load(self) -> "Language":
        try:
            with warnings.catch_warnings():
                # That a pipeline was made for an earlier spaCy: it loads or fails all the same.
                warnings.filterwarnings("ignore", r"\[W095\]")
                # The strings seen in training are most of the loading time, and the model reads only their hashes.
                pipeline = spacy.load(self.model.path, exclude=[*_UNUSED, "strings", "vectors"])
            if (file := self.model.path / "vocab" / "vectors").is_file():
                # Mapped, so that all workers share the 600 MB of a large model.
                vectors: Any = pipeline.vocab.vectors
                vectors.data = np.asarray(np.load(file, mmap_mode="c"))
                vectors.from_disk(file.parent, exclude=["strings", "vectors"])
        except (OSError, ValueError, ImportError) as error:
            raise InvalidInput(
                f"{self.model.path} can't be loaded ({' '.join(str(error).split())[:200]}): "
                f"mend that, or remove it and run {install_command([self.model.card.name])}."
            ) from None
        if pipeline.has_pipe("tok2vec") and not getattr(pipeline.get_pipe("tok2vec"), "listening_components", None):
            pipeline.remove_pipe("tok2vec")
        return pipeline

    def spans(self, texts: Iterable[str]) -> dict[str, list[Span]]:
        # spaCy keeps every word that it has met.
        if len(self._pipeline.vocab) > _VOCABULARY:
            self._pipeline = self._load()
        distinct = sorted(set(texts), key=lambda text: (len(text), text))
        return {
            text: [Span(found.start_char, found.end_char, kind_of(found.label_)) for found in document.ents]
            for text, document in zip(distinct, self._pipeline.pipe(distinct, batch_size=_BATCH), strict=True)
        }
