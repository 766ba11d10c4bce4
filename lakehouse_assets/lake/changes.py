"""Cheap answers to "has this part of a dataset changed since it was last worked on?"."""

from typing import Any

from lakehouse_assets.lake import judgement_files, layout, members, visibility
from lakehouse_assets.lake.archive import Archive, Holding
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.releases import PUBLISHED_TAG
from lakehouse_assets.lake.storage import Entry
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import threaded

ARCHIVE, MAPPINGS, CONFIG, EXPORTS = "archive", "mappings", "config", "exports"
CATALOG_TAG = "settled/catalog"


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


def broken_mappings(dataset: DatasetFolder) -> dict[str, str]:
    """The error of each mapping that has one, by the checksum of its table."""
    return {checksum: state["error"] for checksum, state in dataset.tags.get(MAPPINGS).items() if "error" in state}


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
    if part == EXPORTS:
        return _exports(dataset)
    return fingerprint(dataset.name, dataset.storage.read(layout.CONFIG), dataset.lake.storage.read(layout.CONFIG))


def _exports(dataset: DatasetFolder) -> str:
    """The stamps of the files that index.json speaks for, which tell if one was removed or built alone."""
    index = dataset.tags.get(visibility.INDEX_TAG)
    if not index:
        return "unlisted" if dataset.storage.stat(layout.RELEASES) else ""
    keys = [item["path"] for item in index["resources"] if "path" in item]
    keys += [layout.INDEX, layout.DELTA_INDEX, layout.RELEASES, layout.delta(index["version"])]
    keys += [layout.delta_list(index["version"])] if "delta_url" in index else []
    return fingerprint([entry and entry.stamp for entry in map(dataset.storage.stat, keys)])


def settle(dataset: DatasetFolder, part: str, value: str) -> None:
    """Record that the part was worked on as it stood when `current` gave this value."""
    dataset.tags.set(f"settled/{part}", {"value": value})


def unsettled(dataset: DatasetFolder, part: str) -> str | None:
    value = current(dataset, part)
    return None if dataset.tags.get(f"settled/{part}").get("value", _NOTHING.get(part)) == value else value


def unpublished(dataset: DatasetFolder) -> str | None:
    """A value if statements, judgements or a child's release are newer than the exports. Reads no translog."""
    published, storage = dataset.tags.get(PUBLISHED_TAG), dataset.storage
    files = judgement_files.of(dataset)
    version = published.get("translogs", {}).get("", -1)
    is_cut_off = version >= 0 and storage.stat(layout.translog_commit(version)) is None
    # Version 0 is the empty table.
    has_moved = is_cut_off or storage.stat(layout.translog_commit(max(version, 0) + 1))
    now = {
        "translogs": {"": max(storage.keys(layout.DELTA_LOG), key=_commit_order, default="") if has_moved else version}
        | members.released(dataset).translogs,
        "judgements": judgement_files.fingerprint_of(files),
        "private": visibility.private_others(dataset, has_judgements=bool(files)),
    }
    before = {"translogs": {"": -1}, "judgements": now["judgements"], "private": []} | published
    return None if all(before[key] == value for key, value in now.items()) else fingerprint(now)


def _commit_order(key: str) -> tuple[bool, str]:
    return key.endswith(".json"), key


def catalog(lake: LakeFolder) -> dict[str, list[str]]:
    """The stamps of the config and the index of each folder that has an index. The lake's own go by no name."""

    def stamps(name: str) -> list[str]:
        entries = (lake.storage.stat(f"{name}/{key}".lstrip("/")) for key in (layout.INDEX, layout.CONFIG))
        return [entry.stamp if entry else "" for entry in entries]

    names = ["", *lake.names()]
    found = threaded(stamps, names, 16) if lake.storage.is_remote else map(stamps, names)
    return {name: each for name, each in zip(names, found, strict=True) if each[0]}


def settle_catalog(lake: LakeFolder, before: dict[str, list[str]]) -> None:
    """Record that the catalog was just written from the datasets as they stood when `catalog` gave these stamps."""
    entries = map(lake.storage.stat, (layout.INDEX, layout.CONFIG))
    lake.tags.set(CATALOG_TAG, before | {"": [entry.stamp if entry else "" for entry in entries]})


_NOTHING = {ARCHIVE: "", MAPPINGS: fingerprint([]), EXPORTS: ""}
