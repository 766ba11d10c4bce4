"""Commands that look after a dataset."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, dataset_command, open_dataset, open_lake
from lakehouse_assets.progress import counted

if TYPE_CHECKING:
    from lakehouse_assets.api.moving import Moved
    from lakehouse_assets.api.purging import Purged

_DAYS = click.FloatRange(0)


@dataset_command("compact", "lakehouse compact register --history-days 365")
@click.option("--history-days", type=_DAYS, help="Forget older history. Default: as in config.yml, else keep all.")
def compact(name: str, history_days: float | None) -> None:
    """Merge small files into a self-contained snapshot."""
    output.say(f"{name}: {open_dataset(name).compact(history_days)}.")


@dataset_command("gc", "lakehouse gc leak", "lakehouse gc leak --delete")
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


def _show_plan(name: str, plan: "Purged", with_sources: bool) -> None:
    output.say(f"{name}: the plan is to erase {counted(plan.entities, 'entity', 'entities')}, with all history.")
    for subject in plan.erased:
        output.say(f"Erase: {subject}")
    for source in plan.sources:
        output.say(
            f"Erase too: {source}" if with_sources else f"Still held by {source}: --with-sources erases that too."
        )
    for other in plan.others:
        output.say(f"Also named by {other}: purge that too if it must go.")
    output.say(f"Publish again: {', '.join(plan.rebuild)}.")


@dataset_command(
    "purge", "lakehouse purge leak source-17 --with-sources", 'lakehouse purge leak --text "Jane Doe" --dry-run'
)
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option("--text", metavar="TEXT", help="Start from a name or an address.")
@click.option("--with-sources", is_flag=True, help="Also erase the tables, documents and dropped files that hold them.")
@click.option("--dry-run", is_flag=True, help="Only show the plan.")
@click.option("--yes", is_flag=True, help="Don't ask on a terminal.")
def purge(name: str, ids: tuple[str, ...], text: str | None, with_sources: bool, dry_run: bool, yes: bool) -> None:
    """Erase entities or documents for good, history included.

    An ID may also be the checksum of an archived file. The plan is shown first, and every trace that is left
    afterwards. This can't be undone, and `--at` no longer reaches the time before it.
    """

    def confirm(plan: "Purged") -> bool:
        _show_plan(name, plan, with_sources)
        return yes or not sys.stdin.isatty() or click.confirm("Erase this for good?", err=True)

    done = open_dataset(name).purge(*ids, text=text, with_sources=with_sources, dry_run=dry_run, confirm=confirm)
    if dry_run:
        _show_plan(name, done, with_sources)
    for warning in done.warnings:
        output.say(f"Warning: {warning}")
    for trace in done.traces:
        output.say(f"Trace: {trace}.")
    left = f"{counted(len(done.traces), 'file')} may still hold a trace" if done.traces else "The scan found no trace"
    erased = f"{counted(done.entities, 'entity', 'entities')} erased, and the exports rebuilt. {left}."
    output.say(f"{name}: {'nothing was erased, since this is a dry run.' if dry_run else erased}")


def _say_moved(outcome: str, moved: "Moved") -> None:
    for warning in moved.warnings:
        output.say(f"Warning: {warning}")
    output.say(f"{outcome}. Published again: {', '.join([*moved.rebuild, 'the catalog'])}.")


@command("rename", "lakehouse rename register company_register")
@click.argument("old")
@click.argument("new")
def rename(old: str, new: str) -> None:
    """Give a dataset another name. Its entities keep their ids and history."""
    _say_moved(f"{old} is now {new}", open_lake().rename(old, new))


@dataset_command("rm", "lakehouse rm register")
@click.option("--yes", "-y", is_flag=True, help="Don't ask.")
def rm(name: str, yes: bool) -> None:
    """Delete a dataset for good, with its files, history and search indexes."""
    lake = open_lake()

    def confirm(plan: "Moved") -> bool:
        output.say(f"Delete: {lake.uri}/{name}, with every file in it.")
        for other in plan.edited:
            output.say(f"Take it out of: {other}/config.yml.")
        for server in plan.servers:
            output.say(f"Drop its index on: {server}.")
        return yes or click.confirm(f"Remove {name} for good?", err=True)

    _say_moved(f"{name} is removed", lake.remove(name, confirm))


@dataset_command("repair", "lakehouse repair register --dry-run")
@click.option("--dry-run", is_flag=True, help="Only show what would be lost.")
def repair(name: str, dry_run: bool) -> None:
    """Go on without damaged files that no backup has.

    To restore the files that `verify` names loses nothing, so try that first. This keeps what is whole, moves the
    rest to versions/damaged/, and says what was lost. The last version stays published until you have put that
    back and run `lakehouse make DATASET --force`.
    """
    done = open_dataset(name).repair(dry_run=dry_run)
    for line in (*done.faults, *done.losses):
        output.say(line)
    if not done.faults:
        output.say(f"{name}: there is nothing to repair.")
    elif dry_run:
        output.say(f"{name}: nothing was changed, since this is a dry run.")
    else:
        output.say(f"{name}: repaired. Put back what was lost, then publish with `lakehouse make {name} --force`.")


@dataset_command("verify", "lakehouse verify leak")
def verify(name: str) -> None:
    """Check every file against its checksum."""
    faults = open_dataset(name).verify()
    output.say("\n".join(faults) or f"{name}: blobs, statements, judgements and exports are whole.")
    sys.exit(bool(faults))
