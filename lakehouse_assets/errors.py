"""The errors that a user can mend. Each message names the place, the cause and the remedy."""

import os
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class LakeError(Exception):
    """The root of every error that is shown as one sentence, without a traceback."""


class InvalidInput(LakeError):
    """A file, name or argument can't be used as given."""


class NotFound(LakeError):
    """A dataset, entity, version or file does not exist."""


class Conflict(LakeError):
    """Someone else changed the same thing first. Nothing was overwritten."""


class StorageError(LakeError):
    """The disk or object store failed. Running the same command again is safe."""


class Damaged(StorageError):
    """A file of the lake is gone or is not as it was written, and nothing else can give it back."""

    def __init__(self, folder: str, faults: Mapping[str, str]) -> None:
        """`faults` gives, for paths in the folder, what is wrong with each."""
        super().__init__(folder, dict(faults))
        self.folder, self.faults = folder, dict(faults)

    def __str__(self) -> str:
        named = [f"{self.folder}/{key} {cause}" for key, cause in sorted(self.faults.items())]
        more = f"; and {len(named) - 3:,} more that `lakehouse verify` lists" if named[3:] else ""
        return f"{'; '.join(named[:3])}{more}: restore from a backup, or see `lakehouse repair --help`."


@contextmanager
def plugin_errors(label: str, plugin: object) -> Iterator[None]:
    """What goes wrong in a user's stage or exporter is theirs to mend, and so is one sentence too."""
    try:
        yield
    except (Exception, SystemExit) as error:
        module = type(plugin).__module__
        if module.startswith("lakehouse_assets.") or isinstance(error, StorageError | Conflict):
            raise
        frames = [
            pair for pair in traceback.walk_tb(error.__traceback__) if pair[0].f_globals.get("__name__") == module
        ]
        place = f" at {os.path.basename(frames[-1][0].f_code.co_filename)}, line {frames[-1][1]}" if frames else ""
        cause = str(error) if isinstance(error, LakeError) else f"{type(error).__name__}: {error}"
        raise LakeError(f"{label} failed{place}: {' '.join(cause.split()).rstrip('.:')}.") from error


@contextmanager
def disk_errors(place: str) -> Iterator[None]:
    """Python, polars and DuckDB each have an error of their own for a full or failing disk."""
    try:
        yield
    except (LakeError, BrokenPipeError):
        raise
    except Exception as error:
        if isinstance(error, OSError):
            place, cause = str(error.filename or place), error.strerror or str(error)
        elif found := re.search(r"([^:]+) \(os error \d+\)|^IO Error: (.*)", str(error)):
            cause = found[1] or found[2]
        else:
            raise
        raise StorageError(f"{place}: {cause.strip().rstrip('.')}. Mend that and run this again.") from error
