"""Commands that search a dataset, and keep its indexes."""

from dataclasses import asdict

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, dataset_argument, open_dataset


@command("search", 'lakehouse search leak "muller zurich"', "lakehouse search register Путин --schema LegalEntity")
@dataset_argument
@click.argument("query", metavar="QUERY", nargs=-1, required=True)
@click.option("--schema", metavar="NAME", help="Only this schema and its descendants.")
@click.option("--limit", type=click.IntRange(min=1), default=20, metavar="N", help="The most hits. Default: 20.")
def search(name: str, query: tuple[str, ...], schema: str | None, limit: int) -> None:
    """Find entities and document text.

    Every word must occur, in any case, with any accents and in any script.
    """
    from lakehouse_assets.exports import search

    hits = search.search(open_dataset(name).folder, " ".join(query), schema, limit)
    output.records(map(asdict, hits), ["id", "schema", "caption", "snippet"])
    if not hits:
        output.say(f"{name}: nothing matches.")


@command("index", "lakehouse index leak", "lakehouse index leak --url http://localhost:9200")
@dataset_argument
@click.option("--url", metavar="URL", help="An OpenSearch or Elasticsearch server. Default: search.url in config.yml.")
def index(name: str, url: str | None) -> None:
    """Create or update a search index.

    Without a server, it is the embedded index that `search` uses.
    """
    from lakehouse_assets.exports import search

    output.say(f"{name}: {search.update(open_dataset(name).folder, url)}.")
