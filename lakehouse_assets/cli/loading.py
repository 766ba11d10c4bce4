"""Commands that put data into a dataset."""

import shutil
import sys
from dataclasses import asdict

import click

from lakehouse_assets import sources
from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import dataset_command, open_dataset
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.progress import counted

_allow_shrink = click.option("--allow-shrink", is_flag=True, help="Take a source's edition even if it has lost much.")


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


@dataset_command("reread", "lakehouse reread leak box/scans", "lakehouse reread leak --passwords passwords.txt")
@click.argument("paths", metavar="[PATH...]", nargs=-1)
@click.option("--passwords", metavar="FILE", help="A file with one password on each line. None of them is stored.")
def reread(name: str, paths: tuple[str, ...], passwords: str | None) -> None:
    """Read documents again: those at or below these paths, or else those that failed."""
    done = open_dataset(name).reread(
        *paths, passwords=sources.ingest.settings.passwords_in(passwords) if passwords else []
    )
    for line in done.unread[:20]:
        output.say(f"Warning: {line}")
    unread = f", {len(done.unread):,} not whole" if done.unread else ""
    output.say(f"{name}: {counted(done.documents, 'document')} read{unread}. `lakehouse make {name}` publishes this.")


@dataset_command(
    "map", "lakehouse map register officers.csv officers.yml", "lakehouse map sanctions may.xlsx list.yml --source list"
)
@click.argument("table")
@click.argument("mapping")
@click.option("--source", metavar="NAME", help="Replace the last table of this source, at once and in one commit.")
@_allow_shrink
def map_(name: str, table: str, mapping: str, source: str | None, allow_shrink: bool) -> None:
    """Archive a table, and store its mapping.

    The mapping is tried on the first rows at once, and a few entities are shown. `make` maps the whole table.
    """
    stored = open_dataset(name).map(table, mapping, source, allow_shrink=allow_shrink)
    output.records(stored.preview)
    for reject in stored.rejects:
        output.say(f"{'Rejected' if source else 'Will be rejected'}: {reject}.")
    read_as = f", read as {stored.encoding}" if stored.encoding not in (None, "utf-8", "utf-8-sig") else ""
    prefixes = " and ".join(f'the key prefix "{it}"' if it else "no key prefix" for it in stored.key_prefixes)
    following = f"publishes the {stored.written}" if stored.written else "maps the whole table"
    output.say(
        f"{name}: stored as origin {stored.origin}{read_as}, with {prefixes}. `lakehouse make {name}` {following}."
    )


@dataset_command(
    "refresh", "lakehouse refresh sanctions --project project.yml", "lakehouse refresh sanctions list feed"
)
@click.argument("chosen", metavar="[SOURCE...]", nargs=-1)
@click.option("--force", is_flag=True, help="Fetch and commit even what has not changed.")
@_allow_shrink
def refresh(name: str, chosen: tuple[str, ...], force: bool, allow_shrink: bool) -> None:
    """Fetch and commit the sources that the project file declares."""
    dataset = open_dataset(name)
    done = dataset.refresh(*chosen, force=force, allow_shrink=allow_shrink, check=False)
    for each in done:
        output.say(f"Error: {each.error}" if each.error else f"{name}, {each.source}: {each.written or 'unchanged'}.")
        if each.written and each.written.rejected:
            output.rejects(dataset.rejects(each.source)[-1:])
    if any(each.written for each in done):
        output.say(f"`lakehouse make {name}` publishes this.")
    sys.exit(any(each.error for each in done))


@dataset_command("editions", "lakehouse editions sanctions")
def editions(name: str) -> None:
    """List what each named source has given, and where that is archived."""
    output.records(
        {"source": source, "time": edition.time, **file._asdict(), "url": edition.url, "mapping": edition.mapping}
        for source, found in open_dataset(name).editions().items()
        for edition in found
        for file in edition.files
    )


@dataset_command("rejects", "lakehouse rejects register", "lakehouse rejects register --by-value")
@click.option("--by-value", is_flag=True, help="Count each value, with the name of the lookup that could mend it.")
@click.option("--origin", metavar="NAME", help="Only those of this origin.")
def rejects(name: str, by_value: bool, origin: str | None) -> None:
    """List the lines and values that were refused."""
    dataset = open_dataset(name)
    if by_value:
        output.records(map(vars, dataset.rejected_values(origin)), ["count", "lookup", "value", "reason"])
    else:
        output.records(map(vars, dataset.rejected(origin)), ["origin", "file", "line", "reason"])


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
