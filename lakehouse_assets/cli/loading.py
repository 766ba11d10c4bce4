"""Commands that put data into a dataset."""

import shutil
import sys
from dataclasses import asdict

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import dataset_command, open_dataset
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.progress import counted


@dataset_command(
    "import", "lakehouse import register entities.ftm.json", "ftm map m.yml | lakehouse import register - --replace"
)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--origin", metavar="NAME", help="Where the data is from. Default: import.")
@click.option("--replace", is_flag=True, help="Retract what this origin no longer says.")
@click.option("--strict", is_flag=True, help="Take all or nothing.")
@click.option("--allow-shrink", is_flag=True, help="Let --replace leave less than half, or lose values to rejects.")
def import_(name: str, files: tuple[str, ...], origin: str | None, **options: bool) -> None:
    """Import entities or statements.

    Takes JSON, CSV, pack and parquet, plain or compressed. A FILE of - is stdin.
    """
    dataset = open_dataset(name)
    written = dataset.import_files(*files, origin=origin, **options)
    output.say(f"{name}: {written}.")
    output.rejects(dataset.rejects(origin or "import")[-1:] if written.rejected else [])


@dataset_command("add", "lakehouse add leak ./mailbox report.pdf")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def add(name: str, paths: tuple[str, ...]) -> None:
    """Put files and folders into the archive."""
    added = open_dataset(name).add(*paths)
    output.say(f"{name}: {counted(added.new, 'file')} added, {added.known:,} already there.")
    if added.unreadable:
        raise InvalidInput(
            f"{counted(len(added.unreadable), 'path')} could not be read: {'; '.join(added.unreadable[:10])}."
        )


@dataset_command("map", "lakehouse map register officers.csv officers.yml")
@click.argument("table")
@click.argument("mapping")
def map_(name: str, table: str, mapping: str) -> None:
    """Archive a table, and store its mapping.

    The mapping is tried on the first rows at once, and a few entities are shown. `make` maps the whole table.
    """
    stored = open_dataset(name).map(table, mapping)
    output.records(stored.preview)
    for reject in stored.rejects:
        output.say(f"Will be rejected: {reject}.")
    read_as = f", read as {stored.encoding}" if stored.encoding not in (None, "utf-8", "utf-8-sig") else ""
    output.say(f"{name}: stored as origin {stored.origin}{read_as}. `lakehouse make {name}` maps the whole table.")


@dataset_command("files", "lakehouse files leak")
def files(name: str) -> None:
    """List the archived files."""
    output.records(map(asdict, open_dataset(name).files()), ["checksum", "size", "path"])


@dataset_command("cat", "lakehouse cat leak 2aae6c35c94fcfb415dbe95f408b9ce91ee846ed > report.pdf")
@click.argument("checksum")
@click.option("--text", is_flag=True, help="Give the extracted text instead.")
def cat(name: str, checksum: str, text: bool) -> None:
    """Write an archived file to stdout."""
    dataset = open_dataset(name)
    with dataset.open(checksum) as blob:
        if not text:
            shutil.copyfileobj(blob, sys.stdout.buffer)
        elif (extracted := dataset.text(checksum)) is None:
            raise NotFound(f"{checksum} has no text yet: `lakehouse make {name}` extracts it.")
        else:
            click.echo(output.printable(extracted) if sys.stdout.isatty() else extracted)
