"""Commands that search a dataset, and keep its indexes."""

from dataclasses import asdict

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import dataset_command, open_dataset


@dataset_command(
    "search", 'lakehouse search leak "muller zurich"', "lakehouse search register Путин --schema LegalEntity"
)
@click.argument("query", metavar="QUERY", nargs=-1, required=True)
@click.option("--schema", metavar="NAME", help="Only this schema and its descendants.")
@click.option("--limit", type=click.IntRange(min=1), default=20, metavar="N", help="The most hits. Default: 20.")
def search(name: str, query: tuple[str, ...], schema: str | None, limit: int) -> None:
    """Find entities and document text.

    Every word must occur, in any case, with any accents and in any script.
    """
    hits = open_dataset(name).search(" ".join(query), schema, limit)
    output.records(map(asdict, hits), ["id", "schema", "caption", "snippet"])
    if not hits:
        output.say(f"{name}: nothing matches.")


@dataset_command("index", "lakehouse index leak", "lakehouse index leak --url http://localhost:9200")
@click.option("--url", metavar="URL", help="An OpenSearch or Elasticsearch server. Default: search.url in config.yml.")
def index(name: str, url: str | None) -> None:
    """Create or update a search index.

    Without a server, it is the embedded index that `search` uses.
    """
    output.say(f"{name}: {open_dataset(name).update_index(url)}.")


@dataset_command("claim", "lakehouse claim leak --seconds 600")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=300, help="For how long. Default: 300.")
def claim(name: str, seconds: float) -> None:
    """Take a task from the index queue.

    Prints its id, the ids of its entities, and these as they were published. An empty queue prints nothing.
    """
    dataset = open_dataset(name)
    if task := dataset.claim(seconds):
        output.document(asdict(task) | {"entities": dataset.published(task.ids)})


@dataset_command("acknowledge", "lakehouse acknowledge leak 20270104120000000000-4f2a1c9b")
@click.argument("task")
def acknowledge(name: str, task: str) -> None:
    """Remove a task that is done from the index queue."""
    open_dataset(name).acknowledge(task)
