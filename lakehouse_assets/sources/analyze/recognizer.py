"""spaCy's named-entity recogniser, and nothing else of a pipeline."""

from collections.abc import Iterable
from typing import NamedTuple

import spacy
from spacy.language import Language

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.sources.analyze.models import Model

PERSON, ORGANIZATION, PLACE, OTHER = "Person", "Organization", "Place", "Other"
# Each language's corpus has its own labels.
_KINDS = {
    **dict.fromkeys(["PER", "PERSON", "persName", "PRS", "PS"], PERSON),
    **dict.fromkeys(["ORG", "ORGANIZATION", "orgName", "OG", "GPE_ORG"], ORGANIZATION),
    **dict.fromkeys(["LOC", "GPE", "GPE_LOC", "placeName", "geogName", "LC"], PLACE),
}
_UNUSED = ["tagger", "morphologizer", "parser", "senter", "attribute_ruler", "lemmatizer", "trainable_lemmatizer"]
_VOCABULARY = 100_000
_BATCH = 64


class Span(NamedTuple):
    start: int
    end: int
    kind: str


class Recognizer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._pipeline = self._load()

    def _load(self) -> Language:
        try:
            # The strings seen in training are most of the loading time, and the model reads only their hashes.
            pipeline = spacy.load(self.model.path, exclude=[*_UNUSED, "strings"])
        except (OSError, ValueError, ImportError) as error:
            raise InvalidInput(
                f"{self.model.path} can't be loaded ({' '.join(str(error).split())[:200]}): "
                f"mend that, or remove it and run `lakehouse models --install {self.model.name}`."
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
            text: [Span(found.start_char, found.end_char, _KINDS.get(found.label_, OTHER)) for found in document.ents]
            for text, document in zip(distinct, self._pipeline.pipe(distinct, batch_size=_BATCH), strict=True)
        }
