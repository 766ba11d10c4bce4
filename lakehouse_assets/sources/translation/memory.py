"""The translation memory: each sentence is translated once, and texts are put together from it."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources import translation
from lakehouse_assets.sources.texts import catalogue
from lakehouse_assets.sources.texts.sentences import flowed, sentences
from lakehouse_assets.sources.texts.store import Store
from lakehouse_assets.sources.translation import languages
from lakehouse_assets.sources.translation.pairs import Pairs
from lakehouse_assets.statements.files import Files

STEP_SENTENCES = 256
"""What a killed run loses."""
PORTION_BYTES = 1 << 20
_KEY = ["sentence", "model"]
_PLACE: dict[str, Any] = {"text": pl.String, "file": pl.String, "row": pl.Int32, "prop": pl.String}
_CUT: dict[str, Any] = {"start": pl.Int64, "end": pl.Int64, "language": pl.String} | dict.fromkeys(_KEY, pl.String)
SENTENCE = _PLACE | _CUT
"""The columns that say where a sentence lies, without its words."""
# Addresses, codes and single letters.
_NO_WORD = re.compile(r"[!-~]{40,}|[!-~]*(?:@|://|www\.|\d)[!-~]*|\b[A-Za-z]\b")


def store(dataset: DatasetFolder) -> Store:
    """A sentence is kept for as long as the `text` that it was first met in."""
    listed = pl.Schema(dict.fromkeys(["text", *_KEY], pl.String))
    return Store(dataset, f"{layout.TRANSLATIONS}/sentences", _KEY, listed)


class Memory:
    """Its methods take rows of the catalogue, with their `languages`."""

    def __init__(self, dataset: DatasetFolder, files: Files, pairs: Pairs) -> None:
        self.store, self._files, self._pairs = store(dataset), files, pairs

    def _cut(self, text: str, found: Sequence[str]) -> Iterator[tuple[int, int, str, str, str]]:
        """The sentences that are to be translated. A model would only garble one without words."""
        for start, end in sentences(text, found[0]):
            if any(map(str.isalpha, _NO_WORD.sub("", sentence := flowed(text[start:end])))):
                language = languages.of_sentence(self._pairs.detector, sentence, found)
                if language not in self._pairs.kept and (pair := self._pairs.of(language)):
                    yield start, end, language, hashlib.sha1(sentence.encode()).hexdigest(), pair.identity

    def _sentences(self, texts: pl.DataFrame, content: Sequence[str]) -> pl.DataFrame:
        """A row for each, with the `number` of its text."""
        each = enumerate(zip(content, texts["languages"].to_list(), strict=True))
        rows = ((number, *cut) for number, (text, found) in each for cut in self._cut(text, found))
        cut = pl.DataFrame(rows, {"number": pl.UInt32, **_CUT}, orient="row")
        return cut.hstack(texts.select(*_PLACE)[cut["number"]])

    def lacking(self, texts: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, int]]:
        """The sentences without a translation, each once, in portions. With each comes the size of its texts."""
        known = self.store.index().select(_KEY)
        for portion in catalogue.portions(texts, PORTION_BYTES):
            cut = self._sentences(portion, catalogue.load(self._files, portion))
            cut = cut.unique(_KEY, keep="first", maintain_order=True)
            new = cut.join(known, on=_KEY, how="anti", maintain_order="left")
            known = pl.concat([known, new.select(_KEY)])
            yield new.select(*SENTENCE).sort("language", maintain_order=True), catalogue.size_of(portion)

    def learn(self, lacking: pl.DataFrame) -> Iterator[int]:
        """Translate and store these sentences. Gives their number after each step."""
        for (language, identity), own in lacking.partition_by("language", "model", as_dict=True).items():
            if not (pair := self._pairs.of(language)) or pair.identity != identity:
                raise NotFound(f"This machine lacks the {self._pairs.name(language)} that the others have: install it.")
            cuts = zip(catalogue.load(self._files, own), own["start"], own["end"], strict=True)
            own = own.with_columns(words=pl.Series([flowed(text[start:end]) for text, start, end in cuts]))
            # Sentences of one length fill a batch best.
            for step in own.sort(pl.col("words").str.len_bytes(), maintain_order=True).iter_slices(STEP_SENTENCES):
                done = translation.translator.of(pair.model).translate(step["words"].to_list(), pair.prefix)
                self.store.add(step.select("text", *_KEY, translation=pl.col("words").replace_strict(done)))
                yield len(step)

    def translated(self, texts: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, dict[int, str]]]:
        """Portions of texts whose sentences are all known, with their translations by row. Layout and numbers stay."""
        index = self.store.index().drop("text").unique(_KEY)
        for portion in catalogue.portions(texts, PORTION_BYTES):
            content, found = catalogue.load(self._files, portion), {}
            cut = self._sentences(portion, content).join(index, on=_KEY, how="left", maintain_order="left")
            if len(cut):
                cut = cut.join(self.store.fetch(cut, _KEY).drop("text"), on=_KEY, maintain_order="left")
            for (number,), own in cut.partition_by("number", as_dict=True).items():
                text, parts, done = content[number], list[str](), 0
                for start, end, translated in own.select("start", "end", "translation").iter_rows():
                    # Scripts without spaces have none between sentences either.
                    parts += [text[done:start] or " ", translated]
                    done = end
                found[number] = "".join([*parts, text[done:]]).strip()
            yield portion, found
