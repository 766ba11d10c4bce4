"""The entry point, and how errors reach the user."""

import atexit
import gc
import logging
import sys
from importlib import import_module

from lakehouse_assets.cli.base import cli
from lakehouse_assets.errors import LakeError, disk_errors

_MODULES = ("loading", "building", "query", "searching", "matching", "editing", "upkeep", "migrating", "models")


def main() -> None:
    # Loading the libraries makes millions of objects that never become garbage.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    for name in _MODULES:
        import_module(f"lakehouse_assets.cli.{name}")
    handler = logging.StreamHandler()
    logger = logging.getLogger("lakehouse")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # Libraries log what the commands report themselves.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        with disk_errors("The lake or the temporary folder"):
            cli(prog_name="lakehouse")
    except LakeError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
