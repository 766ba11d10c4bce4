"""Tables as text, and as the CSV in UTF-8 that OpenAleph shows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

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


def _dialect(text: str, mime_type: str) -> dict[str, Any]:
    """Commas may be those of decimals, so they come last. Quotes that don't pair up are text."""
    if mime_type == kinds.SHEET:
        return {}
    start = text[:100_000].splitlines()[:20]
    found: dict[str, Any] = {"delimiter": max("\t;|,", key=lambda it: sum(it in line for line in start))}
    try:
        deque(csv.reader(io.StringIO(text, newline=""), strict=True, **found), 0)
    except csv.Error:
        return found | {"quoting": csv.QUOTE_NONE}
    return {} if found["delimiter"] == "," or found["delimiter"] not in text else found


def read(reading: Reading) -> None:
    content, text = reading.content, plain.decoded(reading)
    content.pages, dialect = [text], _dialect(text, content.mime_type)
    content.add(rowCount=sum(1 for _ in csv.reader(io.StringIO(text.rstrip("\r\n"), newline=""), **dialect)))
    if dialect or reading.path.read_bytes() != text.encode(errors="replace"):
        content.table = reading.write(as_csv(csv.reader(io.StringIO(text, newline=""), **dialect)))
