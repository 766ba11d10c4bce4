"""Commands that build the lake, and show what was built."""

import sys

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, open_lake
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.progress import counted


@command("make", "lakehouse make register", "lakehouse make --all")
@click.argument("names", metavar="DATASET...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every dataset in the lake.")
@click.option("--force", is_flag=True, help="List the archive, map and export again, even if nothing changed.")
@click.option("--retry-failed", is_flag=True, help="Extract the documents that failed once more.")
def make(names: tuple[str, ...], everything: bool, force: bool, retry_failed: bool) -> None:
    """Run the assets and publish what changed."""
    if bool(names) == everything:
        raise InvalidInput("Say what to build: either `lakehouse make DATASET` or `lakehouse make --all`.")
    lake = open_lake()
    made = lake.make(*names, force=force, retry_failed=retry_failed, check=False)
    for name in made.published:
        index = lake.dataset(name).index() or {}
        output.say(f"{name}: {counted(index['entity_count'], 'entity', 'entities')}, version {index['version']}.")
    for kind, messages in (("Warning", made.warnings), ("Error", made.errors)):
        for message in messages:
            output.say(f"{kind}: {message}")
    sys.exit(bool(made.errors))
