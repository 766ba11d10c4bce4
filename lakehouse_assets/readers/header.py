"""Finding a table's header, by the columns that are looked for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from followthemoney.util import sanitize_text

from lakehouse_assets import limits
from lakehouse_assets.errors import InvalidInput

SEARCHED_ROWS = 50


def fold(name: str) -> str:
    return " ".join((sanitize_text(name) or "").casefold().split())


@dataclass(frozen=True)
class Header:
    cells: Sequence[str]
    row: int
    """How many rows stand above it."""
    matches: int

    @property
    def merit(self) -> tuple[int, int, int]:
        return self.matches, sum(map(bool, self.cells)), -self.row

    def positions(self, wanted: Iterable[str], name: str) -> dict[str, int]:
        """Where each wanted column is. One that the table lacks is left out."""
        if len(self.cells) > limits.TABLE_COLUMNS:
            raise InvalidInput(f"{name} has more than the limit of {limits.TABLE_COLUMNS:,} columns.")
        folded, found = [fold(cell) for cell in self.cells], {}
        for column in wanted:
            places = [place for place, cell in enumerate(self.cells) if cell == column]
            places = places or [place for place, cell in enumerate(folded) if cell == fold(column)]
            if len(places) > 1:
                raise InvalidInput(f'{name}: the header has the column "{column}" twice: rename one of them.')
            if places:
                found[column] = places[0]
        return found

    def __str__(self) -> str:
        named = [" ".join(cell.split())[:60] for cell in self.cells if cell]
        return ", ".join(named[:40]) or "no columns"


def find(rows: Iterable[Sequence[str]], wanted: Collection[str]) -> Header:
    """The first row that names the most wanted columns. A title above it names none."""
    folded = set(map(fold, wanted))
    headers = [Header(cells, row, len(folded & set(map(fold, cells)))) for row, cells in enumerate(rows)]
    if any(header.matches for header in headers):
        return max(headers, key=lambda header: header.matches)
    return max(headers, key=lambda header: header.merit, default=Header([], 0, 0))
