"""What a model has made of each text, by the text's hash: immutable parquet files in one folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from uuid import uuid4

import polars as pl
from more_itertools import constrained_batches

from lakehouse_assets.errors import Conflict
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import checksum_of

_FILE_BYTES = 1 << 20
_SMALL_FILES_KEPT = 8


class Store:
    def __init__(self, dataset: DatasetFolder, folder: str, key: Sequence[str], listed: pl.Schema) -> None:
        """`key` tells one row from another. Only the `listed` columns are held in memory."""
        self.dataset, self.storage, self.folder = dataset, dataset.storage, folder
        self._key, self._listed = list(key), listed
        self._indexed: dict[str, pl.DataFrame] = {}

    def sizes(self) -> dict[str, int]:
        entries = sorted(self.storage.entries(self.folder))
        return {entry.key: entry.size for entry in entries if entry.key.endswith(".parquet")}

    def _whole(self, key: str, columns: list[str] | None = None) -> pl.DataFrame | None:
        """None for a file that is damaged or gone. Format 1 named them without a checksum."""
        content, checksum = self.storage.read(key), key.removesuffix(".parquet").partition("-")[2]
        with suppress(pl.exceptions.PolarsError):
            if content and checksum in ("", checksum_of(content)):
                return pl.read_parquet(content, columns=columns)
        return None

    def read(self, key: str) -> pl.DataFrame:
        if (rows := self._whole(key)) is None:
            remedy = f"run `lakehouse make {self.dataset.name}`"
            raise Conflict(f"{self.storage.locate(key)} is damaged, or was rewritten in the meantime: {remedy}.")
        return rows

    def _indexes(self) -> Iterator[pl.DataFrame]:
        for key in self.sizes():
            if key not in self._indexed:
                if (rows := self._whole(key, self._listed.names())) is None:
                    # And so its texts are worked on again.
                    self.storage.delete([key])
                    continue
                self._indexed[key] = rows.unique(maintain_order=True).with_columns(home=pl.lit(key))
            yield self._indexed[key]

    def index(self) -> pl.DataFrame:
        """The listed columns, and the file that is each row's `home`."""
        return pl.concat([pl.DataFrame(schema=self._listed | {"home": pl.String}), *self._indexes()])

    def add(self, rows: pl.DataFrame) -> None:
        if len(rows):
            rows.write_parquet(buffer := BytesIO(), compression="zstd", statistics=False)
            content = buffer.getvalue()
            self.storage.write(f"{self.folder}/{uuid4().hex}-{checksum_of(content)}.parquet", content)

    def fetch(self, rows: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
        """The stored rows that agree in these columns with rows that name their `home`."""
        wanted = rows.select(*on, "home").unique().partition_by("home", as_dict=True)
        found = [self.read(str(key)).join(own, on=on, how="semi") for (key,), own in wanted.items()]
        return pl.concat(found).unique(self._key)

    def retain(self, wanted: pl.DataFrame) -> None:
        """Drop each row that agrees with none of `wanted`, whose columns are among the listed. Fold small files."""
        with self.dataset.lock(self.folder.replace("/", "-")):
            sizes = self.sizes()
            rewritten = set(self.index().join(wanted, on=wanted.columns, how="anti")["home"])
            small = {key for key, size in sizes.items() if size < _FILE_BYTES // 4}
            rewritten |= small if len(small) > _SMALL_FILES_KEPT else set()
            due = (key for key in sizes if key in rewritten and key in self._indexed)
            for keys in constrained_batches(due, _FILE_BYTES, get_len=sizes.__getitem__, strict=False):
                rows = pl.concat(self.read(key) for key in keys).unique(self._key, maintain_order=True)
                self.add(rows.join(wanted, on=wanted.columns, how="semi", maintain_order="left"))
                self.storage.delete(keys)
