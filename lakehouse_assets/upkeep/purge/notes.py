"""The sources that a purge found. Once the names are erased nothing can be found by them, so a later one looks here."""

from collections.abc import Iterable, Sequence

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.upkeep.purge.terms import Terms

Noted = tuple[str, str]
"""The kind of a source, and its key."""


def _hashes(ids: Iterable[str], names: Iterable[str]) -> set[str]:
    return {*(fingerprint("id", id_) for id_ in ids), *(fingerprint("name", name.replace(" ", "")) for name in names)}


def sources(dataset: DatasetFolder, ids: Iterable[str], names: Iterable[str]) -> set[Noted]:
    """Those of every earlier purge that erased one of these ids, checksums or names."""
    wanted, notes = _hashes(ids, names), dataset.tags.get(layout.PURGED_SOURCES).values()
    return {(kind, key) for note in notes if wanted.intersection(note["keys"]) for kind, key in note["sources"]}


def add(dataset: DatasetFolder, terms: Terms, found: Sequence[Noted], *, are_erased: bool) -> None:
    # A blob is known by its content, should it be added again. Another file may take the name of an erased one.
    gone = {source for source in found if are_erased and source[0] == "file"}
    hashes, notes = (
        sorted(_hashes([*terms.ids, *terms.checksums], terms.names)),
        dataset.tags.get(layout.PURGED_SOURCES),
    )
    notes.setdefault(fingerprint(hashes), {"keys": hashes, "sources": []})["sources"] += found
    for note in notes.values():
        note["sources"] = sorted(set(map(tuple, note["sources"])) - gone)
    dataset.tags.set(layout.PURGED_SOURCES, {name: note for name, note in notes.items() if note["sources"]})
