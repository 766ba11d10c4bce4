"""The command that moves data in from Aleph and ftm-lakehouse."""

from typing import Any

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, dataset_argument, open_dataset
from lakehouse_assets.progress import counted


@command(
    "migrate",
    "lakehouse migrate ftm-store postgresql://aleph@localhost/aleph leak --table collection_7",
    "lakehouse migrate servicelayer /data/archive leak",
    "lakehouse migrate ftm-lakehouse /data/lakehouse/register register",
)
@click.argument("kind", type=click.Choice(["ftm-store", "servicelayer", "ftm-lakehouse"]))
@click.argument("source")
@dataset_argument
@click.option("--table", metavar="NAME", help="ftm-store: the table to read. Default: ftm_DATASET, or the only one.")
@click.option("--all", "all_blobs", is_flag=True, help="servicelayer: also take blobs that no document refers to.")
@click.option("--replace", is_flag=True, help="Let this source take the place of another that was migrated here.")
@click.option("--allow-shrink", is_flag=True, help="Let a second run leave less than half of an origin.")
def migrate_(kind: str, source: str, name: str, **options: Any) -> None:
    """Move in from Aleph or ftm-lakehouse.

    SOURCE is a PostgreSQL URL or SQLite file for ftm-store, and otherwise a folder or s3://BUCKET/FOLDER.
    It is only read. Run the command again to resume, or to take what has changed.
    """
    dataset = open_dataset(name)
    migrated = dataset.migrate(kind, source, **options, check=False)
    done = [] if kind == "servicelayer" else [str(migrated.written)]
    done += [] if kind == "ftm-store" else [f"{counted(migrated.copied, 'blob')} copied"]
    output.say(f"{name}: {'; '.join(done)}.")
    output.rejects(it for it in dataset.rejects() if migrated.written.rejected and it["origin"] in migrated.origins)
    for problem in migrated.problems:
        output.say(f"Not taken: {problem}.")
    for count in migrated.counts:
        output.say(f"  {count}")
    migrated.check()
    output.say("The counts agree.")
