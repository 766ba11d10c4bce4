"""Working out all that a purge erases, and what it leaves, before anything is touched."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import polars as pl

from lakehouse_assets.errors import Damaged, InvalidInput, NotFound
from lakehouse_assets.lake import drops, layout, members, names
from lakehouse_assets.lake.archive import Archive, is_checksum
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver import canonical
from lakehouse_assets.sources.ingest.entities import address_id
from lakehouse_assets.sources.ingest.links import PARTIES
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.statements import erased, ontology, schema
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets.upkeep.purge import judged, notes, scan, terms
from lakehouse_assets.upkeep.purge.terms import Terms
from lakehouse_assets.upkeep.purge.tree import PARTS, Tree, ever

_FORGOTTEN = "{} was purged before, so its names are not known: to look for them in newer files, use --text."
_COMES_AGAIN = 'The erased stay out of the statements, but each new edition of the source "{}" is archived as it comes.'
_FULL_NAMES = ["name", "alias", "previousName"]
_is_about_itself = ~erased.is_copy & ~ontology.is_a("Document")
# These are the lake's own words, and a person called Success is in none of them.
_is_free_text = ~ontology.prop_type("schema").is_in(
    [ontology.ID, "entity", "checksum", "mimetype", "country", "language", "topic", "gender", "date", "number"]
) & ~pl.col("prop").is_in(["processingStatus", "processingError", "detectedSchema", "extension", "encoding"])


class Holder(NamedTuple):
    """Something that holds the erased, and goes only with `with_sources`."""

    kind: Literal["document", "table", "file", "container"]
    key: str
    """A document's id, a dropped file's place, or else a checksum."""
    path: str

    def __str__(self) -> str:
        return f"{self.kind} {self.path}" + ("" if self.key == self.path else f" ({self.key})")


@dataclass
class PurgePlan:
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
    sources: list[Holder]
    others: list[str]
    """What else names the erased, and stays even with `with_sources`."""
    archived: list[str]
    """The folders and files that go from the archive."""
    judgements: dict[str, list[str]]
    rebuild: list[str]
    """The datasets that have published the erased."""
    warnings: list[str]
    is_erased: bool = False
    correspondents: list[str] = field(default_factory=list)
    """The ids of the addresses in erased mail. Each is made anew from the mail that stays."""
    unnamed: list[str] = field(default_factory=list)
    """Those of them that nothing else names. They lose their edits too, but a later mail may name them anew."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "PurgePlan":
        typed: dict[str, Any] = {"terms": Terms(**data["terms"]), "sources": list(map(Holder._make, data["sources"]))}
        return cls(**data | typed)


def _in(test: Any, column: str = "value") -> pl.Expr:
    return pl.col(column).map_batches(test, pl.Boolean, is_elementwise=True)


class _Planner:
    def __init__(self, dataset: DatasetFolder) -> None:
        self.dataset, self.storage, self.archive = dataset, dataset.storage, Archive(dataset)
        self.snapshot = Snapshot([Translog(dataset)], canonical.judged(dataset).links())
        self.erased, self.tree = Erased(dataset.storage), Tree(self.snapshot)

    def by_id(self, id_: str) -> set[str]:
        """A checksum stands for every document with that content, and a former id for the entity that had it."""
        holding = self.archive.holding(id_) if is_checksum(id_) else None
        files = {*self.tree.holders([id_]), *(holding.ids if holding.has_blob else [])} if holding else set()
        successors = [] if files or len(self.snapshot.lookup([id_]).rows) else self.snapshot.formerly(id_)
        if not (files or successors or len(self.snapshot.history([id_])) or self.was_purged(id_)):
            name = self.dataset.name
            if next(self.storage.keys(layout.DAMAGED), None):
                raise NotFound(f'{name} has no entity "{id_}": if a repair lost it, purge its name with --text.')
            raise NotFound(f'{name} never had an entity "{id_}", so nothing was erased: check the id.')
        return {id_, *files, *successors}

    def was_purged(self, id_: str) -> bool:
        return self.erased.has(id_) or (is_checksum(id_) and bool(notes.sources(self.dataset, [id_], [])))

    def by_text(self, text: str) -> set[str]:
        """The entities that have just this name or address."""
        if not (given := Terms.of([], [text])).names:
            raise InvalidInput(f"{text!r} has no letter or digit: give a name or an address.")
        is_own = ontology.prop_type("schema").is_in(["email", "phone", "address"]) | pl.col("prop").is_in(_FULL_NAMES)
        rows = ever(self.snapshot, is_own & _is_about_itself)
        # Those who live at an address are not the address.
        is_elsewhere = (ontology.prop_type("schema") == "address") & (pl.col("schema") != "Address")
        return set(rows.filter(~is_elsewhere).filter(_in(given.is_name))["entity_id"])

    def merged(self, ids: set[str]) -> set[str]:
        """With all that is merged with them, and the ids that they had before unless another entity has those now."""
        found = self.snapshot.history(ids)
        former = found.filter(schema.is_referent)["value"].unique()
        ids = {*ids, *found["entity_id"], *found["canonical_id"]}
        is_taken = schema.is_id & pl.col("value").is_in(former.implode()) & ~pl.col("entity_id").is_in(list(ids))
        taken = (rows["value"] for rows in self.snapshot.scan(["value"], is_taken)) if len(former) else ()
        return ids | set(former).difference(self.snapshot.known(former, live=True), *taken)

    def subjects(self, rows: pl.DataFrame, asked: Collection[str]) -> list[str]:
        rows = rows.filter(~pl.col("schema").is_in(PARTS) | pl.col("entity_id").is_in(list(asked)))
        found = rows.group_by("entity_id").agg(
            pl.col("schema").first(), name=pl.col("value").filter(pl.col("prop") == "name").first()
        )
        return sorted(
            f"{kind} {label} ({id_})" if (label := self.label(id_) or name) else f"{kind} {id_}"
            for id_, kind, name in found.iter_rows()
        )

    def label(self, id_: str) -> str | None:
        return self.tree.path(id_) if id_ in self.tree.names else None

    def naming(self, sought: Terms, copies: set[str], ids: set[str]) -> tuple[set[str], list[str]]:
        """The documents that name the erased, and a line on each other entity that does. Adds to the `copies`."""
        rows = ever(self.snapshot, _is_free_text & _in(sought.has_name)) if sought.names else schema.empty()
        stems = rows["value"].str.replace(r"\.\w{1,4}$", "")
        rows = rows.filter((pl.col("prop") != "fileName") | sought.has_name(stems))
        copies.update(rows.filter(erased.is_copy, _in(lambda values: terms.keys(values).is_in(sought.names)))["value"])
        self.erased.add(ids, copies)
        rows = self.erased.drop_from(rows)
        # To erase a folder or a package for its name would take along all that it holds.
        is_whole = pl.col("schema").is_in(["Folder", "Package"])
        homes = self.tree.homes(set(rows.filter(pl.col("schema").is_in(PARTS))["entity_id"]))
        documents = {*rows.filter(ontology.is_a("Document"), ~is_whole)["entity_id"], *homes.values()} - ids
        rest = rows.filter(~pl.col("entity_id").is_in([*documents, *ids, *homes]))
        others = [
            f"the {kind.lower()} {label} ({id_})" if (label := self.label(id_)) else f"the entity {id_}"
            for id_, kind in rest.unique("entity_id").select("entity_id", "schema").iter_rows()
        ]
        return documents, sorted(others)

    def editions_with(self, rows: pl.DataFrame) -> set[str]:
        """The checksums of the editions that stood while their source said any of this."""
        spans = rows.select("stored_origin", "first_seen", ended=pl.when(pl.col("state").is_null()).then("deleted_at"))
        return {
            file.checksum
            for source in editions.sources(self.dataset)
            for known in [editions.of(self.dataset, source)]
            for _, start, end in spans.filter(stored_origin=source).unique().iter_rows()
            for edition in editions.standing(known, start, end)
            for file in edition.files
        }

    def left_editions(self, listed: set[str]) -> dict[str, str]:
        """The checksums that no list of editions has any more, each with its source, which may be removed."""
        known = listed | self.tree.checksums([], of_others=True)
        left = (it for it in self.archive.holdings().values() if it.has_blob and it.checksum not in known)
        files = self.archive.read_files((it.checksum, id_) for it in left for id_ in it.file_ids)
        return {
            it.checksum: it.path.split("/")[1]
            for it in files
            if it.described and it.path.startswith(f"{layout.SOURCES}/")
        }

    def source_files(self, sought: Terms, rows: pl.DataFrame) -> tuple[set[str], set[str]]:
        """What holds the erased: the checksums of tables and editions, and the keys of dropped or set aside files."""
        storage, origins = self.storage, set(rows["stored_origin"])
        left = self.left_editions(listed := editions.checksums(self.dataset))
        checksums = {*filter(is_checksum, storage.folders(layout.MAPPINGS)), *listed, *left}
        tables = {layout.blob(checksum): checksum for checksum in checksums}
        kept = [key for folder in (layout.ADOPTED, layout.REFUSED, layout.DAMAGED) for key in storage.keys(folder)]
        kept += [entry.key for entry in drops.dropped(storage)]
        looked = scan.files(sought, storage, [*tables, *kept])
        found = {key for key, kinds in looked.items() if kinds & {scan.NAME, scan.ID, scan.CONTENT}}
        mapped = {
            checksum for key, checksum in tables.items() if key in found or names.MAPPING_PREFIX + checksum in origins
        }
        mapped |= {checksum for checksum, source in left.items() if source in origins}
        return mapped | self.editions_with(rows), found - tables.keys()

    def correspondents(self, rows: pl.DataFrame, ids: set[str]) -> tuple[set[str], set[str]]:
        """The addresses in these documents, and those of them that no other document has and that are not merged."""
        found = set(rows.filter(pl.col("prop").is_in(PARTIES), stored_origin=names.INGEST)["stored_value"])
        if not found:
            return found, found
        is_reference = pl.col("prop").is_in(PARTIES) & pl.col("value").is_in(list(found))
        named = set(ever(self.snapshot, is_reference & ~pl.col("entity_id").is_in(list(ids)))["value"])
        return found, found - named - set(self.snapshot.links.table["id"])

    def around(self, tables: set[str]) -> set[str]:
        """The containers of mapped tables. These are no documents, so only the archive knows where they came from."""
        files = (self.archive.file(table, id_) for table in tables for id_ in self.archive.holding(table).file_ids)
        parents = {file.parent for file in files if file.parent}
        return self.tree.checksums(parents) | self.tree.containers(parents)

    def described(self, found: dict[str, set[str]]) -> list[Holder]:
        """Those that are still there."""
        tables, containers = found["table"], found["container"]
        live = self.snapshot.known(pl.Series(sorted(found["document"]), dtype=pl.String))
        blobs = {checksum for checksum in tables | containers if self.storage.stat(layout.blob(checksum))}

        def name(checksum: str) -> str:
            paths = map(self.tree.path, self.tree.holders([checksum]))
            return min(paths, default="") or self.archive.file(checksum, self.archive.holding(checksum).ids[0]).path

        return [
            *sorted((Holder("document", id_, self.tree.path(id_)) for id_ in live), key=lambda source: source.path),
            *(Holder("table", checksum, name(checksum)) for checksum in sorted(tables & blobs)),
            *(Holder("file", key, key) for key in sorted(found["file"]) if self.storage.stat(key)),
            *(Holder("container", checksum, name(checksum)) for checksum in sorted((containers - tables) & blobs)),
        ]

    def archived(self, ids: set[str], whole: set[str], tables: set[str]) -> list[str]:
        """A blob that another document or a mapping has too stays, and loses only the erased paths."""
        found, checksums = [], {*self.tree.checksums(ids), *filter(is_checksum, ids), *whole}
        shared = (self.tree.checksums(ids, of_others=True) | (tables - ids)) - whole
        for checksum in sorted(checksums):
            if checksum in shared:
                own = ids.intersection(self.archive.holding(checksum).file_ids)
                found += [self.archive.metadata_key(checksum, id_) for id_ in own]
            else:
                found.append(layout.archived(checksum))
        return found


def _terms(rows: pl.DataFrame, texts: Collection[str]) -> tuple[Terms, set[str]]:
    """What the entities themselves go by, and the very spellings of it that they have."""
    own = rows.filter(_is_about_itself)

    def values(*where: Any) -> set[str]:
        found = own.filter(*where)
        return {*found["value"], *found["original_value"].drop_nulls()}

    is_name, is_person = pl.col("prop").is_in(_FULL_NAMES), pl.col("schema").is_in(["Person", "LegalEntity"])
    personal = values(is_name, is_person) | set(texts)
    given, family = (own.filter(prop=prop).select("entity_id", "value").unique() for prop in ("firstName", "lastName"))
    personal |= {f"{first} {last}" for _, first, last in given.join(family, on="entity_id").iter_rows()}
    plain, phones = values(is_name | (pl.col("prop_type") == "email")), values(pl.col("prop_type") == "phone")
    typed = {text for text in texts if not any(map(str.isalpha, text))}
    numbers = values(pl.col("prop_type") == "identifier") | phones | typed
    addresses = {value for value in personal if "@" in value}
    hints = values(pl.col("prop").is_in(["weakAlias", "address", "full"]))
    return Terms.of(plain | addresses, personal - addresses, numbers, hints), plain | personal | phones


def _elsewhere(dataset: DatasetFolder, ids: set[str]) -> Iterator[str]:
    """A line on each other dataset that has one of the ids, or refers to one."""
    is_reference = (ontology.prop_type("schema") == "entity") & pl.col("value").is_in(list(ids))
    for name in (name for name in dataset.lake.names() if ids and name != dataset.name):
        try:
            if known := judged.holders(dataset.lake, [name], ids).get(name):
                yield f"the dataset {name}, which has the id {min(known)} too"
            elif len(rows := ever(Snapshot([Translog(dataset.lake.dataset(name))]), is_reference)):
                yield f"the entity {rows['entity_id'][0]} of the dataset {name}, which refers to {rows['value'][0]}"
        except Damaged:
            yield f"the dataset {name}, perhaps, which is too damaged to tell"


def make(dataset: DatasetFolder, wanted: Sequence[str], text: str | None, *, with_sources: bool) -> PurgePlan:
    planner, texts = _Planner(dataset), [] if text is None else [text]
    tree, earlier = planner.tree, [id_ for id_ in wanted if planner.was_purged(id_)]
    chosen = planner.merged(set[str]().union(*map(planner.by_id, wanted), *map(planner.by_text, texts)))
    rows = planner.snapshot.history(ids := tree.with_contents(chosen))
    mentioned = rows.filter(pl.col("entity_id").is_in(list(wanted)), schema="Mention", prop="name")["value"]
    sought, copies = _terms(rows, [*texts, *mentioned])
    # The person that an address has become goes with its owner. Its names may be anyone's, and are not looked for.
    emails = {*rows.filter(_is_about_itself, prop_type="email")["value"], *(it for it in texts if "@" in it)}
    if addresses := set(map(address_id, emails)) - ids:
        rows = planner.snapshot.history(ids := ids | addresses)
    former = ids.intersection(rows.filter(schema.is_referent)["value"])
    stored = {*rows["entity_id"], *former, *(id_ for id_ in earlier if not is_checksum(id_))}
    sought.ids, sought.checksums = sorted(stored), sorted({*tree.checksums(ids), *filter(is_checksum, wanted)})
    subjects = planner.subjects(rows, wanted)
    documents, others = planner.naming(sought, copies, ids)
    # Another copy of what was asked for is a source. A copy of a mere attachment, such as a logo, is only named.
    documents |= {*tree.holders(tree.checksums(chosen)), *tree.homes(chosen).values()} - ids
    twins = tree.holders(sought.checksums) - ids - documents
    others += sorted(f"the document {tree.path(id_)} ({id_}), which is a copy of an erased one" for id_ in twins)
    tables, files = planner.source_files(sought, rows)
    containers = tree.containers(ids | documents) | planner.around(tables)
    found = {"document": documents, "table": tables, "file": files, "container": containers}
    for kind, key in notes.sources(dataset, earlier, Terms.of([], texts).names):
        found[kind].add(key)
    if with_sources:
        merged = planner.merged(found["document"])
        found["document"] = (merged | (tree.with_contents(merged) & tree.names.keys())) - ids
    sources, whole = planner.described(found), set[str]()
    if with_sources:
        ids = tree.with_contents(ids | found["document"])
        rows = planner.snapshot.history(ids)
        whole = {source.key for source in sources if source.kind in ("table", "container")}
    # The people and events that a file describes go with it, whatever an editor has said of them.
    is_described = (
        (pl.col("origin") == names.INGEST) & schema.plain_source.is_in(list(ids)) & (pl.col("prop") == "proof")
    )
    if described := set(ever(planner.snapshot, is_described)["entity_id"]) - ids:
        rows = planner.snapshot.history(ids := ids | described)
    correspondents, unnamed = planner.correspondents(rows, ids)
    others = [line for line in others if line.removeprefix("the entity ") not in {*described, *unnamed}]
    going, readers = judged.plan(dataset, ids, stored | set(rows["entity_id"]))
    readers.update(each.name for each in members.collections_of(dataset))
    return PurgePlan(
        asked=[*wanted, *texts],
        with_sources=with_sources,
        terms=sought,
        ids=sorted(ids),
        count=rows["entity_id"].n_unique(),
        subjects=subjects,
        copies=sorted(copies),
        sources=sources,
        others=[*others, *_elsewhere(dataset, stored)],
        archived=planner.archived(ids, whole, found["table"]),
        correspondents=sorted(correspondents),
        unnamed=sorted(unnamed),
        judgements=going,
        rebuild=[dataset.name, *sorted(readers - {dataset.name})],
        warnings=[_FORGOTTEN.format(id_) for id_ in earlier if not texts]
        + [_COMES_AGAIN.format(name) for name in editions.sources(dataset) if name in rows["stored_origin"]],
    )
