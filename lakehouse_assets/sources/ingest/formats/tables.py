"""Tables as text, and as the CSV in UTF-8 that OpenAleph shows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from lakehouse_assets import limits
from lakehouse_assets.parallel import batched
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.formats import plain
from lakehouse_assets.sources.ingest.reading import Reading, flat
from lakehouse_assets.spreadsheets import FORMULA

Rows = Iterable[Sequence[str]]
# A negative number and a phone number begin like a formula, but can't call anything.
_RUNS = re.compile(rf"(?={FORMULA})(?![-+][\d\s.,()/%-]*$)")

csv.field_size_limit(limits.TEXT_BYTES)


def as_csv(rows: Rows) -> Iterator[bytes]:
    for batch in batched(rows, 1000):
        safe = ([f"'{cell}" if cell and _RUNS.match(cell) else cell for cell in row] for row in batch)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(safe)
        yield text.getvalue().encode(errors="replace")


def noting(rows: Rows, lines: list[str]) -> Iterator[Sequence[str]]:
    """Passes the rows on, and keeps their text."""
    size = 0
    for row in rows:
        lines.append(line := "\t".join(filter(None, row)))
        plain.check_size(size := size + len(line))
        yield row


def add_sheet(reading: Reading, name: str, rows: Rows) -> str:
    """Makes it a child of the workbook, and gives its text."""
    lines = [name]
    with reading.part(f'The sheet "{name}"'):
        reading.add_member(f"{flat(name)}.csv", as_csv(noting(rows, lines)), kinds.SHEET)
    return "\n".join(filter(None, lines))


def read(reading: Reading) -> None:
    content, text = reading.content, plain.decoded(reading)
    content.pages, start = [text], text[:100_000].splitlines()[:20]
    separator = (
        "," if content.mime_type == kinds.SHEET else max(",;\t|", key=lambda it: sum(it in line for line in start))
    )
    # A file that is no proper table is still read as text.
    with suppress(csv.Error):
        content.add(rowCount=sum(1 for _ in csv.reader(io.StringIO(text, newline=""), delimiter=separator)))
        if separator != "," or content.properties["encoding"][0] not in ("utf-8", "ascii"):
            content.table = reading.write(as_csv(csv.reader(io.StringIO(text, newline=""), delimiter=separator)))
