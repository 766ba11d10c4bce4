"""The names of the people and organisations that a dataset knows, and where they stand in a text."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from more_itertools import constrained_batches

from lakehouse_assets.entities.view import View
from lakehouse_assets.lake import names
from lakehouse_assets.sources.analyze import folding
from lakehouse_assets.statements import ontology
from lakehouse_assets.statements.links import Links

_NAMES = ["name", "alias", "previousName"]
_MOST_WORDS = 24
_SLICE = 1 << 20
_MIX = np.uint64(0x9E3779B97F4A7C15)
_APART = re.compile(r"[;:!?|\t@]|\n\s*\n")
_SENTENCE_END = re.compile(r"\w{4}\.\s|,")
_COLUMNS = {"key": pl.String, "name": pl.String, "entity_id": pl.String, "schema": pl.String, "holder": pl.String}


@dataclass(frozen=True)
class Occurrence:
    """A known name in a text."""

    key: str
    written: str
    is_person: bool
    is_evident: bool
    """False for a single word that may as well be an ordinary one."""
    entity_id: str | None
    """None if several entities have the name."""
    schema: str
    is_foreign: bool


def _held(view: View, is_foreign: bool) -> pl.DataFrame:
    snapshot = view.snapshot()
    where = pl.col("prop").is_in(_NAMES) & ontology.is_a("LegalEntity") & ~pl.col("external")
    # A mail's sender would compete with the listed person of that name.
    where &= pl.col("origin") != names.LINKS
    found = [
        rows.select(key=folding.key(pl.col("value")), name="value", entity_id="entity_id", schema="schema")
        .with_columns(pl.col("schema").cast(pl.String), holder=snapshot.links.canonical(rows["entity_id"]))
        .filter(pl.col("key").str.contains(r"\p{L}.*\p{L}"))
        for rows in snapshot.scan(["entity_id", "schema", "value"], where, without=names.ANALYZE)
    ]
    return pl.concat([pl.DataFrame(schema=_COLUMNS), *found]).with_columns(is_foreign=is_foreign)


class Known:
    def __init__(self, views: Sequence[View]) -> None:
        """The first view is the dataset itself, whose judgements join the entities of the others too."""
        rows = pl.concat(_held(view, number > 0) for number, view in enumerate(views))
        if len(views) > 1:
            rows = _joined(rows, views[0])
        rows = rows.sort("key", "is_foreign", "entity_id", "schema", "name")
        is_shared = (pl.col("holder") != pl.col("holder").first()).any().over(pl.col("key").set_sorted())
        is_person = (pl.col("schema") == "Person").any().over(pl.col("key").set_sorted())
        rows = rows.with_columns(entity_id=pl.when(~is_shared).then("entity_id"), is_person=is_person)
        self._table = rows.filter(pl.col("key").ne_missing(pl.col("key").shift())).drop("holder")

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha1()
        for rows in self._table.iter_slices(100_000):
            digest.update(rows.write_csv().encode())
        return digest.hexdigest()

    @cached_property
    def _beginnings(self) -> np.ndarray:
        """The sorted hashes of the first word of every name, of the first two, and so on."""
        words = self._table["key"].str.split(" ")
        lengths = words.list.len().to_numpy().astype(np.int64)
        hashes, starts = words.explode().hash().to_numpy(), lengths.cumsum() - lengths
        found, running = [], np.zeros(len(starts), np.uint64)
        for count in range(_MOST_WORDS):
            goes_on = lengths > count
            starts, lengths = starts[goes_on], lengths[goes_on]
            found.append(running := running[goes_on] * _MIX + hashes[starts + count])
        return np.sort(np.concatenate(found))

    def _candidates(self, words: pl.DataFrame) -> pl.DataFrame:
        """Each run of words with which a name begins, grown a word at a time and for all places at once."""
        hashes, texts = words["word"].hash().to_numpy(), words["number"].to_numpy()
        starts, running = np.arange(len(words)), np.zeros(len(words), np.uint64)
        found = []
        for count in range(_MOST_WORDS):
            ends = np.minimum(starts + count, len(words) - 1)
            running = running * _MIX + hashes[ends]
            places = np.minimum(np.searchsorted(self._beginnings, running), len(self._beginnings) - 1)
            fits = (self._beginnings[places] == running) & (texts[ends] == texts[starts]) & (ends == starts + count)
            starts, running = starts[fits], running[fits]
            parts = [pl.lit(words["word"].gather(starts + step)) for step in range(count + 1)]
            found.append(pl.select(start=starts, end=starts + count + 1, key=pl.concat_str(parts, separator=" ")))
            if not len(starts):
                break
        return pl.concat(found)

    def _search(self, slices: Sequence[tuple[int, str]], hits: list[list[Occurrence]]) -> None:
        pieces = pl.col("text").str.extract_all(f"(?:{folding.WORD}){folding.BETWEEN}")
        words = pl.DataFrame({"text": [text for _, text in slices]}).with_row_index("number")
        words = words.select("number", piece=pieces).explode("piece").drop_nulls()
        if words.is_empty():
            return
        distinct = words.select(pl.col("piece").unique()).with_columns(word=folding.key(pl.col("piece")))
        words = words.join(distinct, on="piece", maintain_order="left")
        runs = self._candidates(words)
        entries = self._table[self._table["key"].search_sorted(runs["key"]).clip(upper_bound=len(self._table) - 1)]
        runs = runs.hstack(entries.rename({"key": "nearest"})).filter(pl.col("key") == pl.col("nearest"))
        piece, numbers, covered = words["piece"].to_list(), words["number"].to_list(), 0
        for run in runs.sort("start", "end", descending=[False, True]).iter_rows(named=True):
            start, end = run["start"], run["end"]
            if end <= covered:
                continue
            before = piece[start - 1] if start and numbers[start - 1] == numbers[start] else "."
            if hit := _hit(run, before, "".join(piece[start:end])):
                hits[slices[numbers[start]][0]].append(hit)
                covered = end

    def find(self, texts: Sequence[str]) -> list[list[Occurrence]]:
        """For each text, every occurrence of a known name that is not part of a longer one."""
        hits: list[list[Occurrence]] = [[] for _ in texts]
        if len(self._table):
            slices = ((number, piece) for number, text in enumerate(texts) for piece in _slices(text))
            for batch in constrained_batches(slices, _SLICE, get_len=lambda item: len(item[1]), strict=False):
                self._search(batch, hits)
        return hits


def _slices(text: str) -> list[str]:
    """A long text in parts, cut at a paragraph or sentence end. Failing that they overlap by more than a name."""
    found, start = [], 0
    while len(text) - start > _SLICE:
        middle, limit = start + _SLICE // 2, start + _SLICE
        end = max(text.rfind(mark, middle, limit) for mark in ("\n\n", ";", "!", "?", "\t", "。"))
        overlap = 0 if end > 0 else _SLICE // 8
        end = end if end > 0 else _space_before(text, limit)
        found.append(text[start:end])
        start = _space_before(text, end - overlap) if overlap else end
    return [*found, text[start:]]


def _space_before(text: str, place: int) -> int:
    found = max(text.rfind(space, max(place - 100, 0), place) for space in " \n")
    return found if found > 0 else place


def _joined(rows: pl.DataFrame, own: View) -> pl.DataFrame:
    """One holder for ids that either dataset has merged."""
    merged = rows.filter(pl.col("entity_id") != pl.col("holder")).select(left="entity_id", right="holder")
    pairs = pl.concat([merged, own.snapshot().links.table.select(left="id", right="canonical_id")])
    return rows.with_columns(holder=Links.of_pairs(pairs).canonical(rows["entity_id"]))


def _hit(run: dict[str, Any], before: str, pieces: str) -> Occurrence | None:
    name, key = run["name"], run["key"]
    bare = re.sub(r"[^\w\u0300-\u036f\u0900-\u0dff]+$", "", pieces)
    closing = name[-1] if name[-1] in '.)"»”' and pieces[len(bare) :].startswith(name[-1]) else ""
    if _APART.search(bare) and not _APART.search(name):
        return None
    # "…thanked Nora. Ejemplo said…" and "Nora, Ejemplo" are two people.
    if run["is_person"] and _SENTENCE_END.search(bare) and not _SENTENCE_END.search(name):
        return None
    opens_sentence = re.search(r"[.!?\n]", before) is not None
    is_evident = " " in key or (len(key) > 3 and not bare.islower() and not opens_sentence)
    written = " ".join((bare + closing).split())
    return Occurrence(key, written, run["is_person"], is_evident, run["entity_id"], run["schema"], run["is_foreign"])
