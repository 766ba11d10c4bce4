"""Running the queries of a SQL mapping, as followthemoney composes them. Each result becomes a parquet file."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from banal import as_bool, ensure_list
from followthemoney.exc import InvalidMapping
from followthemoney.mapping.sql import QueryTable, SQLSource
from followthemoney.util import sanitize_text

from lakehouse_assets.errors import InvalidInput, LakeError, NotFound
from lakehouse_assets.lake.config import suggestion
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.readers.number_formats import plain
from lakehouse_assets.readers.tables import BLOCK_ROWS
from lakehouse_assets.sources.mapping.language import MappingQuery

_FORMS = "give postgresql://USER@HOST/DATABASE, or the path of a SQLite file"
_READERS: dict[type, Callable[[str], Any]] = {bool: as_bool, int: int, float: float, Decimal: Decimal}
_READERS |= {date: date.fromisoformat, datetime: datetime.fromisoformat}


def _engine(address: str, folder: Path, timeout: float) -> sa.Engine:
    scheme, is_url, rest = address.partition("://")
    if not is_url or scheme.partition("+")[0] == "sqlite":
        path = folder / Path(rest.removeprefix("/").partition("?")[0] if is_url else address).expanduser()
        if not path.is_file():
            raise NotFound(f"The database is not a file: {_FORMS}.")
        uri = f"{path.resolve().as_uri()}?mode=ro"
        return sa.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(uri, timeout, uri=True), poolclass=sa.NullPool
        )
    try:
        url = sa.make_url(address)
        # With an @ that is not escaped, the rest of the password would pass for the host, and show in messages.
        if scheme.partition("+")[0] not in ("postgresql", "postgres") or rest.partition("?")[0].count("@") > 1:
            raise ValueError
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg2"),
            poolclass=sa.NullPool,
            isolation_level="REPEATABLE READ",
            execution_options={"postgresql_readonly": True},
            connect_args={"connect_timeout": max(round(timeout), 1), "client_encoding": "UTF8"},
        )
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInput(
            f"The database's URL can't be read: {_FORMS}, and write an @ in a password as %40."
        ) from None
    except ImportError:
        raise InvalidInput("PostgreSQL needs a driver: pip install 'lakehouse-assets[postgres]'.") from None


@contextmanager
def _connected(address: str, folder: Path, timeout: float) -> Iterator[sa.Connection]:
    """All queries see the database at one moment, and none can write to it."""
    try:
        with _engine(address, folder, timeout).connect() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")
            yield connection
    except sa.exc.NoSuchTableError as error:
        raise InvalidInput(f'The database has no table "{error}": mend the mapping.') from None
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
        raise LakeError(f"The database can't be read: {cause}.") from None


def _typed(column: Any, text: str) -> list[Any]:
    """A filter is kept as it was typed, and is compared as its column's type. SQLite's columns may have none."""
    with suppress(NotImplementedError, ValueError, ArithmeticError, KeyError):
        if isinstance(column.type, sa.types.NullType):
            return [text, float(text)]
        return [_READERS[column.type.python_type](text)]
    return [text]


class _Query(SQLSource):
    """On a connection of ours, and not on the one that the mapping names."""

    def __init__(self, connection: sa.Connection, query: MappingQuery) -> None:
        sql, meta = query.sql or {}, sa.MetaData()
        self.query, self.joins = cast(Any, query), sql["joins"]
        self.tables = [QueryTable(meta, cast(Any, connection), table) for table in sql["tables"]]
        self.filters, self.filters_not = (self._values(sql[key]).items() for key in ("filters", "filters_not"))

    def _values(self, given: dict[str, Any]) -> dict[str, Any]:
        def typed(column: str, value: Any) -> list[Any]:
            return [it for text in ensure_list(value) for it in _typed(self.get_column(column), text)]

        return {column: None if value is None else typed(column, value) for column, value in given.items()}

    def get_column(self, ref: str | None) -> Any:
        try:
            return super().get_column(ref)
        except InvalidMapping:
            known = [name for table in self.tables for name in table.refs]
            raise InvalidInput(
                f'The mapping reads column "{ref}"{suggestion(str(ref), known)}, which the database lacks.'
            ) from None


def _texts(values: Sequence[Any], convert: Callable[[Any], Any] | None) -> pa.Array:
    def text(value: Any) -> str | None:
        # SQLite lets a column hold what its type says it can't.
        with suppress(ValueError, TypeError):
            value = convert(value) if convert else value
        # followthemoney would round to three decimals.
        return plain(value) if isinstance(value, float) else sanitize_text(value)

    kinds = {*map(type, values)} - {type(None)}
    if not convert and (kinds <= {str} or kinds == {int}):
        return pa.array(values).cast(pa.string())
    return pa.array([None if value is None else text(value) for value in values], pa.string())


def _dump(connection: sa.Connection, query: MappingQuery, path: Path) -> None:
    source, dialect = _Query(connection, query), connection.dialect
    columns = [source.get_column(name) for name in query.columns]
    converters = [
        it.type.dialect_impl(dialect).result_processor(dialect, None) if dialect.name == "sqlite" else None
        for it in columns
    ]
    raw = (
        sa.type_coerce(column.element, sa.types.NullType()).label(f"c{number}") for number, column in enumerate(columns)
    )
    select = source.apply_filters(cast(Any, sa.select(*raw).select_from(*(table.alias for table in source.tables))))
    shape = pa.schema(dict.fromkeys(query.columns, pa.string()))
    with pq.ParquetWriter(path, shape, compression="zstd") as writer:
        for rows in connection.execute(select, execution_options={"yield_per": BLOCK_ROWS}).partitions():
            writer.write_table(pa.table(list(map(_texts, zip(*rows, strict=True), converters)), schema=shape))


def dump(
    address: str, folder: Path, timeout: float, queries: list[MappingQuery], scratch: Scratch
) -> list[tuple[Path, str]]:
    if not all(query.sql for query in queries):
        raise InvalidInput("The mapping reads no database: give each query its `table` or `tables`.")
    if len({query.sql["database"] for query in queries if query.sql} - {None}) > 1:
        raise InvalidInput("The mapping's queries name different databases: make each a source of its own.")
    files = [(scratch.file(), query.files[0]) for query in queries]
    with _connected(address, folder, timeout) as connection:
        for query, (path, _) in zip(queries, files, strict=True):
            _dump(connection, query, path)
    return files
