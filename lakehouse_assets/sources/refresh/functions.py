"""Running a source that is a Python function, and keeping what it gives as a file."""

import os
import shutil
import traceback
from pathlib import Path

from lakehouse_assets.errors import InvalidInput, LakeError
from lakehouse_assets.sources import derived
from lakehouse_assets.sources.refresh.declared import Source
from lakehouse_assets.user_code import load_module


def run(source: Source, path: Path) -> str:
    """Gives the file's name."""
    place, _, name = str(source.python).rpartition(":")
    file = os.path.abspath(source.folder / place) if place.endswith(".py") else None
    try:
        module = load_module(place, source.folder)
        if not callable(function := getattr(module, name, None)):
            raise InvalidInput(f'there is no function "{name}"')
        file = module.__file__
        if (given := function()) is None:
            raise InvalidInput("it neither yields nor returns anything")
        with derived.as_input(given, name).stream as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    except (Exception, SystemExit) as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
        cause = str(error) if isinstance(error, LakeError) else f"{type(error).__name__}: {error}"
        if file and not os.path.isfile(file):
            cause = "there is no such file beside the project file"
        raise LakeError(
            f"{source.python} failed{f' in line {lines[-1]}' if lines else ''}: {cause.rstrip('.: ')}."
        ) from None
    with path.open("rb") as written:
        return f"{name}.{'parquet' if written.read(4) == b'PAR1' else 'jsonl'}"
