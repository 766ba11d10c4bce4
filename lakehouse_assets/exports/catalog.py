"""The lake's index.json, which lists every public dataset."""

from contextlib import suppress
from typing import Any

from lakehouse_assets.errors import Damaged, InvalidInput
from lakehouse_assets.exports import public
from lakehouse_assets.exports.index import Index, kept_back
from lakehouse_assets.lake import layout, members, visibility
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.tags import fingerprint

NAME = "catalog"


def inputs(lake: LakeFolder) -> str:
    """From the stamps of the config and the index of each folder that has an index."""

    def stamps(name: str) -> list[str]:
        entries = (lake.storage.stat(f"{name}/{key}") for key in (layout.INDEX, layout.CONFIG))
        return [entry.stamp if entry else "" for entry in entries]

    found = dict(zip(names := lake.names(), lake.storage.map(stamps, names), strict=True))
    return fingerprint({name: each for name, each in found.items() if each[0]}, lake.storage.read(layout.CONFIG))


def output(lake: LakeFolder) -> str:
    return entry.stamp if (entry := lake.storage.stat(layout.INDEX)) else ""


def is_stale(lake: LakeFolder) -> bool:
    built = Freshness(lake.storage)[NAME]
    return (built.inputs, built.output) != (inputs(lake), output(lake))


def _original_at_same_url(dataset: DatasetFolder) -> str | None:
    """A copied folder has the `public_url` of its original, where consumers would get the original's files."""
    url = dataset.config().public_url
    originals = map(dataset.lake.dataset, members.names_had(dataset) if url else [])
    return next(
        (each.name for each in originals if each.name != dataset.name and each.config().public_url == url), None
    )


def _entry(lake: LakeFolder, name: str, listed: dict[str, Any]) -> tuple[dict[str, Any] | None, str | None]:
    try:
        dataset = lake.dataset(name)
        index = visibility.published_index(dataset)
        if not index or not visibility.is_public(dataset, index):
            return None, None
        if original := _original_at_same_url(dataset):
            return None, f"{name} is left out, since it has the `public_url` of {original}: give it its own."
        if name not in listed and (latest := Releases(dataset.storage).latest) and latest.is_private:
            return None, f"{name} is left out, since its last version was private: run `lakehouse make {name}`."
        # A collection's last version stays in place when a child turns private, but it is listed no longer.
        for child in index.get("built_from", {}).get("children", []):
            heirs = members.now_named(lake, child)
            if not all(map(visibility.is_public, heirs)):
                return None, f'{name} is left out, since its last version holds the private "{child}".'
            if not heirs and name not in listed:
                return None, f'{name} is left out, since its last version holds "{child}", which is gone.'
        return index, None
    except (InvalidInput, Damaged) as error:
        # Its last entry stands, but a dataset that was kept out must not slip in.
        return listed.get(name), str(error)


def of(lake: LakeFolder, lease: Lease) -> Index:
    listed = {}
    with suppress(Damaged, KeyError, TypeError):
        last = lake.tags.get(visibility.INDEX_TAG) or lake.storage.read_json(layout.INDEX)
        listed = {entry["name"]: entry for entry in last["datasets"]}
    metadata = public.metadata(lake.config().metadata)[0]
    found = list(lake.storage.map(lambda name: _entry(lake, name, listed), lake.names()))
    datasets = [public.catalog_entry(entry) for entry, _ in found if entry]
    data = metadata | {"datasets": datasets}
    data.pop("updated_at", None)
    if exported := [entry["last_export"] for entry in datasets if "last_export" in entry]:
        data["updated_at"] = max(exported)
    return Index(lake, lease, data, problems=[*(problem for _, problem in found if problem), *kept_back(lake)])
