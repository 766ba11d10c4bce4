"""The statements that follow from a document's findings and the known names in its text."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import polars as pl
from followthemoney import model, registry

from lakehouse_assets.sources.analyze import folding
from lakehouse_assets.sources.analyze.known import Occurrence
from lakehouse_assets.sources.texts import commits
from lakehouse_assets.sources.texts.codes import language_code
from lakehouse_assets.statements import ontology

Row = tuple[str, str, str, str]
_LISTED = {
    "countries": "detectedCountry",
    "ibans": "ibanMentioned",
    "emails": "emailMentioned",
    "phones": "phoneMentioned",
}
_MENTIONED = {True: "peopleMentioned", False: "companiesMentioned"}


@dataclass
class _Name:
    written: str
    is_person: bool
    hit: Occurrence | None = None


def _entity(id_: str, schema_name: str, **properties: str | None) -> Iterator[Row]:
    yield id_, schema_name, ontology.ID, id_
    yield from ((id_, schema_name, prop, value) for prop, value in properties.items() if value)


def _id(*parts: str) -> str:
    return hashlib.sha1("\0".join(parts).encode()).hexdigest()


def _shorter(key: str) -> Iterator[str]:
    """Every run of words in a name, but for the whole."""
    words = key.split(" ")
    runs = (" ".join(words[start:end]) for start in range(len(words)) for end in range(start + 1, len(words) + 1))
    return (run for run in runs if run != key)


def _names(row: dict[str, Any], text: str, hits: Sequence[Occurrence], keys: dict[str, str]) -> dict[str, _Name]:
    """The names in one text, by key: the known ones, and what else the model found."""
    marked = {keys[name]: _Name(name, kind == "people") for kind in ("organizations", "people") for name in row[kind]}
    if not hits:
        return marked
    within_marked = {part for key in marked for part in _shorter(key)}
    lower: set[str] | None = None
    found: dict[str, _Name] = {}
    for hit in hits:
        if " " not in hit.key and hit.key not in marked:
            # "Total" in an invoice is no company, and the Siemens of "Werner Siemens" neither.
            lower = set(re.findall(r"(?<![\w@./])\w+(?![\w@]|\.\w)", text)) if lower is None else lower
            is_word = hit.written != hit.written.lower() and hit.written.lower() in lower
            if not hit.is_evident or is_word or hit.key in within_marked:
                continue
        if hit.key not in found or found[hit.key].written.islower():
            is_person = marked[hit.key].is_person if hit.schema == "LegalEntity" and hit.key in marked else False
            found[hit.key] = _Name(hit.written, hit.is_person or is_person, hit)
    fragments = {part for key in found for part in _shorter(key)}
    return {key: name for key, name in marked.items() if key not in fragments} | found


def _rows(texts: Sequence[dict[str, Any]], names: dict[str, _Name]) -> Iterator[Row]:
    longest = texts[-1]
    own = longest["entity_id"], longest["schema"]
    # followthemoney lets a Mention or a `proof` point at a Document only, and an Event or a Note is none.
    proof = longest["entity_id"] if model[longest["schema"]].is_a("Document") else None
    language = longest["language"] and language_code(longest["language"])
    if not longest["has_language"] and language in registry.language.codes:
        yield *own, "detectedLanguage", language
    for column, prop in _LISTED.items():
        yield from ((*own, prop, value) for value in {value for row in texts for value in row[column]})
    for iban in {iban for row in texts for iban in row["ibans"]}:
        country = registry.country.clean(iban[:2])
        yield from _entity(_id("iban", iban), "BankAccount", iban=iban, country=country, proof=proof)
    for key, name in names.items():
        yield *own, _MENTIONED[name.is_person], name.written
        yield *own, "namesMentioned", name.written
        if proof and name.hit and name.hit.entity_id:
            yield name.hit.entity_id, name.hit.schema, "proof", proof
            if name.hit.is_foreign:
                # Enough to be shown here, and no more than the document itself says.
                yield from _entity(name.hit.entity_id, name.hit.schema, name=name.written)
        elif proof:
            kind = "Person" if name.is_person else "Organization"
            described = {"name": name.written, "document": proof, "resolved": _id("name", key), "detectedSchema": kind}
            yield from _entity(_id("mention", proof, key), "Mention", **described)


def statements(found: pl.DataFrame, texts: Sequence[str], hits: Sequence[Sequence[Occurrence]]) -> pl.DataFrame:
    """`found` has a row for each text. Those of a document come together, the longest last."""
    written = pl.concat([found["people"].explode(), found["organizations"].explode()]).drop_nulls().unique()
    keys = dict(zip(written, pl.select(folding.key(pl.lit(written))).to_series(), strict=True))
    rows: list[tuple[str, ...]] = []
    each_text = zip(found.iter_rows(named=True), texts, hits, strict=True)
    for id_, group in groupby(each_text, lambda item: item[0]["entity_id"]):
        own = list(group)
        names = {key: name for each in own for key, name in _names(*each, keys).items()}
        rows += ((*statement, id_) for statement in _rows([row for row, _, _ in own], names))
    return commits.statements(rows)
