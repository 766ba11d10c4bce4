"""Cheap answers to "has this part of a dataset changed since it was last worked on?"."""

from typing import Any

from lakehouse_assets.lake import inputs, layout
from lakehouse_assets.lake.archive import Archive, Holding
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.storage import Entry
from lakehouse_assets.lake.tags import fingerprint

ARCHIVE, MAPPINGS, CONFIG = "archive", "mappings", "config"
PUBLISHED_TAG = "exports/entities"


def archive_fingerprint(holdings: dict[str, Holding]) -> str:
    return fingerprint(sorted((key, holding.has_blob, sorted(holding.file_ids)) for key, holding in holdings.items()))


def observe_archive(dataset: DatasetFolder, *, force: bool = False) -> dict[str, Any]:
    """List the archive. A large one in S3 is listed only when its marker has moved."""
    known, archive = dataset.tags.get(ARCHIVE), Archive(dataset)
    marker = dataset.tags.marker(ARCHIVE)
    holdings = archive.holdings() if force or known.get("marker") != marker else archive.holdings_if_cheap()
    if holdings is not None:
        whole = [holding for holding in holdings.values() if holding.has_blob]
        files = sum(len(holding.ids) for holding in whole)
        known = {"marker": marker, "fingerprint": archive_fingerprint(holdings), "blobs": len(whole), "files": files}
        dataset.tags.set(ARCHIVE, known)
    return known


def mapping_files(dataset: DatasetFolder) -> list[Entry]:
    folders = dataset.storage.folders(layout.MAPPINGS)
    return list(filter(None, (dataset.storage.stat(layout.mapping(folder)) for folder in folders)))


def current(dataset: DatasetFolder, part: str) -> str:
    """A value that changes whenever that part does."""
    if part == ARCHIVE:
        return dataset.tags.marker(ARCHIVE)
    if part == MAPPINGS:
        found = mapping_files(dataset)
        tables = [dataset.storage.stat(layout.blob(entry.key.split("/")[1])) for entry in found]
        return fingerprint(
            [(entry.key, entry.stamp, table and table.size) for entry, table in zip(found, tables, strict=True)]
        )
    return fingerprint(dataset.storage.read(layout.CONFIG), dataset.lake.storage.read(layout.CONFIG))


def settle(dataset: DatasetFolder, part: str, value: str) -> None:
    """Record that the part was worked on as it stood when `current` gave this value."""
    dataset.tags.set(f"settled/{part}", {"value": value})


def unsettled(dataset: DatasetFolder, part: str) -> str | None:
    value = current(dataset, part)
    return None if dataset.tags.get(f"settled/{part}").get("value", _NOTHING.get(part)) == value else value


def unpublished(dataset: DatasetFolder) -> str | None:
    """A value if statements or judgements are newer than the exports. Reads no translog."""
    published = dataset.tags.get(PUBLISHED_TAG)
    judged = inputs.judgements_fingerprint(inputs.judgement_files(dataset))
    commits = []
    for name, version in published.get("translogs", {"": -1}).items():
        storage = (dataset.lake.dataset(name) if name else dataset).storage
        is_cut_off = version >= 0 and storage.stat(layout.translog_commit(version)) is None
        # Version 0 is the empty table.
        if is_cut_off or storage.stat(layout.translog_commit(max(version, 0) + 1)):
            commits.append(max(storage.keys(f"{layout.TRANSLOG}/_delta_log"), key=_commit_order, default=""))
    is_current = not commits and published.get("judgements", judged) == judged
    return None if is_current else fingerprint(commits, judged)


def _commit_order(key: str) -> tuple[bool, str]:
    return key.endswith(".json"), key


_NOTHING = {ARCHIVE: "", MAPPINGS: fingerprint([])}
