"""Any file of entities or statements, told apart by its content and not its name."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from followthemoney.statement.serialize import LEGACY_PACK_COLUMNS

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import threaded
from lakehouse_assets.readers import date_order, entity_lines, json_values, rows
from lakehouse_assets.readers.rows import STATEMENT_FIELDS, Checked, Raw

if TYPE_CHECKING:
    from lakehouse_assets.readers.lookups import Lookups

_NEEDED = ("entity_id", "prop", "value")
_PACK = [*LEGACY_PACK_COLUMNS, "id"]
_PARQUET_BATCH = 50_000
Step = Callable[[], Raw]


def read(
    stream: BinaryIO,
    name: str,
    *,
    own_origins: bool = True,
    lookups: "Lookups | None" = None,
    advance: Callable[[int], object] = int,
) -> Iterator[Checked]:
    head, content = streams.peek(streams.blocks(stream, name, advance))
    if head.startswith(b"PAR1"):
        steps = _parquet(content, name)
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF")):
        raise InvalidInput(f"{name} is a document or workbook: use `lakehouse add`, or `lakehouse map` for a table.")
    else:
        steps = _text(head, content, name)
    return date_order.settled(
        threaded(lambda step: rows.check(step(), own_origins, defers=True, lookups=lookups), steps)
    )


def _text(head: bytes, content: Iterator[bytes], name: str) -> Iterator[Step]:
    encoding = json.detect_encoding(head)
    start = head[: 1 << 16].decode(encoding, "replace").lstrip()
    if not start or start[0] in "{[" or any(line.startswith('{"') for line in start.splitlines()[:3]):
        head, content = streams.peek(streams.as_utf8(content, encoding, name))
        if json_values.is_spread(head):
            yield from (partial(entity_lines.read, lines) for lines in json_values.as_lines(content, name))
        else:
            ending = b"\r" if b"\n" not in head and b"}\r{" in head else b"\n"
            blocks = streams.whole_lines(content, name, ending, limits.ENTITY_BYTES)
            yield from (partial(_json_block, *block, ending) for block in blocks)
    else:
        yield from _table(head, content, name)


def _json_block(number: int, block: bytes, ending: bytes) -> Raw:
    return entity_lines.read(streams.split(number, block, ending))


def _table(head: bytes, content: Iterator[bytes], name: str) -> Iterator[Step]:
    from lakehouse_assets.readers.delimited import Delimited
    from lakehouse_assets.readers.encodings import encoding_of_lines

    table = Delimited(streams.as_utf8(content, encoding_of_lines([head]), name), name, STATEMENT_FIELDS, exact=True)
    cells = table.header.cells
    if table.header.matches < len(_NEEDED) and len(LEGACY_PACK_COLUMNS) <= len(cells) <= len(_PACK) and ":" in cells[1]:
        table.without_header(_PACK[: len(cells)])
    columns = table.header.positions(STATEMENT_FIELDS, name)
    _require(columns, name, str(table.header))
    for block in table.blocks(columns):
        is_blank = pl.all_horizontal(pl.col(_NEEDED) == "")
        is_header = pl.all_horizontal(pl.col(name) == name for name in _NEEDED)
        yield partial(Raw, block.lines, [], [block.rows.filter(~is_blank & ~is_header)], [block.problems])


def _require(columns: dict[str, int] | dict[str, str], name: str, found: str) -> None:
    if missing := [column for column in _NEEDED if column not in columns]:
        raise InvalidInput(
            f'{name} is neither entity JSON nor statements: it has no column "{missing[0]}" ({found}). '
            "For a plain table, use `lakehouse map`."
        )


def _parquet(content: Iterator[bytes], name: str) -> Iterator[Step]:
    with Scratch() as scratch:
        path = scratch.file()
        with path.open("wb") as copy:
            copy.writelines(content)
        try:
            yield from (partial(_parquet_rows, table) for table in streams.numbered(_batches(path, name)))
        except (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError) as error:
            cause = str(error).splitlines()[0]
            raise InvalidInput(f"{name} is not a whole parquet file of statements: {cause}") from None


def _batches(path: Path, name: str) -> Iterator[pl.DataFrame]:
    file = pq.ParquetFile(path)
    columns = {column.lower(): column for column in file.schema_arrow.names if column.lower() in STATEMENT_FIELDS}
    _require(columns, name, ", ".join(file.schema_arrow.names))
    for batch in file.iter_batches(_PARQUET_BATCH, columns=list(columns.values())):
        batch.validate(full=True)
        yield pl.DataFrame(batch).select(**{key: pl.col(column).cast(pl.String) for key, column in columns.items()})


def _parquet_rows(table: pl.DataFrame) -> Raw:
    return Raw(table.select("line", text=pl.struct(pl.exclude("line")).struct.json_encode()), [], [table], [])
