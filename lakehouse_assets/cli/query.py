"""Commands that read a dataset as it is now, or as it was."""

import sys

import click

from lakehouse_assets import entities
from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import at_option, dataset_command, open_dataset
from lakehouse_assets.errors import NotFound


@dataset_command("get", "lakehouse get register acme", "lakehouse get register acme --statements --at 2027-01-04")
@click.argument("id_", metavar="ID")
@click.option("--statements", is_flag=True, help="Show each value's origin and dates, retracted ones too.")
@at_option
def get(name: str, id_: str, statements: bool, at: str | None) -> None:
    """Show an entity, by its id or any id merged into it."""
    dataset = open_dataset(name)
    if not statements and (entity := entities.queries.get(dataset.snapshot(at), id_)):
        output.document(entity)
        return
    history = dataset.history(id_, at)
    if history.is_empty():
        raise NotFound(
            f'{name} has no entity "{id_}"{f" at {at}" if at else ""}: `lakehouse search` finds ids by name.'
        )
    if not statements:
        raise NotFound(f'"{id_}" was deleted or is only suggested: add --statements to see who said what and when.')
    output.records(history.iter_rows(named=True), ["prop", "value", "origin", "first_seen", "deleted_at", "status"])


@dataset_command("sql", 'lakehouse sql register "SELECT schema, count(*) FROM entities GROUP BY 1"')
@click.argument("query")
@click.option("--json", "as_json", is_flag=True, help="JSON lines instead of CSV.")
@at_option
def sql(name: str, query: str, as_json: bool, at: str | None) -> None:
    """Query the views `statements` and `entities`."""
    batches = entities.sql.query(open_dataset(name).snapshot(at), query)
    if as_json or sys.stdout.isatty():
        rows = (row for batch in batches for row in batch.iter_rows(named=True))
        output.lines(rows) if as_json else output.records(rows)
    else:
        output.table(batches)
