"""Data goes to stdout: a table on a terminal, JSON lines or CSV in a pipe. All else goes to stderr."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from lakehouse_assets.spreadsheets import FORMULA

if TYPE_CHECKING:
    import polars as pl

_TERMINAL_ROWS = 1000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Escape codes in a leaked value must not steer the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n")).encode(errors="replace").decode()


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def rejects(entries: Iterable[Mapping[str, Any]]) -> None:
    for entry in entries:
        say("\n".join(f"Rejected: {example}." for example in entry["examples"]))
        say(f"The rejects are kept in {entry['path']}.")


def _plain(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    if isinstance(value, Mapping):
        return "\n".join(f"{key}: {_cell(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "; ".join(map(_cell, value))
    return "" if value is None else printable(str(value))[:2000]


def _json(data: Any, indent: int | None = None) -> str:
    return json.dumps(data, ensure_ascii=False, indent=indent, default=_plain)


def document(data: Mapping[str, Any]) -> None:
    if sys.stdout.isatty():
        click.echo(printable(_json(data, 2)))
    else:
        lines([data])


def lines(rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        sys.stdout.buffer.write(_json(row).encode(errors="replace") + b"\n")
    sys.stdout.flush()


def table(batches: Iterable["pl.DataFrame"]) -> None:
    """As CSV, which is often opened in a spreadsheet: text that starts like a formula gets a quote mark."""
    import polars as pl

    for number, batch in enumerate(batches):
        nested = [column for column in batch if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration)]
        batch = batch.with_columns(
            pl.Series(column.name, list(map(_json, column.to_list())), pl.String) for column in nested
        )
        is_number = pl.col(pl.String).str.contains(r"^[-+][0-9.]*$")
        batch = batch.with_columns(
            pl.when(is_number).then(pl.col(pl.String)).otherwise(pl.col(pl.String).str.replace(FORMULA, "'$0"))
        )
        sys.stdout.buffer.write(batch.write_csv(include_header=not number).encode())
    sys.stdout.flush()


def records(rows: Iterable[Mapping[str, Any]], shown: Iterable[str] | None = None) -> None:
    """`shown` narrows the table to the columns that fit a screen. A pipe always gets all of them."""
    if not sys.stdout.isatty():
        lines(rows)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    first = list(islice(rows, _TERMINAL_ROWS + 1))
    if first:
        columns = list(shown or first[0])
        table = Table(box=None, pad_edge=False)
        for column in columns:
            table.add_column(Text(printable(column)), overflow="fold")
        for row in first[:_TERMINAL_ROWS]:
            table.add_row(*(Text(_cell(row.get(column))) for column in columns))
        Console().print(table)
    if len(first) > _TERMINAL_ROWS:
        say(f"These are the first {_TERMINAL_ROWS:,} rows. A pipe or a file gets them all.")
