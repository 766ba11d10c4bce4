"""What every command shares: the lake option, an example in its help, and the dataset argument."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import lakehouse_assets

if TYPE_CHECKING:
    from lakehouse_assets.api.dataset import Dataset
    from lakehouse_assets.api.lake import Lake


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[str(option.name)] = value


def _lake_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """They may stand before or after the command's name."""
    for name, metavar, text in (
        ("--project", "FILE", "A project file, with sources and plug-ins. Default: $LAKEHOUSE_PROJECT."),
        ("--lake", "URI", "A folder or s3://BUCKET/FOLDER. Default: $LAKEHOUSE_URI, else ./lake."),
    ):
        function = click.option(name, metavar=metavar, expose_value=False, callback=_remember, help=text)(function)
    return function


dataset_argument = click.argument("name", metavar="DATASET")
user_option = click.option("--user", metavar="NAME", help="Who does this. Default: $LAKEHOUSE_USER, else your login.")
at_option = click.option("--at", metavar="VERSION|TIME", help="As it was at this version or UTC time.")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of the work, not of the alphabet."""
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@_lake_options
@click.version_option(package_name="lakehouse-assets")
def cli() -> None:
    """A FollowTheMoney data lake. `lakehouse COMMAND --help` shows an example."""


def command(name: str, *examples: str) -> Callable[[Callable[..., Any]], click.Command]:
    epilog = "\b\nExample:\n" + "\n".join(f"  {example}" for example in examples)
    return lambda function: cli.command(name, epilog=epilog)(_lake_options(function))


def dataset_command(name: str, *examples: str) -> Callable[[Callable[..., Any]], click.Command]:
    """A command whose first argument is a dataset's name."""
    return lambda function: command(name, *examples)(dataset_argument(function))


def open_lake(default: str | None = None) -> "Lake":
    given = click.get_current_context().meta
    return lakehouse_assets.Lake(given.get("lake") or os.environ.get("LAKEHOUSE_URI") or default, given.get("project"))


def open_dataset(name: str) -> "Dataset":
    return open_lake().dataset(name)
