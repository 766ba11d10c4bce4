"""Commands that change entities by hand, and take changes back."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from lakehouse_assets import sources
from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, dataset_command, open_dataset, open_lake, user_option
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.progress import counted

if TYPE_CHECKING:
    from lakehouse_assets.sources.edits.log import Edited


def _report(name: str, edited: "Edited") -> None:
    if edited.id is None:
        output.say(f"{name}: nothing to store.")
    else:
        output.say(f"{name}: {edited.written}. `lakehouse undo {name} {edited.id}` takes this back.")


@dataset_command("delete", "lakehouse delete register acme", "lakehouse delete register --origin scrape")
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option("--origin", metavar="NAME", help="Retract all that this origin says. For a mapping, remove it too.")
@user_option
def delete(name: str, ids: tuple[str, ...], origin: str | None, user: str | None) -> None:
    """Delete entities or an origin. History keeps them."""
    if bool(ids) == (origin is not None):
        raise InvalidInput("Say what to delete: either entity ids, or --origin NAME.")
    if origin is None:
        _report(name, open_dataset(name).delete(*ids, user=user))
    else:
        output.say(f"{name}: {open_dataset(name).delete_origin(origin)}.")


@dataset_command("checkout", "lakehouse checkout register work.duckdb")
@click.argument("file", metavar="FILE.duckdb")
def checkout(name: str, file: str) -> None:
    """Write a DuckDB file to edit with SQL."""
    count = counted(open_dataset(name).checkout(file), "entity", "entities")
    output.say(f"{file} has {count}. Change its table `statements`, then run `lakehouse commit {file}`.")


@command("commit", "lakehouse commit work.duckdb --user nora")
@click.argument("file", metavar="FILE.duckdb")
@user_option
def commit(file: str, user: str | None) -> None:
    """Store what was changed in a checkout.

    Without --lake or $LAKEHOUSE_URI, it goes to the lake that it came from.
    """
    uri, name = sources.edits.checkout.source_of(file)
    _report(name, open_lake(uri).dataset(name).commit(file, user))


@dataset_command("edits", "lakehouse edits register")
def edits(name: str) -> None:
    """List the edits and deletes that stand."""
    output.records(map(asdict, open_dataset(name).edits()))


@dataset_command("undo", "lakehouse undo register 20270104T120000-4f2a1c")
@click.argument("edit", required=False)
def undo(name: str, edit: str | None) -> None:
    """Take back an edit or delete; by default the last."""
    undone = open_dataset(name).undo(edit)
    output.say(f"{name}: {undone.id} is undone; {undone.written}.")
