"""What a user's stage reads, and what it gives: that is checked as an import is, and replaces its last result."""

import io
from dataclasses import replace
from typing import Any

import polars as pl

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources import imports
from lakehouse_assets.statements import schema, writer
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.ranges import Range
from lakehouse_assets.statements.rejects import Rejects
from lakehouse_assets.statements.snapshot import Section, Snapshot, is_live
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.suppressions import RETYPES
from lakehouse_assets.statements.translog import Translog

# Rows that were read from the lake bring these along, but they were true of the statements that were read.
_NOT_TAKEN = ["canonical_id", "dataset", "first_seen", "last_seen", "last_change"]


class Readable(Snapshot):
    """Without the entities that only a correction speaks of. The stage's own statements may be all that it stands on,
    and each would keep the other alive after the source has dropped the entity.
    """

    def section(self, within: Range) -> Section:
        found, retypes = super().section(within), pl.col("source").str.ends_with(RETYPES)
        stands = ~pl.col("stored_origin").str.starts_with(names.EDIT_PREFIX) | (schema.is_id & ~retypes)
        return replace(found, rows=found.rows.filter(stands.any().over("canonical_id")))


def as_input(given: Any, name: str) -> imports.Input:
    """Entities, statements, any DataFrame of statements, or the bytes that one of these has become."""
    if isinstance(given, pl.LazyFrame) or hasattr(given, "__arrow_c_stream__"):
        rows = given.collect() if isinstance(given, pl.LazyFrame) else pl.DataFrame(given)
        rows.write_parquet(content := io.BytesIO())
        given = content.getvalue() if len(rows) else b""
    if isinstance(given, bytes):
        return imports.Input(name, io.BytesIO(given))
    if isinstance(given, str):
        raise InvalidInput("It gives a text, which is neither entities nor statements.")
    is_one = isinstance(given, dict) or hasattr(given, "to_dict")
    return imports.from_objects([given] if is_one else given or [], name)


class Derived:
    def __init__(self, dataset: DatasetFolder, origin: str) -> None:
        self.dataset, self.origin = dataset, names.check_user_origin(origin)
        # By its source it replaces only its own statements, and not an import under the same origin.
        self._source, self._spool, self._rejects = f"stage:{origin}", Spool(), Rejects(dataset, origin)
        # Rejects of the last result go even if this one is empty.
        self._rejects.examples[origin] = []

    def shares_origin(self) -> bool:
        """What a stage reads is told by origin, so it would take such statements for its own."""
        log, is_other = Translog(self.dataset), schema.plain_source.ne_missing(self._source) & is_live
        files = Files(log.storage, log.manifest)
        return any(len(files.log([part], ["entity_id"], where=is_other)) for part in log.only([self.origin]).parts)

    def add(self, given: Any, *, is_allowed: bool = True) -> "Derived":
        for rows in imports.checked(as_input(given, self.origin), self._rejects, own_origins=False):
            self._spool.add(rows.drop(_NOT_TAKEN, strict=False).with_columns(source=pl.lit(self._source)))
        if self._rejects.first_unreadable:
            raise InvalidInput(f"{self._rejects.first_unreadable}. Nothing of it was committed.")
        if self._spool.rows and not is_allowed:
            raise InvalidInput("It gives statements, but says that it writes none.")
        return self

    def commit(self) -> Written:
        written = Written()
        self._rejects.store()
        if self._spool.rows or self.origin in Translog(self.dataset).origins:
            written = writer.commit(self.dataset, Batch(self.origin, "stage", self._spool, [self._source], touch=False))
        self._rejects.report(replace=False)
        return written
