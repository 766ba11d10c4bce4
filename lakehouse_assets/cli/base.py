"""What every command shares: the lake option, an example in its help, and the dataset argument."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from lakehouse_assets.api.dataset import Dataset
    from lakehouse_assets.api.lake import Lake


def _remember_lake(context: click.Context, _: click.Parameter, uri: str | None) -> None:
    if uri is not None:
        context.meta["lake"] = uri


_lake_option = click.option(
    "--lake",
    metavar="URI",
    expose_value=False,
    callback=_remember_lake,
    help="A folder or s3://BUCKET/FOLDER. Default: $LAKEHOUSE_URI, else ./lake.",
)
dataset_argument = click.argument("name", metavar="DATASET")
at_option = click.option("--at", metavar="VERSION|TIME", help="As it was at this version or UTC time.")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of the work, not of the alphabet."""
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@_lake_option
@click.version_option(package_name="lakehouse-assets")
def cli() -> None:
    """A FollowTheMoney data lake. `lakehouse COMMAND --help` shows an example."""


def command(name: str, *examples: str) -> Callable[[Callable[..., Any]], click.Command]:
    epilog = "\b\nExample:\n" + "\n".join(f"  {example}" for example in examples)
    return lambda function: cli.command(name, epilog=epilog)(_lake_option(function))


def open_lake() -> "Lake":
    from lakehouse_assets.api.lake import Lake

    return Lake(click.get_current_context().meta.get("lake"))


def open_dataset(name: str) -> "Dataset":
    return open_lake().dataset(name)
