"""Deleting entities, or all that an origin says."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import polars as pl

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.edits import log
from lakehouse_assets.sources.edits.log import Difference, Edited
from lakehouse_assets.sources.mapping import stage
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.statements import ontology, schema, writer
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog


def _parts(snapshot: Snapshot, documents: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Their pages, what they describe, and their sheets and embedded files. The members of a package are no parts."""
    prop, is_own = pl.col("prop"), pl.col("origin") == names.INGEST
    where = (pl.col("schema") == "Page") & (prop == "document") | is_own & prop.is_in(["proof", "parent"])
    inside = pl.concat([schema.empty(), *snapshot.scan(list(schema.REQUIRED), where)])
    holders = documents.filter(pl.col("schema").is_in(["Folder", "Package", "Email"]))["entity_id"]
    inside = inside.remove(prop == "parent", pl.col("value").is_in(holders.implode()))
    while len(documents := inside.join(documents.select(value="entity_id"), on="value", how="semi")):
        yield documents.select("entity_id", "schema")
        inside = inside.join(documents, on="entity_id", how="anti")


def whole(snapshot: Snapshot, rows: pl.DataFrame) -> pl.DataFrame:
    """The suppressions that delete the entities of these rows. A document takes its parts along."""
    found = rows.select("entity_id", "schema")
    if len(documents := found.filter(ontology.is_a("Document"))):
        found = pl.concat([found, *_parts(snapshot, documents)])
    return found.unique("entity_id").select(
        "entity_id", "schema", prop=pl.lit(ontology.ID, ontology.PROP), value="entity_id"
    )


def entities(dataset: DatasetFolder, ids: Sequence[str], user: str | None = None) -> Edited:
    def work_out(snapshot: Snapshot) -> Difference:
        rows = snapshot.lookup(ids).rows
        wanted = pl.Series(ids, dtype=pl.String)
        missing = wanted.filter(~snapshot.links.canonical(wanted).is_in(rows["canonical_id"].implode()))
        if len(missing):
            raise NotFound(f'{dataset.name} has no entity "{missing[0]}", so nothing was deleted: check the id.')
        return Difference(schema.empty(), whole(snapshot, rows))

    return log.record(dataset, "delete", user, work_out)


def origin(dataset: DatasetFolder, name: str) -> Written:
    """Retract an origin, and whatever imported statements gave it as their own."""
    translog = Translog(dataset.require())
    again = f'The next run would write the origin "{name}" again'
    if name in (names.INGEST, names.LINKS):
        raise InvalidInput(f"{again}: delete the documents by id.")
    if name == names.ANALYZE and dataset.config().analyze.enabled:
        raise InvalidInput(f"{again}: set `analyze: {{enabled: false}}` in config.yml first.")
    if name == names.TRANSLATION and dataset.config().translate.to:
        raise InvalidInput(f"{again}: remove `translate` from config.yml first.")
    snapshot, label = Snapshot([translog]), schema.OWN_ORIGIN + name
    batches = []
    for each in translog.origins:
        sources = [source for source in snapshot.sources(each) if source.partition(schema.SUB_SOURCE)[0] == label]
        if each == name or sources:
            batches.append(Batch(each, "delete", Spool(), "origin" if each == name else sources))
    mapping = layout.mapping(name.removeprefix(names.MAPPING_PREFIX))
    is_mapping = name.startswith(names.MAPPING_PREFIX) and dataset.storage.stat(names.check_origin(name) and mapping)
    is_source = name in editions.sources(dataset)
    if not (batches or is_mapping or is_source):
        raise NotFound(f'{dataset.name} has no origin "{name}", only: {", ".join(translog.origins[:20]) or "none"}.')
    if is_mapping:
        stage.remove(dataset, name.removeprefix(names.MAPPING_PREFIX))
    with dataset.lock(editions.LOCK) if is_source else nullcontext():
        if is_source:
            editions.remove(dataset, name)
        written = writer.commit_all(dataset, batches)
    Rejects(dataset, name).report(replace=True)
    return written
