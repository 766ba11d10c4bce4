"""Working out all that a purge erases, and what it leaves, before anything is touched."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import polars as pl

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import drops, layout, members, names
from lakehouse_assets.lake.archive import Archive, is_checksum
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver import view
from lakehouse_assets.statements import erased, ontology, schema
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets.upkeep.purge import judged, scan, terms
from lakehouse_assets.upkeep.purge.terms import Terms

HOLDERS_TAG = "purge/holders"
"""Once the names are erased nothing can be found by them, so their holders are noted for a later purge."""
KINDS = ("document", "table", "file", "container")
_FULL_NAMES = ["name", "alias", "previousName"]
_EVER = datetime.min
# These are the lake's own words, and a person called Success is in none of them.
_is_free_text = ~ontology.prop_type("schema").is_in(
    [ontology.ID, "entity", "checksum", "mimetype", "country", "language", "topic", "gender", "date", "number"]
) & ~pl.col("prop").is_in(["processingStatus", "processingError", "detectedSchema"])


class Source(NamedTuple):
    """Something that holds the erased, and goes only with `with_sources`."""

    kind: Literal["document", "table", "file", "container"]
    key: str
    """A document's id, a dropped file's place, or else a checksum."""
    path: str

    def __str__(self) -> str:
        return f"{self.kind} {self.path}" + ("" if self.key == self.path else f" ({self.key})")


@dataclass
class Plan:
    asked: list[str]
    """The ids that were given, and the text."""
    with_sources: bool
    terms: Terms
    ids: list[str]
    """Of every entity that goes, with its pages and the labels of its merges."""
    count: int
    subjects: list[str]
    """What goes in any case, as people know it: each entity by its name, each document by its path."""
    copies: list[str]
    """The names and addresses that the analyzer may not write again."""
    sources: list[Source]
    others: list[str]
    """What else names the erased, and stays even with `with_sources`."""
    archived: list[str]
    """The folders and files that go from the archive."""
    judgements: dict[str, list[str]]
    rebuild: list[str]
    """The datasets that have published the erased."""
    is_erased: bool = False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Plan":
        typed: dict[str, Any] = {"terms": Terms(**data["terms"]), "sources": list(map(Source._make, data["sources"]))}
        return cls(**data | typed)


def _in(test: Any, column: str = "value") -> pl.Expr:
    return pl.col(column).map_batches(test, pl.Boolean, is_elementwise=True)


class _Planner:
    def __init__(self, dataset: DatasetFolder) -> None:
        self.dataset, self.storage, self.archive = dataset, dataset.storage, Archive(dataset)
        self.snapshot = Snapshot([Translog(dataset)], view.judged(dataset).links())
        self.erased = Erased(dataset.storage)
        is_part = pl.col("prop").is_in(["document", "parent"]) & ontology.by_schema(
            lambda kind: kind.is_a("Document") or kind.name in ("Page", "Mention")
        )
        self.inside = self._scan(is_part)
        files = self._scan(pl.col("prop").is_in(["contentHash", "fileName"]))
        self.hashes = files.filter(prop="contentHash")
        self._names = dict(files.filter(prop="fileName").select("entity_id", "value").iter_rows())
        self._parents = dict(self.inside.filter(prop="parent").select("entity_id", "value").iter_rows())

    def _scan(self, where: pl.Expr) -> pl.DataFrame:
        return pl.concat([schema.empty(), *self.snapshot.scan(list(schema.REQUIRED), where, since=_EVER)])

    def ancestors(self, id_: str) -> list[str]:
        found = [id_]
        while (parent := self._parents.get(found[-1])) and parent not in found:
            found.append(parent)
        return found[1:]

    def path(self, id_: str) -> str:
        return "/".join(self._names.get(each, each) for each in reversed([id_, *self.ancestors(id_)]))

    def checksums(self, ids: Collection[str]) -> set[str]:
        return set(filter(is_checksum, self.hashes.filter(pl.col("entity_id").is_in(list(ids)))["value"]))

    def holders(self, checksums: Collection[str]) -> set[str]:
        return set(self.hashes.filter(pl.col("value").is_in(list(checksums)))["entity_id"])

    def by_id(self, id_: str) -> set[str]:
        """A checksum stands for every document with that content."""
        holding = self.archive.holding(id_) if is_checksum(id_) else None
        files = {*self.holders([id_]), *(holding.ids if holding.has_blob else [])} if holding else set()
        if not (files or len(self.snapshot.history([id_])) or self.erased.has(id_)):
            raise NotFound(f'{self.dataset.name} never had an entity "{id_}", so nothing was erased: check the id.')
        return {id_, *files}

    def by_text(self, text: str) -> set[str]:
        """The entities that have just this name or address."""
        spellings = Terms.of([], [text], []).names
        if not spellings:
            raise InvalidInput(f"{text!r} has no letter or digit: give a name or an address.")
        is_own = ontology.prop_type("schema").is_in(["email", "phone", "address"]) | pl.col("prop").is_in(_FULL_NAMES)
        is_it = _in(lambda values: terms.keys(values).is_in(spellings))
        rows = self._scan(is_own & ~erased.is_copy & ~ontology.is_a("Analyzable"))
        # Those who live at an address are not the address.
        is_elsewhere = (ontology.prop_type("schema") == "address") & (pl.col("schema") != "Address")
        return set(rows.filter(~is_elsewhere).filter(is_it)["entity_id"])

    def widened(self, ids: set[str]) -> set[str]:
        """With all that is merged with them and, for a document, its pages, its mentions and what lies inside it."""
        found = self.snapshot.history(ids)
        ids = ids | {*found["entity_id"], *found["canonical_id"]}
        while inner := set(self.inside.filter(pl.col("value").is_in(list(ids)))["entity_id"]) - ids:
            ids = ids | inner
        return ids

    def subjects(self, rows: pl.DataFrame) -> list[str]:
        rows = rows.filter(~pl.col("schema").is_in(["Page", "Mention"]))
        found = rows.group_by("entity_id").agg(
            pl.col("schema").first(), name=pl.col("value").filter(pl.col("prop") == "name").first()
        )
        return sorted(
            f"{kind} {label} ({id_})" if (label := self.path(id_) if id_ in self._names else name) else f"{kind} {id_}"
            for id_, kind, name in found.iter_rows()
        )

    def naming(self, sought: Terms, copies: set[str], ids: set[str]) -> tuple[set[str], list[str]]:
        """The documents that hold the erased, and a line on each other entity that names it. Adds to the `copies`."""
        rows = self._scan(_is_free_text & _in(sought.has_name)) if sought.names else schema.empty()
        copies.update(rows.filter(erased.is_copy, _in(lambda values: terms.keys(values).is_in(sought.names)))["value"])
        self.erased.add(ids, copies)
        rows = self.erased.drop_from(rows)
        # To erase a folder or a package for its name would take along all that it holds.
        is_whole = pl.col("schema").is_in(["Folder", "Package"])
        is_part = pl.col("schema").is_in(["Page", "Mention"])
        parts = rows.filter(is_part)["entity_id"].unique().implode()
        homes = self.inside.filter(pl.col("entity_id").is_in(parts), prop="document")
        documents = {*rows.filter(ontology.is_a("Document"), ~is_whole)["entity_id"], *homes["value"]}
        documents = (documents | self.holders(sought.checksums)) - ids
        rest = rows.filter(~pl.col("entity_id").is_in([*documents, *ids, *homes["entity_id"]]))
        others = [
            f"the {kind.lower()} {self.path(id_)} ({id_})" if id_ in self._names else f"the entity {id_}"
            for id_, kind in rest.unique("entity_id").select("entity_id", "schema").iter_rows()
        ]
        return documents, sorted(others)

    def source_files(self, sought: Terms, origins: Collection[str]) -> tuple[set[str], set[str]]:
        """The checksums of mapped tables, and the keys of dropped or set aside files, that hold the erased."""
        storage = self.storage
        tables = {layout.blob(checksum): checksum for checksum in filter(is_checksum, storage.folders(layout.MAPPINGS))}
        kept = [key for folder in (layout.ADOPTED, layout.REFUSED, layout.DAMAGED) for key in storage.keys(folder)]
        kept += [entry.key for entry in drops.dropped(storage)]
        looked = scan.files(sought, storage, [*tables, *kept])
        found = {key for key, kinds in looked.items() if kinds & {scan.NAME, scan.ID, scan.CONTENT}}
        mapped = {
            checksum for key, checksum in tables.items() if key in found or names.MAPPING_PREFIX + checksum in origins
        }
        return mapped, found - tables.keys()

    def containers(self, ids: Collection[str]) -> set[str]:
        """The checksums of the packages and mails that these documents were taken out of."""
        return self.checksums({parent for id_ in ids for parent in self.ancestors(id_)} - set(ids))

    def described(self, found: list[set[str]]) -> list[Source]:
        """Those that are still there."""
        documents, tables, files, containers = found
        live = self.snapshot.known(pl.Series(sorted(documents), dtype=pl.String))
        blobs = {checksum for checksum in tables | containers if self.storage.stat(layout.blob(checksum))}

        def name(checksum: str) -> str:
            paths = map(self.path, self.holders([checksum]))
            return min(paths, default="") or self.archive.file(checksum, self.archive.holding(checksum).ids[0]).path

        return [
            *sorted((Source("document", id_, self.path(id_)) for id_ in live), key=lambda source: source.path),
            *(Source("table", checksum, name(checksum)) for checksum in sorted(tables & blobs)),
            *(Source("file", key, key) for key in sorted(files) if self.storage.stat(key)),
            *(Source("container", checksum, name(checksum)) for checksum in sorted((containers - tables) & blobs)),
        ]

    def archived(self, ids: set[str], whole: set[str]) -> list[str]:
        """A blob that another document has too stays, and loses only the erased paths."""
        found, checksums = [], {*self.checksums(ids), *filter(is_checksum, ids), *whole}
        shared = set(self.hashes.filter(~pl.col("entity_id").is_in(list(ids)))["value"]) - whole
        for checksum in sorted(checksums):
            own = ids.intersection(self.archive.holding(checksum).file_ids) if checksum in shared else None
            found += (
                [layout.archived(checksum)]
                if own is None
                else [self.archive.metadata_key(checksum, id_) for id_ in own]
            )
        return found


def _terms(rows: pl.DataFrame, text: str | None) -> tuple[Terms, set[str]]:
    """What the entities themselves go by, and the very spellings of it that they have."""
    own = rows.filter(~erased.is_copy, ~ontology.is_a("Analyzable"))

    def values(*where: Any) -> set[str]:
        found = own.filter(*where)
        return {*found["value"], *found["original_value"].drop_nulls()}

    is_name, is_person = pl.col("prop").is_in(_FULL_NAMES), pl.col("schema").is_in(["Person", "LegalEntity"])
    personal = values(is_name, is_person) | set(filter(None, [text]))
    given, family = (own.filter(prop=prop).select("entity_id", "value").unique() for prop in ("firstName", "lastName"))
    personal |= {f"{first} {last}" for _, first, last in given.join(family, on="entity_id").iter_rows()}
    plain = values(is_name | (pl.col("prop_type") == "email"))
    numbers = values(pl.col("prop_type").is_in(["phone", "identifier"]))
    addresses = {value for value in personal if "@" in value}
    return Terms.of(plain | addresses, personal - addresses, numbers), plain | personal | values(
        pl.col("prop_type") == "phone"
    )


def make(dataset: DatasetFolder, wanted: Sequence[str], text: str | None, *, with_sources: bool) -> Plan:
    planner, asked = _Planner(dataset), [*wanted, *filter(None, [text])]
    ids = planner.widened(set().union(*map(planner.by_id, wanted), planner.by_text(text) if text is not None else ()))
    rows = planner.snapshot.history(ids)
    sought, copies = _terms(rows, text)
    stored = set(rows["entity_id"]) | {id_ for id_ in wanted if planner.erased.has(id_) and not is_checksum(id_)}
    sought.ids, sought.checksums = sorted(stored), sorted({*planner.checksums(ids), *filter(is_checksum, wanted)})
    subjects = planner.subjects(rows)
    documents, others = planner.naming(sought, copies, ids)
    found = [documents, *planner.source_files(sought, set(rows["stored_origin"])), planner.containers(ids | documents)]
    noted = dataset.tags.get(HOLDERS_TAG)
    for note in filter(None, map(noted.get, map(fingerprint, asked))):
        for places, earlier in zip(found, note, strict=False):
            places.update(earlier)
    sources = planner.described(found)
    whole: set[str] = set()
    if with_sources:
        ids = planner.widened(ids | {source.key for source in sources if source.kind == "document"})
        rows = planner.snapshot.history(ids)
        whole = {source.key for source in sources if source.kind in ("table", "container")}
    going, readers = judged.plan(dataset, ids, stored | set(rows["entity_id"]))
    readers.update(each.name for each in members.collections_of(dataset))
    elsewhere = judged.holders(dataset.lake, [name for name in dataset.lake.names() if name != dataset.name], stored)
    others += [f"the dataset {name}, which has the id {min(known)} too" for name, known in elsewhere.items()]
    return Plan(
        asked=asked,
        with_sources=with_sources,
        terms=sought,
        ids=sorted(ids),
        count=rows["entity_id"].n_unique(),
        subjects=subjects,
        copies=sorted(copies),
        sources=sources,
        others=others,
        archived=planner.archived(ids, whole),
        judgements=going,
        rebuild=[dataset.name, *sorted(readers - {dataset.name})],
    )
