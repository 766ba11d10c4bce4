"""A read-only view of a PostgreSQL or SQLite database, fixed at one moment."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from lakehouse_assets.errors import InvalidInput, NotFound, StorageError

_FORMS = "give postgresql://USER@HOST/DATABASE, or the path of a SQLite file"
_POSTGRES_COLUMNS = """
    SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relkind IN ('r', 'p', 'v') AND pg_table_is_visible(pg_class.oid)
"""
_SQLITE_COLUMNS = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"


@dataclass
class SqlStore:
    place: str
    """Where it is, without user or password."""
    connection: Any
    is_postgres: bool

    def cursor(self, query: str, **parameters: str | None) -> Any:
        """Run a query whose parameters are written ` :name`. PostgreSQL streams only through a named cursor."""
        if not self.is_postgres:
            return self.connection.execute(query, parameters)
        cursor = self.connection.cursor("migration")
        cursor.execute(re.sub(r" :(\w+)", r" %(\1)s", query) if parameters else query, parameters or None)
        return cursor

    def rows(self, query: str, **parameters: str | None) -> list[tuple[Any, ...]]:
        with closing(self.cursor(query, **parameters)) as cursor:
            return list(cursor.fetchall())

    def tables(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for table, column in self.rows(_POSTGRES_COLUMNS if self.is_postgres else _SQLITE_COLUMNS):
            found.setdefault(table, set()).add(column)
        return found


def connect(source: str) -> AbstractContextManager[SqlStore]:
    scheme, separator, rest = source.partition("://")
    dialect = scheme.partition("+")[0] if separator else None
    if dialect in ("postgresql", "postgres"):
        return _postgres(rest)
    if dialect == "sqlite":
        return _sqlite(Path(rest.removeprefix("/").partition("?")[0]))
    if Path(source).is_file() or not re.search("[:=@]", source):
        return _sqlite(Path(source))
    # Not repeated in the message, since it may hold a password.
    raise InvalidInput(f"The source is not a followthemoney-store: {_FORMS}.")


@contextmanager
def _sqlite(path: Path) -> Iterator[SqlStore]:
    if not path.is_file():
        raise NotFound(f"{path} is not a file: {_FORMS}.")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("BEGIN")
            yield SqlStore(str(path.resolve()), connection, is_postgres=False)
    except sqlite3.Error as error:
        raise StorageError(f"{path} can't be read as SQLite ({error}): check that it is a whole store.") from None


def _login(address: str) -> dict[str, str]:
    """Take the URL apart here: libpq would quote one that it can't read, password and all."""
    credentials, _, location = address.rpartition("@")
    user, _, password = credentials.partition(":")
    try:
        if "password=" in credentials:
            raise ValueError
        url = urlsplit(f"//{location}")
        parts = {"user": user, "password": password, "host": url.hostname, "port": url.port, "dbname": url.path[1:]}
    except ValueError:
        raise InvalidInput(f"The source's URL can't be read: {_FORMS}, with the password in PGPASSWORD.") from None
    return {name: unquote(str(value)) for name, value in parts.items() if value} | dict(parse_qsl(url.query))


@contextmanager
def _postgres(address: str) -> Iterator[SqlStore]:
    try:
        import psycopg2
    except ImportError:
        raise InvalidInput("PostgreSQL needs a driver: pip install 'lakehouse-assets[migrate]'.") from None
    login = _login(address)
    place = f"postgresql://{login.get('host', '')}:{login.get('port', 5432)}/{login.get('dbname', '')}"
    try:
        with closing(psycopg2.connect(**{"connect_timeout": "30", "client_encoding": "UTF8"} | login)) as connection:
            connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
            yield SqlStore(place, connection, is_postgres=True)
    except psycopg2.Error as error:
        cause = str(error).strip().partition("\n")[0]
        cause = cause.replace(login["password"], "***") if "password" in login else cause
        raise StorageError(
            f"{place} can't be read ({cause}): check the server and login, then run this again."
        ) from None
