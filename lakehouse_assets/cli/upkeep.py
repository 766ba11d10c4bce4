"""Commands that look after a dataset."""

import sys
from dataclasses import asdict

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, dataset_argument, open_dataset
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.progress import counted

_DAYS = click.FloatRange(0)


@command("compact", "lakehouse compact register --history-days 365")
@dataset_argument
@click.option("--history-days", type=_DAYS, help="Forget older history. Default: as in config.yml, else keep all.")
def compact(name: str, history_days: float | None) -> None:
    """Merge small files into a self-contained snapshot."""
    done = open_dataset(name).compact(history_days)
    kept = (
        "All history is kept" if done.history_days is None else f"History older than {done.history_days:g} days is gone"
    )
    output.say(f"{name}: {counted(done.files_before, 'statement file')} became {done.files_after:,}. {kept}.")


@command("gc", "lakehouse gc leak", "lakehouse gc leak --delete")
@dataset_argument
@click.option("--delete", is_flag=True, help="Remove the files. Without this, they are only listed.")
@click.option(
    "--grace-days", type=_DAYS, default=7, show_default=True, help="Spare what was written or needed this recently."
)
def gc(name: str, delete: bool, grace_days: float) -> None:
    """List, or remove, orphans and blobs that nothing needs."""
    found = open_dataset(name).gc(delete=delete, grace_days=grace_days)
    output.records(map(asdict, found))
    outcome = "removed" if delete or not found else "can go: run this again with --delete"
    output.say(f"{name}: {counted(len(found), 'file')} of {sum(item.size for item in found):,} bytes {outcome}.")


@command("purge", "lakehouse purge leak source-17 --with-sources")
@dataset_argument
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--with-sources", is_flag=True, help="Also erase the tables, documents and dropped files that hold them.")
@click.option("--yes", is_flag=True, help="Don't ask on a terminal.")
def purge(name: str, ids: tuple[str, ...], with_sources: bool, yes: bool) -> None:
    """Erase entities or documents for good, history included.

    An ID may also be the checksum of an archived file. This can't be undone,
    and `--at` no longer reaches the time before it.
    """
    if not yes and sys.stdin.isatty() and not click.confirm(f"Erase {', '.join(ids)} from {name} for good?", err=True):
        raise InvalidInput("Nothing was erased.")
    done = open_dataset(name).purge(*ids, with_sources=with_sources)
    output.say(f"{name}: {counted(done.entities, 'entity', 'entities')} erased, and the exports rebuilt.")
    for source in done.sources:
        output.say(
            f"Erased too: {source}" if with_sources else f"Still held by {source}: --with-sources erases that too."
        )
    for other in done.others:
        output.say(f"An erased name is also in a value of the entity {other}: purge that too if it must go.")


@command("verify", "lakehouse verify leak")
@dataset_argument
def verify(name: str) -> None:
    """Check blobs, statements and exports against their hashes."""
    faults = open_dataset(name).verify()
    output.say("\n".join(faults) or f"{name}: blobs, statements and exports are whole.")
    sys.exit(bool(faults))
