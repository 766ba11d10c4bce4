"""What follows from the documents together: where each lies, who wrote to whom, and which mail answers which."""

from collections.abc import Iterator

import polars as pl

from lakehouse_assets.lake import names
from lakehouse_assets.statements import ontology, schema
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog

PARTIES = ["emitters", "recipients", "organizer", "involved"]
_SLICE = 100_000
_MOST_COPIES = 10
"""Of the mail that is answered. One to a list lies in the mailbox of each who got it."""
_OWN = ["entity_id", "schema", "value"]


def _statements(rows: pl.DataFrame, prop: str, value: str) -> pl.DataFrame:
    return rows.select("entity_id", prop=pl.lit(prop, ontology.PROP), schema="schema", value=value).drop_nulls()


def _read(own: Snapshot, prop: str) -> pl.DataFrame:
    return pl.concat([schema.empty().select(_OWN), *own.scan(_OWN, pl.col("prop") == prop)])


def _ancestors(own: Snapshot) -> Iterator[pl.DataFrame]:
    parents, live = _read(own, "parent"), _read(own, "fileName")["entity_id"]
    # The way up ends at a folder that was deleted.
    parents = parents.filter(pl.col("value").is_in(live.implode()))
    above = parents.join(parents.select(entity_id="value"), on="entity_id", how="semi")
    above = above.select(value="entity_id", next="value")
    for rows in parents.iter_slices(_SLICE):
        while len(rows):
            yield _statements(rows, "ancestors", "value")
            rows = rows.join(above, on="value").select("entity_id", "schema", value="next")


def _people(own: Snapshot) -> Iterator[pl.DataFrame]:
    found = own.scan(["value", "original_value"], pl.col("prop").is_in(PARTIES))
    if said := [rows.unique() for rows in found]:
        parts = pl.col("original_value").str.extract_groups(r"(?s)^(?:(?P<name>.*) <)?(?P<email>[^<>]+)>?$")
        people = pl.concat(said).unique().select(parts.struct.unnest(), entity_id="value")
        people = people.with_columns(pl.col("email").str.to_lowercase(), schema=pl.lit("Person", ontology.SCHEMA))
        for prop, value in ((ontology.ID, "entity_id"), ("email", "email"), ("name", "name")):
            yield _statements(people, prop, value).unique()


def _threads(own: Snapshot) -> Iterator[pl.DataFrame]:
    def keyed(prop: str) -> pl.DataFrame:
        """Some programs add words to the id, or leave out its brackets."""
        ids = pl.col("value").str.extract_all(r"<[^<>]+>|^[^<>\s]+$")
        rows = _read(own, prop).with_columns(value=ids).explode("value", empty_as_null=False)
        return rows.with_columns(pl.col("value").str.replace_all(r"[<>\s]", ""))

    copies = keyed("messageId").sort("entity_id").group_by("value").head(_MOST_COPIES)
    answered = copies.select("value", mail="entity_id")
    pairs = keyed("inReplyTo").join(answered, on="value").filter(pl.col("mail") != pl.col("entity_id"))
    yield _statements(pairs, "inReplyToEmail", "mail").unique()


def batch(translog: Translog) -> Batch:
    """From the live documents alone, so that what a deleted one gave goes with it."""
    own = Snapshot([translog.only([names.INGEST])])
    frames = (rows for find in (_ancestors, _people, _threads) for rows in find(own))
    return Batch(names.LINKS, "link", Spool(frames), "origin", touch=False)
