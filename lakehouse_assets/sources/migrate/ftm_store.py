"""A table of followthemoney-store: one row for each fragment of an entity, with its origin."""

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

import polars as pl

from lakehouse_assets import streams
from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.readers import entity_lines
from lakehouse_assets.readers.rows import ENTITY_TIMES
from lakehouse_assets.sources.migrate import database, origins, transfer
from lakehouse_assets.sources.migrate.database import SqlStore
from lakehouse_assets.sources.migrate.report import Migrated
from lakehouse_assets.sources.migrate.transfer import Census, Portion, Stock
from lakehouse_assets.statements.ranges import Range

PIECE_FRAGMENTS = 500_000
_COLUMNS = {"id", "origin", "fragment", "timestamp", "entity"}
_PREFIX = "ftm_"
_NO_ORIGIN = "null"
_FIRST_ROWS, _MOST_ROWS = 256, 20_000


def _choose(store: SqlStore, wanted: str | None, dataset: str) -> str:
    tables = sorted(name for name, columns in store.tables().items() if columns >= _COLUMNS)
    if not tables:
        raise NotFound(f"{store.place} has no followthemoney-store table: give the database of FTM_STORE_URI.")
    for name in (wanted or dataset, _PREFIX + (wanted or dataset)):
        if name in tables:
            return name
    if wanted is None and len(tables) == 1:
        return tables[0]
    listed = ", ".join(tables[:20]) + (f" and {len(tables) - 20:,} more" if len(tables) > 20 else "")
    raise NotFound(f'{store.place} has no table "{wanted or _PREFIX + dataset}": pass --table with one of {listed}.')


class FragmentTable:
    def __init__(self, store: SqlStore, name: str) -> None:
        self.store, self.name = store, name
        self._quoted = '"{}"'.format(name.replace('"', '""'))

    def census(self) -> Census:
        by_origin = self.store.rows(f'SELECT origin, count(*), max("timestamp") FROM {self._quoted} GROUP BY origin')
        stocks: dict[str, Stock] = {}
        for given, count, latest in sorted(by_origin):
            origin = "" if given == _NO_ORIGIN else given
            known = stocks.get(origin, Stock(0, ""))
            stocks[origin] = Stock(known.fragments + count, fingerprint(known.stamp, count, latest))
        return Census(stocks, self.store.rows(f"SELECT count(DISTINCT id) FROM {self._quoted}")[0][0])

    def _select(self, columns: str, origin: str, within: Range) -> tuple[str, dict[str, str | None]]:
        conditions = ["(origin = :origin OR origin = :alias)"]
        conditions += [] if within.low is None else ["id >= :low"]
        conditions += [] if within.high is None else ["id < :high"]
        parameters = {"origin": origin, "alias": origin or _NO_ORIGIN, **within._asdict()}
        return f"SELECT {columns} FROM {self._quoted} WHERE {' AND '.join(conditions)}", parameters

    def pieces(self, origin: str, stock: Stock) -> list[Range]:
        """Cut in the database's own order of ids, which its index follows."""
        edges: list[str | None] = [None]
        for _ in range((stock.fragments - 1) // PIECE_FRAGMENTS):
            query, parameters = self._select("id", origin, Range(edges[-1]))
            found = self.store.rows(f"{query} ORDER BY id LIMIT 1 OFFSET {PIECE_FRAGMENTS}", **parameters)
            if not found or found[0][0] == edges[-1]:
                break
            edges.append(found[0][0])
        return [Range(*pair) for pair in pairwise([*edges, None])]

    def read(self, origin: str, within: Range) -> Iterator[pl.DataFrame]:
        selected = 'id, fragment, CAST("timestamp" AS TEXT), CAST(entity AS TEXT)'
        query, parameters = self._select(selected, origin, within)
        columns = dict.fromkeys(["entity_id", "fragment", "timestamp", "entity"], pl.String)
        size = _FIRST_ROWS
        with closing(self.store.cursor(query, **parameters)) as cursor:
            while fetched := cursor.fetchmany(size):
                # `zip(*fetched)` makes an iterator for each row, which keeps the garbage collector busy.
                by_column = [[row[place] for row in fetched] for place in range(len(columns))]
                rows = pl.DataFrame(by_column, columns, orient="col")
                yield rows
                # A fragment is anything from one name to a whole book.
                fitting = int(len(rows) * streams.BLOCK_BYTES / max(rows.estimated_size(), 1))
                size = max(1, min(fitting, 8 * size, _MOST_ROWS))

    def block(self, origin: str, rows: pl.DataFrame) -> Portion:
        """The store keeps an entity's JSON without its id. With it, a row is a line like any other."""
        entity = pl.col("entity").fill_null("null")
        opening = pl.struct(id="entity_id").struct.json_encode().str.strip_suffix("}")
        rest = pl.when(entity.str.starts_with('{"')).then(entity.str.strip_prefix("{"))
        text = pl.concat_str(opening, rest.otherwise(pl.lit('"entity":') + entity + "}"), separator=",")
        raw = entity_lines.read(rows.select("line", text=text, is_text=True))

        seen = pl.col("timestamp").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        known = rows.select(origins.sources(origin, rows["fragment"]), first_seen=seen, last_seen=seen)
        first = rows["line"][0]
        raw.entities = [it.drop(ENTITY_TIMES, strict=False).hstack(known[it["line"] - first]) for it in raw.entities]
        raw.statements = [found.with_columns(known["source"].gather(found["line"] - first)) for found in raw.statements]
        return Portion(raw, rows.select("line", "entity_id", known["source"]), len(rows))


def migrate(dataset: DatasetFolder, source: str, table: str | None, *, replace: bool, allow_shrink: bool) -> Migrated:
    migrated = Migrated()
    with database.connect(source) as store:
        name = _choose(store, table, dataset.name)
        with dataset.create().lock("migrate"):
            transfer.claim(dataset, fingerprint(store.place, name), name, replace=replace)
            transfer.run(dataset, FragmentTable(store, name), migrated, allow_shrink=allow_shrink)
    return migrated
