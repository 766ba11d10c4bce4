"""Commands that build the lake, and show what was built."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, open_lake
from lakehouse_assets.errors import InvalidInput, LakeError
from lakehouse_assets.progress import counted

if TYPE_CHECKING:
    from lakehouse_assets.api.lake import Lake


@command("make", "lakehouse make register", "lakehouse make --all")
@click.argument("names", metavar="DATASET...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every dataset in the lake.")
@click.option("--force", is_flag=True, help="Check every file, map and export again. Publishes after a repair.")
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


@command("ui", "lakehouse ui --port 3000")
@click.option("--host", default="127.0.0.1", show_default=True, help="The UI has no login: keep it private.")
@click.option("--port", default=3000, type=click.IntRange(1, 65535), show_default=True)
def ui(host: str, port: int) -> None:
    """Start the Dagster UI, and the sensors that keep the lake built."""
    lake = open_lake()
    message = f"Serving {lake.uri} at http://{host}:{port} in a few seconds. Ctrl-C stops."
    lake.ui(host, port, lambda home: output.say(f"{message} Run history and dagster.log are in {home}."))


def _overview(lake: "Lake") -> Iterator[dict[str, Any]]:
    for name in lake.names():
        try:
            dataset = lake.dataset(name)
            index, status = dataset.index() or {}, "published" if dataset.is_published() else "needs make"
            status += "".join(f"; its last build failed: {problem}" for problem in dataset.problems()[:1])
        except LakeError as error:
            index, status = {}, str(error)
        yield {"name": name, **{key: index.get(key) for key in ("title", "entity_count", "version")}, "status": status}
    for name, reason in lake.ignored().items():
        yield {"name": name, **dict.fromkeys(("title", "entity_count", "version")), "status": f"no dataset: {reason}"}


@command("ls", "lakehouse ls", "lakehouse ls register --versions")
@click.argument("name", metavar="[DATASET]", required=False)
@click.option("--versions", is_flag=True, help="List the dataset's versions instead of its files.")
def ls(name: str | None, versions: bool) -> None:
    """List the datasets, or the files that one publishes."""
    lake = open_lake()
    if name is None:
        if not lake.names():
            output.say(f"{lake.uri} has no datasets yet: `lakehouse import`, `map` or `add` starts one.")
        output.records(_overview(lake))
        return
    dataset = lake.dataset(name)
    index = dataset.index() or {}
    if versions:
        output.records({"version": release.version, **release.changes} for release in dataset.versions())
    else:
        files = (
            item | {"location": dataset.folder.storage.locate(item["path"])}
            for item in index.get("resources", [])
            if "path" in item
        )
        output.records(files, ["location", "size"])
    if not dataset.is_published():
        output.say(f"{name} has changes that are not published: run `lakehouse make {name}`.")
