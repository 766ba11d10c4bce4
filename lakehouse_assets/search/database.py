"""The embedded index's file: SQLite with a full-text table of terms, beside the text as it was written."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from lakehouse_assets import search
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.config import suggestion
from lakehouse_assets.parallel import batched
from lakehouse_assets.search import words
from lakehouse_assets.search.feed import Update
from lakehouse_assets.search.query import Query
from lakehouse_assets.search.results import Hit

# Raise the number when the tables change, or which values go into them.
FORMAT = f"1/{words.RULES}"
_TABLES = """
CREATE TABLE state (format TEXT, mark TEXT);
CREATE TABLE lineage (schema TEXT, ancestor TEXT COLLATE NOCASE);
CREATE TABLE entities (n INTEGER PRIMARY KEY, id TEXT UNIQUE, schema TEXT, caption TEXT, document TEXT);
CREATE TABLE texts (n INTEGER PRIMARY KEY, names TEXT, text TEXT);
CREATE VIRTUAL TABLE terms USING fts5(names, other_names, text, other_text, content='', tokenize='ascii');
"""
_TERMS = "names, other_names, text, other_text"
_SEARCH = """
SELECT n, id, schema, caption, document, -bm25(terms, 10, 8, 1, 1) AS score
FROM terms CROSS JOIN entities ON n = terms.rowid
WHERE terms MATCH :terms AND (:schema IS NULL OR schema IN (SELECT schema FROM lineage WHERE ancestor = :schema))
ORDER BY score DESC, id LIMIT :limit
"""
_BETWEEN_VALUES = "\x1f"
# A term that no word gives, so that a phrase can't run from one value into the next.
_BARRIER = " ¦ "


def _joined(values: list[str]) -> str:
    return _BETWEEN_VALUES.join([value.replace(_BETWEEN_VALUES, " ") for value in values])


def _folded(joined: str, *, is_name: bool) -> tuple[str, str]:
    if joined.isascii():
        return joined.replace(_BETWEEN_VALUES, _BARRIER), ""
    others = set(words.readings(joined) if is_name else ())
    terms = _BARRIER.join([words.fold(value, others) for value in joined.split(_BETWEEN_VALUES)])
    return terms, _BARRIER.join(sorted(others))


def _terms(number: int, names: str, text: str) -> tuple[int, str, str, str, str]:
    return number, *_folded(names, is_name=True), *_folded(text, is_name=False)


class Database:
    """A file in the lake is only ever read. One that is written is a private copy, and so needs no journal."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        is_new = writable and not path.exists()
        self._sql = sqlite3.connect(f"{path.as_uri()}?{'mode=rwc' if writable else 'mode=ro&immutable=1'}", uri=True)
        if writable:
            self._sql.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -64000")
        if is_new:
            self._sql.executescript(_TABLES)

    def close(self) -> None:
        self._sql.close()

    @property
    def mark(self) -> str | None:
        found = self._sql.execute("SELECT mark FROM state WHERE format = ?", [FORMAT]).fetchone()
        return found[0] if found else None

    def __len__(self) -> int:
        return int(self._sql.execute("SELECT count(*) FROM entities").fetchone()[0])

    def _remove(self, id: str) -> None:
        found = self._sql.execute("SELECT n, names, text FROM entities JOIN texts USING (n) WHERE id = ?", [id])
        for row in found.fetchall():
            # The full-text table keeps no copy of its terms, so it must be told which to forget.
            forget = f"INSERT INTO terms (terms, rowid, {_TERMS}) VALUES ('delete', ?, ?, ?, ?, ?)"
            self._sql.execute(forget, _terms(*row))
            self._sql.execute("DELETE FROM entities WHERE n = ?", row[:1])
            self._sql.execute("DELETE FROM texts WHERE n = ?", row[:1])

    def apply(self, changes: Iterable[Update]) -> None:
        """Apply changes, of which no two are about the same entity."""
        (number,) = self._sql.execute("SELECT coalesce(max(n), 0) FROM entities").fetchone()
        is_empty = number == 0
        for batch in batched(changes, 200):
            heads, texts = [], []
            for id, entity in batch:
                if not is_empty:
                    self._remove(id)
                if entity is not None:
                    number += 1
                    document = entity["properties"].get("document", [None])[0] if entity["schema"] == "Page" else None
                    names, others = search.fields.searched(entity)
                    heads.append((number, id, entity["schema"], entity["caption"], document))
                    texts.append((number, _joined(names), _joined(others)))
            self._sql.executemany("INSERT INTO entities VALUES (?, ?, ?, ?, ?)", heads)
            self._sql.executemany("INSERT INTO texts VALUES (?, ?, ?)", texts)
            terms = (_terms(*row) for row in texts)
            self._sql.executemany(f"INSERT INTO terms (rowid, {_TERMS}) VALUES (?, ?, ?, ?, ?)", terms)

    def finish(self, mark: str) -> None:
        # With the model's lineage at hand, a search need not wait for followthemoney to load.
        pairs = [(schema, ancestor) for schema, ancestors in search.fields.lineage().items() for ancestor in ancestors]
        self._sql.execute("DELETE FROM lineage")
        self._sql.executemany("INSERT INTO lineage VALUES (?, ?)", pairs)
        self._sql.execute("DELETE FROM state")
        self._sql.execute("INSERT INTO state VALUES (?, ?)", [FORMAT, mark])
        self._sql.commit()

    def _check_schema(self, schema: str) -> None:
        known = [name for (name,) in self._sql.execute("SELECT DISTINCT schema FROM lineage")]
        if not schema.isascii() or schema.lower() not in map(str.lower, known):
            raise InvalidInput(
                f'There is no schema "{schema}"{suggestion(schema, known)}: give one such as Person or Document.'
            )

    def search(self, query: Query, schema: str | None, limit: int) -> list[Hit]:
        if schema is not None:
            self._check_schema(schema)
        if not query:
            return []
        hits = []
        found = self._sql.execute(_SEARCH, {"terms": query.expression, "schema": schema, "limit": min(limit, 1 << 62)})
        for number, id, its_schema, caption, document, score in found.fetchall():
            joined = self._sql.execute("SELECT names, text FROM texts WHERE n = ?", [number]).fetchone()
            snippet = query.snippet(_BETWEEN_VALUES.join(joined).split(_BETWEEN_VALUES))
            hits.append(Hit(id, its_schema, caption, snippet or caption, float(f"{score:.4g}"), document))
        return hits
