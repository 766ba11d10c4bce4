"""Applying a mapping to files: which query reads which table, and what is wrong with the result as a whole."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.progress import counted
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.readers.rows import Checked
from lakehouse_assets.readers.table_files import open_table, unpacked
from lakehouse_assets.readers.tables import Reading, Table
from lakehouse_assets.sources.mapping.entity_ids import Keys
from lakehouse_assets.sources.mapping.language import MappingQuery
from lakehouse_assets.sources.mapping.table_mapper import TableMapper

_MANY = 10
"""Fewer entities of a kind may well all leave a list at once."""


def _stem(name: str) -> str:
    """The same table may come compressed, or as a workbook."""
    return re.sub(r"(\.[a-z][a-z0-9]{1,6})+$", "", name.rpartition("/")[2].lower())


class Mapper:
    def __init__(
        self, queries: list[MappingQuery], lookups: Lookups, records: str | None = None, *, comes_again: bool = False
    ) -> None:
        """`records` is for the queries that have none of their own."""
        self.queries, self._lookups, self._records = queries, lookups, records
        self._keys = Keys(are_steady=comes_again and not queries[0].sql)
        self.counts: Counter[str] = Counter()
        """Of the whole, and of each table, query and entity rule."""
        self.key_prefixes = list(dict.fromkeys(query.key_prefix for query in queries))
        self.encoding: str | None = None
        self.collision: str | None = None
        self.ends_open = False
        self.cut: str | None = None
        """The place at which a table breaks off in the middle of a row."""
        self._names: list[str] = []
        self._is_whole = True

    def _queries_for(self, names: Collection[str]) -> list[MappingQuery]:
        """If all queries name the same tables, the name of the one that is given does not matter."""
        if len({frozenset(query.files) for query in self.queries if query.files}) < 2:
            return self.queries
        for key in (lambda name: name.rpartition("/")[2].lower(), _stem):
            own = set(map(key, names))
            if chosen := {query.number for query in self.queries if own.intersection(map(key, query.files))}:
                return [query for query in self.queries if query.number in chosen or not query.files]
        known = ", ".join(dict.fromkeys(name for query in self.queries for name in query.files))
        raise InvalidInput(f"{min(names)}: the mapping's queries are for {known}: give the table one of these names.")

    def _tables(self, path: Path, name: str, queries: list[MappingQuery]) -> Iterator[tuple[Table, list[MappingQuery]]]:
        named = {codecs.lookup(it.reading.encoding).name: it.reading.encoding for it in queries if it.reading.encoding}
        encoding, *others = named.values() or [None]
        if others:
            raise InvalidInput(
                f"{name}: the mapping's queries read it as {encoding} and as {others[0]}: name one encoding."
            )
        groups: dict[Reading, list[MappingQuery]] = defaultdict(list)
        quotes = all(query.reading.quotes for query in queries)
        for query in queries:
            records = query.reading.records or self._records
            groups[replace(query.reading, encoding=encoding, records=records, quotes=quotes)].append(query)
        for reading, group in groups.items():
            columns = sorted({column for query in group for column in query.columns})
            yield open_table(path, name, columns, reading, [it for query in group for it in query.optional]), group

    def run(
        self,
        path: Path,
        name: str,
        *,
        aliases: Collection[str] = (),
        member: str | None = None,
        first_rows: int | None = None,
    ) -> Iterator[tuple[str, Checked]]:
        """Each block of a file, with the name of its table. Call `finish` after the last file."""
        for inner, label in unpacked(path, name, member):
            self._names.append(label)
            for table, queries in self._tables(
                inner, label, self._queries_for([label, *(aliases if label == name else ())])
            ):
                mapper = TableMapper(table, queries, self._keys, self._lookups)
                yield from ((label, checked) for checked in mapper.run(first_rows))
                self.counts += mapper.counts + Counter({f"table {label}": mapper.counts["rows"]})
                self._is_whole &= first_rows is None or mapper.counts["read"] < first_rows
                self.encoding = table.encoding or self.encoding
                self.ends_open |= table.ends_open
                self.cut = self.cut or (f"{label}, line {table.cut_line}" if table.cut_line else None)

    def finish(self) -> None:
        self.collision = self._keys.collision()
        # A SQL mapping is to give what `ftm map` gives for it, so there this is a warning.
        if self.collision and not self.queries[0].sql:
            raise InvalidInput(self.collision)
        counts = self.counts
        if self._is_whole and counts["rows"] and not counts["entities"]:
            cause = (
                "a `required` property is empty or invalid in every row"
                if counts["keyed"]
                else "the key columns are empty in every row"
                if counts["passed"]
                else "no row is well-formed and passes the `filters`"
            )
            raise InvalidInput(
                f"{self._names[0]}: the mapping makes no entity of its {counts['rows']:,} rows: {cause}."
            )

    def losses(self, last: Counter[str]) -> Iterator[str]:
        """The parts that have fallen away since a run of the same mapping gave these counts."""
        now = self.counts
        yield from (
            f"{it} has no rows any more" for it in self._names if last[f"table {it}"] and not now[f"table {it}"]
        )
        for query in self.queries:
            if last[f"rows {query.number}"] and not now[f"rows {query.number}"]:
                yield f"{', '.join(query.files) or 'The table'}, which query {query.number} reads, is missing or empty"
            for name in (rule.compiled.name for rule in query.entities):
                made, keyless = (f"{count} {query.number} {name}" for count in ("entities", "keyless"))
                if min(lost := now[keyless] - last[keyless], last[made] - now[made]) * 5 > last[made]:
                    yield f'The key of "{name}" in query {query.number} is now empty in {counted(lost, "more row")}'
                if last[made] >= _MANY and not now[made]:
                    yield f'Query {query.number} gives no "{name}", where the last edition gave {last[made]:,}'
