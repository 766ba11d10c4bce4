"""The statements of ftm-lakehouse: a Delta table to which changes and deletions are only appended."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from lakehouse_assets.errors import InvalidInput, StorageError
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import threaded
from lakehouse_assets.readers.rows import Raw
from lakehouse_assets.sources.migrate import documents, origins
from lakehouse_assets.sources.migrate.transfer import Census, Portion, Stock
from lakehouse_assets.statements import ranges, schema
from lakehouse_assets.statements.spool import Spool

FOLDER = "statements"
_TIMES = ["first_seen", "last_seen"]
_STATE = ["id", "entity_id", "prop", "fragment", "role", *_TIMES, "deleted_at"]
_CONTENT = ["schema", "value", "dataset", "lang", "original_value", "external"]
_ASSERTER = ["file_group", "entity_id", "fragment", "role"]
_BATCH_ROWS = 20_000


def _live(rows: pl.DataFrame) -> pl.DataFrame:
    """The newest row of a statement decides. In a fragment, a property's newest values replace the older."""
    statement = [*_ASSERTER, "id"]
    latest = pl.col("last_seen").max()
    newest = pl.when(fragment="").then(latest.over(statement)).otherwise(latest.over(*_ASSERTER, "prop"))
    rows = rows.with_columns(pl.col("first_seen").min().over(statement)).filter(pl.col("last_seen") == newest)
    return rows.filter(pl.col("deleted_at").is_null().all().over(statement))


def _live_ranges(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    spool = Spool(frames)
    found = threaded(spool.read, ranges.cut(spool.marks()))
    return filter(len, threaded(_live, (rows for rows in found if rows is not None)))


def _fragment() -> pl.Expr:
    """Two roles can each have a fragment of the same name."""
    named = pl.col("fragment").replace("", "default")
    return pl.concat_str(named, "role", separator="@", ignore_nulls=True).alias("fragment")


class LakehouseTable:
    def __init__(self, storage: Storage, name: str) -> None:
        self.storage, self.name = storage, name
        self.checksums = pl.DataFrame(schema={"sha256": pl.String, "sha1": pl.String})
        """The blobs' new names, for the documents that refer to them."""
        self._files = self._list() if storage.is_folder(f"{FOLDER}/_delta_log") else {}

    def _list(self) -> dict[str, list[str]]:
        uri = self.storage.locate(FOLDER)
        try:
            table = DeltaTable(uri, storage_options=self.storage.delta_options())
            actions = pl.DataFrame(table.get_add_actions(flatten=True))
        except (DeltaError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise StorageError(f"{uri} can't be read as a Delta table ({cause}): get a whole copy.") from None
        columns = {field.name for field in table.schema().fields}
        if not columns >= {*_STATE, *_CONTENT} or "partition.origin" not in actions or table.protocol().reader_features:
            raise InvalidInput(
                f"{uri} is not laid out as ftm-lakehouse 0.9 does it: run its `maintenance migrate` with that release."
            )
        files: dict[str, list[str]] = {}
        for path, origin in actions.select("path", "partition.origin").sort("path").iter_rows():
            files.setdefault(origin or "", []).append(f"{FOLDER}/{unquote(path)}")
        return files

    def _batches(self, key: str, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        with Scratch() as scratch:
            try:
                file = pq.ParquetFile(self.storage.fetch(key, scratch.file))
                for batch in file.iter_batches(_BATCH_ROWS, columns=columns):
                    rows = pl.DataFrame(batch).with_columns(pl.col(*_TIMES, "deleted_at").cast(schema.TIME))
                    yield rows.with_columns(file_group=pl.lit(key.rpartition("/")[0]))
            except (OSError, pa.ArrowException) as error:
                raise StorageError(
                    f"{self.storage.locate(key)} can't be read ({error}): stop ftm-lakehouse, then run this again."
                ) from None

    def census(self) -> Census:
        states = (
            rows.with_columns(origin=pl.lit(origin), value=pl.lit(""))
            for origin, keys in self._files.items()
            for key in keys
            for rows in self._batches(key, _STATE)
        )
        fragments, entities = Counter[str](), 0
        for rows in _live_ranges(states):
            entities += rows["entity_id"].n_unique()
            distinct = rows.select("origin", "entity_id", _fragment()).unique()
            fragments.update(dict(distinct["origin"].value_counts().iter_rows()))
        stamp = partial(fingerprint, len(self.checksums))
        return Census({name: Stock(count, stamp(self._files[name])) for name, count in fragments.items()}, entities)

    def pieces(self, origin: str, stock: Stock) -> list[ranges.Range]:
        """Its files are not in the order of ids, so each piece would read all of them."""
        return [ranges.Range()]

    def read(self, origin: str, within: ranges.Range) -> Iterator[pl.DataFrame]:
        batches = (rows for key in self._files[origin] for rows in self._batches(key, [*_STATE, *_CONTENT]))
        return _live_ranges(rows.filter(within.holds("entity_id")) for rows in batches)

    def block(self, origin: str, rows: pl.DataFrame) -> Portion:
        rows = rows.select("line", "entity_id", "prop", *_CONTENT, *_TIMES, _fragment())
        lines = rows.select("line", text=pl.struct(pl.exclude("line")).struct.json_encode())
        rows = self._relinked(rows).with_columns(origins.sources(origin, rows["fragment"])).drop("fragment")
        keys = rows.select("line", "entity_id", "source")
        # The reader takes statements as the text that a file would hold.
        raw = Raw(lines, [], [rows.with_columns(pl.col("external", *_TIMES).cast(pl.String))], [])
        return Portion(raw, keys, keys.select("entity_id", "source").n_unique())

    def _relinked(self, rows: pl.DataFrame) -> pl.DataFrame:
        is_hash = pl.col("prop").is_in(documents.HASHES)
        known = self.checksums.filter(pl.col("sha256").is_in(rows.filter(is_hash)["value"].implode()))
        if known.is_empty():
            return rows
        sha1 = pl.when(is_hash).then(pl.col("value").replace_strict(known["sha256"], known["sha1"], default=None))
        former = pl.coalesce("original_value", pl.when(sha1.is_not_null()).then("value"))
        return rows.with_columns(value=pl.coalesce(sha1, "value"), original_value=former)
