"""What was found in each text, by its hash and the model."""

from typing import Any

import polars as pl

from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.texts.store import Store

FOLDER = f"{layout.FINDINGS}/findings"
KEY = ["text", "model"]
FOUND = ["people", "organizations", "countries", "ibans", "emails", "phones"]
_LISTED = pl.Schema(dict.fromkeys([*KEY, "language"], pl.String))
COLUMNS: dict[str, Any] = _LISTED | dict.fromkeys(FOUND, pl.List(pl.String))


class Findings(Store):
    def __init__(self, dataset: DatasetFolder) -> None:
        super().__init__(dataset, FOLDER, KEY, _LISTED)

    def attach(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the findings to rows that name their `text`, `model` and `home`."""
        return rows.join(self.fetch(rows, KEY).drop("language"), on=KEY, maintain_order="left")
