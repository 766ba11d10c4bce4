"""Each edit is one commit under its editor's origin, with a source of its own by which it is undone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import uuid4

import polars as pl

from lakehouse_assets import clock
from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake import layout, names, process
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver import canonical
from lakehouse_assets.statements import reconcile, schema, writer
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.suppressions import REMOVES, REPLACES, RETYPES, edit_id
from lakehouse_assets.statements.translog import SUPPRESSION, WITHHELD, Translog

COLLECTED_TAG = "collected"
"""The blobs that `gc` removed while a delete may have withheld their documents."""


@dataclass
class Edited:
    id: str | None
    """None if there was nothing to store."""
    written: Written


@dataclass
class Difference:
    added: pl.DataFrame
    removed: pl.DataFrame
    """Stored statements to keep out. One with prop `id` keeps out its whole entity."""
    retyped: Sequence[str] = ()
    """The stored ids of the entities that exist, and are given another schema."""


@dataclass
class LoggedEdit:
    id: str
    user: str
    time: datetime
    added: int
    removed: int
    entities: list[str]


def record(dataset: DatasetFolder, job: str, user: str | None, work_out: Callable[[Snapshot], Difference]) -> Edited:
    """Store a difference, which is worked out while no other writer can change what it was made against."""
    edit = f"{clock.now():%Y%m%dT%H%M%S}-{uuid4().hex[:6]}"
    origin = names.editor_origin(user or process.user())

    def batch(translog: Translog) -> Batch:
        difference = work_out(Snapshot([translog], canonical.judged(dataset).links()))
        retypes = pl.when(schema.is_id & pl.col("entity_id").is_in(list(difference.retyped)))
        removed = difference.removed.with_columns(
            source=retypes.then(pl.lit(edit + REPLACES)).otherwise(pl.lit(edit + REMOVES)), state=pl.lit(SUPPRESSION)
        )
        added = difference.added.with_columns(source=retypes.then(pl.lit(edit + RETYPES)).otherwise(pl.lit(edit)))
        return Batch(origin, job, Spool([added, removed]))

    written = writer.commit(dataset.require(), batch)
    return Edited(edit if written != Written() else None, written)


def edit_rows(translog: Translog, columns: Sequence[str], where: pl.Expr = reconcile.is_asserted) -> pl.DataFrame:
    """The translog's rows of all editors."""
    parts = [part for part in translog.parts if part.origin.startswith(names.EDIT_PREFIX)]
    return Files(translog.storage, translog.manifest).log(parts, columns, where=where)


def standing(dataset: DatasetFolder) -> list[LoggedEdit]:
    """The edits that were not undone, oldest first."""
    rows = edit_rows(Translog(dataset.require()), ["origin", "source", "entity_id", "first_seen", "state"])
    is_removal = pl.col("state").eq_missing(SUPPRESSION)
    edits = rows.group_by(id=edit_id).agg(
        user=pl.col("origin").first().str.strip_prefix(names.EDIT_PREFIX),
        time=pl.col("first_seen").min(),
        added=(~is_removal).sum(),
        removed=is_removal.sum(),
        entities=pl.col("entity_id").unique().sort().head(10),
    )
    return [LoggedEdit(**row) for row in edits.sort("time").iter_rows(named=True)]


def _check_files(translog: Translog, edit: str) -> None:
    """A deleted document does not come back without the file that `gc` has since removed."""
    dataset = translog.dataset
    if not (collected := dataset.tags.get(COLLECTED_TAG).get("checksums")):
        return
    rows = edit_rows(translog, ["entity_id"], (edit_id == edit) & (pl.col("state") == SUPPRESSION))
    withheld = Snapshot([translog]).history(rows["entity_id"].unique()).filter(pl.col("state") == WITHHELD)
    for id_, checksum in withheld.filter(pl.col("value").is_in(collected)).select("entity_id", "value").iter_rows():
        if not dataset.storage.stat(layout.blob(checksum)):
            name = min(withheld.filter(entity_id=id_, prop="fileName")["value"], default=id_)
            raise NotFound(
                f'`gc` has removed the file of "{name}" ({checksum}), so {edit} was not undone: '
                "`lakehouse add` that file again first."
            )


def undo(dataset: DatasetFolder, edit: str | None) -> Edited:
    """Take an edit back, or the last one. What it kept out returns, as far as the sources still say it."""
    found = [entry for entry in standing(dataset) if edit in (None, entry.id)]
    if not found:
        raise NotFound(f"{dataset.name} has no edit {edit or 'to undo'}: `lakehouse edits {dataset.name}` lists them.")
    last = found[-1]
    origin, sources = names.EDIT_PREFIX + last.user, [last.id + end for end in ("", REMOVES, REPLACES, RETYPES)]

    def batch(translog: Translog) -> Batch:
        _check_files(translog, last.id)
        return Batch(origin, "undo", Spool(), sources)

    return Edited(last.id, writer.commit(dataset, batch))
