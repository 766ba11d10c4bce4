"""From a statement back to the archived files that said it."""

from datetime import datetime

import polars as pl

from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.refresh import editions


def with_editions(dataset: DatasetFolder, history: pl.DataFrame) -> pl.DataFrame:
    """Adds `edition`: the checksums of the files of the last edition that has said each statement."""
    known = {name: editions.readable(dataset, name) for name in editions.sources(dataset)}

    def checksums(origin: str, status: str, ended: datetime | None) -> list[str] | None:
        said = [*editions.standing(known.get(origin, []), datetime.min, ended if status == "retracted" else None)]
        return [file.checksum for file in said[-1].files] if said else None

    found = [checksums(*row) for row in history.select("origin", "status", "deleted_at").iter_rows()]
    return history.with_columns(edition=pl.Series(found, dtype=pl.List(pl.String)))
