"""The records of a file that is a tree, such as XML or JSON, as the rows of a table."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.readers.rows import RowBlock
from lakehouse_assets.readers.tables import Table


class Records(Table):
    has_lists = True

    def __init__(self, path: Path, name: str, wanted: Collection[str], records: str, optional: Collection[str]) -> None:
        super().__init__(path, name, wanted)
        self.records, self._optional = records, optional
        self.fields: list[str] = []
        """For a message: what the first record has or, while there is none, where the file has any."""

    @abstractmethod
    def _frames(self) -> Iterator[pl.DataFrame]:
        """A cell is null if the record lacks that field, and not if it is only empty."""

    def _too_large(self) -> InvalidInput:
        return InvalidInput(
            f"{self.name}: a record, with all that its columns reach through `..`, is above the limit of "
            f"{limits.RECORD_BYTES // limits.MB} MB: name more of its parents in `records`."
        )

    def blocks(self) -> Iterator[RowBlock]:
        absent, count = [column for column in self.names if column not in self._optional], 0
        for rows in streams.numbered(filter(len, self._frames())):
            absent, count = [it for it in absent if not rows[self.names[it]].count()], count + len(rows)
            yield self._block_of(rows)
        fields = ", ".join(field[:60] for field in list(dict.fromkeys(self.fields))[:40]) or "nothing"
        if not count:
            raise InvalidInput(f"{self.name} has no record at {self.records}: it has {fields}.")
        if absent:
            raise InvalidInput(
                f'{self.name}: the mapping reads "{absent[0]}", which no record has (the first has: {fields}): '
                "mend the name, or list it under the query's `optional`."
            )
