"""Running one of this package's modules in a process of its own.

A fork would inherit the locks of polars' threads, and multiprocessing's spawn would run the caller's script again.
"""

import os
import sys


def command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def environment(**settings: str) -> dict[str, str]:
    """With this process's import path, but not its working folder."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} | settings


def last_words(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().rpartition("\n")[2]
