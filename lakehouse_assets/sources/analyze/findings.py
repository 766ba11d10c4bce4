"""What was found in each text, by its hash and the model: immutable parquet files under analysis/."""

from contextlib import suppress
from io import BytesIO
from typing import Any
from uuid import uuid4

import polars as pl
from more_itertools import constrained_batches

from lakehouse_assets.errors import Conflict
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import checksum_of

FOLDER = f"{layout.FINDINGS}/findings"
KEY = ["text", "model"]
FOUND = ["people", "organizations", "countries", "ibans", "emails", "phones"]
COLUMNS: dict[str, Any] = dict.fromkeys([*KEY, "language"], pl.String) | dict.fromkeys(FOUND, pl.List(pl.String))
_FILE_BYTES = 1 << 20
_SMALL_FILES_KEPT = 8


class Findings:
    def __init__(self, dataset: DatasetFolder) -> None:
        self.dataset, self.storage = dataset, dataset.storage

    def _sizes(self) -> dict[str, int]:
        return {
            entry.key: entry.size for entry in sorted(self.storage.entries(FOLDER)) if entry.key.endswith(".parquet")
        }

    def _whole(self, key: str, columns: list[str]) -> pl.DataFrame | None:
        """A damaged file is removed, and so its texts are analysed again. Format 1 named them without a checksum."""
        content, checksum = self.storage.read(key), key.removesuffix(".parquet").partition("-")[2]
        with suppress(pl.exceptions.PolarsError):
            if content and checksum in ("", checksum_of(content)):
                return pl.read_parquet(content, columns=columns)
        self.storage.delete([key])
        return None

    def _read(self, key: str) -> pl.DataFrame:
        content = self.storage.read(key)
        if content is None:
            raise Conflict(f"{self.storage.locate(key)} was rewritten in the meantime: run this again.")
        return pl.read_parquet(content)

    def index(self) -> pl.DataFrame:
        """Each `text` and `model` with the detected `language`, and the file that is its `home`."""
        columns = [*KEY, "language"]
        read = ((key, self._whole(key, columns)) for key in self._sizes())
        found = [rows.with_columns(home=pl.lit(key)) for key, rows in read if rows is not None]
        return pl.concat([pl.DataFrame(schema=dict.fromkeys([*columns, "home"], pl.String)), *found])

    def add(self, rows: pl.DataFrame) -> None:
        if len(rows):
            rows.write_parquet(content := BytesIO(), compression="zstd", statistics=False)
            self.storage.write(f"{FOLDER}/{uuid4().hex}-{checksum_of(content.getvalue())}.parquet", content.getvalue())

    def attach(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the findings to rows that name their `text`, `model` and `home`."""
        wanted = rows.select(*KEY, "home").unique().partition_by("home", as_dict=True)
        found = [self._read(str(key)).join(own, on=KEY, how="semi") for (key,), own in wanted.items()]
        return rows.join(pl.concat(found).unique(KEY).drop("language"), on=KEY, maintain_order="left")

    def retain(self, wanted: pl.DataFrame) -> None:
        """Drop each row that `wanted` does not name by `text`, or by `text` and `model`. Fold small files."""
        with self.dataset.lock("findings"):
            sizes = self._sizes()
            rewritten = set(self.index().join(wanted, on=wanted.columns, how="anti")["home"])
            small = {key for key, size in sizes.items() if size < _FILE_BYTES // 4}
            rewritten |= small if len(small) > _SMALL_FILES_KEPT else set()
            due = (key for key in sizes if key in rewritten)
            for keys in constrained_batches(due, _FILE_BYTES, get_len=sizes.__getitem__, strict=False):
                rows = pl.concat(self._read(key) for key in keys).unique(KEY)
                self.add(rows.join(wanted, on=wanted.columns, how="semi"))
                self.storage.delete(keys)
