"""Moving in from Aleph and ftm-lakehouse. A source is only read, and a second run changes only what it changed."""

import os
from dataclasses import asdict

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import jobs
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.sources.migrate import ftm_lakehouse, ftm_store, servicelayer
from lakehouse_assets.sources.migrate.report import Count, Migrated

__all__ = ["Count", "Migrated", "migrate"]

_OPTIONS = {
    "ftm-store": {"--table", "--replace", "--allow-shrink"},
    "servicelayer": {"--all"},
    "ftm-lakehouse": {"--replace", "--allow-shrink"},
}


def migrate(
    dataset: DatasetFolder,
    kind: str,
    source: str | os.PathLike[str],
    *,
    table: str | None = None,
    all_blobs: bool = False,
    replace: bool = False,
    allow_shrink: bool = False,
    check: bool = True,
) -> Migrated:
    """Take what `source` holds. With `check`, counts that differ at the end are an error."""
    if kind not in _OPTIONS:
        raise InvalidInput(f"There is no such kind of source: give one of {', '.join(_OPTIONS)}.")
    given = {"--table": table, "--all": all_blobs, "--replace": replace, "--allow-shrink": allow_shrink}
    if stray := [option for option, value in given.items() if value and option not in _OPTIONS[kind]]:
        raise InvalidInput(f"{stray[0]} does not apply to {kind}: leave it out.")
    uri = os.fspath(source)
    if kind == "ftm-store":
        migrated = ftm_store.migrate(dataset, uri, table, replace=replace, allow_shrink=allow_shrink)
    elif kind == "servicelayer":
        migrated = servicelayer.migrate(dataset, uri, everything=all_blobs)
    else:
        migrated = ftm_lakehouse.migrate(dataset, uri, replace=replace, allow_shrink=allow_shrink)
    counts = [asdict(count) for count in migrated.counts]
    jobs.record(dataset.storage, "migration", kind=kind, copied=migrated.copied, counts=counts)
    return migrated.check() if check else migrated
