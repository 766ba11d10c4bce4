"""index.json of a dataset and of the catalog, as followthemoney and yente load them."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from lakehouse_assets import clock
from lakehouse_assets.errors import Damaged, InvalidInput, NotFound
from lakehouse_assets.exports import artifacts, public
from lakehouse_assets.lake import config, layout, members, versions, visibility
from lakehouse_assets.lake.folder import CONFIG_TAG, DatasetFolder, LakeFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import REPORT_TAG, Releases
from lakehouse_assets.lake.storage import Download, to_json
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import threaded

# A version's own list of deltas serves those who read the catalog just before the next version came.
_LISTS_KEPT = 20
_LIST_START = to_json({"versions": {}}).partition(b":")[0]


@dataclass
class Index:
    """An index that waits to be written, while `lease` is held."""

    folder: DatasetFolder | LakeFolder
    lease: Lease
    data: dict[str, Any]
    deltas: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """The lists of deltas by their paths. None is one that goes."""
    problems: list[str] = field(default_factory=list)

    def publish(self) -> bool:
        storage, tags = self.folder.storage, self.folder.tags
        settings = storage.read(layout.CONFIG) or b""
        if (seen := tags.get(CONFIG_TAG)).get("content") != fingerprint(settings):
            versions.snapshot(storage, layout.CONFIG, settings)
        if seen.get("content") != fingerprint(settings) or "has_settings" not in seen:
            has_settings = bool(self.folder.config_data().keys() - {"title"})
            tags.set(CONFIG_TAG, {"content": fingerprint(settings), "has_settings": has_settings})
        for key, listed in self.deltas.items():
            if listed is None:
                storage.delete([key])
            elif (found := storage.read(key)) != to_json(listed):
                if found and not (tags.get(visibility.INDEX_TAG) and found.startswith(_LIST_START)):
                    versions.snapshot(storage, key.rpartition("/")[2], found)
                storage.write(key, to_json(listed), Download("application/json", "delta.json"))
        content, found = to_json(self.data), storage.read(layout.INDEX)
        if found != content:
            self.lease.confirm()
            if found and found != to_json(tags.get(visibility.INDEX_TAG)):
                # Someone else's file, which is kept.
                versions.snapshot(storage, layout.INDEX, found)
            versions.write_versioned(storage, layout.INDEX, content, "application/json")
        tags.set(visibility.INDEX_TAG, json.loads(content))
        return found != content


def withdraw(dataset: DatasetFolder) -> None:
    """Take the dataset out of the next catalog. Its index stays under versions/, even if it is someone else's."""
    if (found := dataset.storage.read(layout.INDEX)) and not dataset.tags.get(visibility.INDEX_TAG):
        versions.snapshot(dataset.storage, layout.INDEX, found)
    dataset.storage.delete([layout.INDEX, layout.tag(visibility.INDEX_TAG)])


def _kept_back(folder: DatasetFolder | LakeFolder) -> list[str]:
    if not (keys := public.metadata(folder.config().metadata)[1]):
        return []
    return [f"{folder.label}: neither a setting nor known metadata, and so not published: {', '.join(keys[:20])}."]


def check_metadata(dataset: DatasetFolder) -> dict[str, Any]:
    """What config.yml says for the index, once followthemoney has accepted it."""
    metadata = {"title": dataset.name, **public.metadata(dataset.config().metadata)[0], "name": dataset.name}
    metadata["title"] = str(metadata["title"])
    members.children(dataset)
    if dataset.tags.get("metadata").get("accepted") != fingerprint(metadata):
        from followthemoney import Dataset

        try:
            Dataset.make(json.loads(to_json(metadata)))
        except ValidationError as error:
            raise config.explain(error, dataset.label) from None
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{dataset.label} is not valid dataset metadata: {error}.") from None
        dataset.tags.set("metadata", {"accepted": fingerprint(metadata)})
    return metadata


def _base_url(dataset: DatasetFolder) -> str | None:
    own, shared = dataset.config().public_url, dataset.lake.config().public_url
    return own.rstrip("/") if own else shared and f"{shared.rstrip('/')}/{dataset.name}"


def of_dataset(dataset: DatasetFolder, lease: Lease) -> Index:
    publish, metadata, base = dataset.config().publish, check_metadata(dataset), _base_url(dataset)
    records = {artifact: dataset.tags.get(artifact.tag) for artifact in artifacts.enabled(publish)}
    entities = records[artifacts.ENTITIES]
    if not entities:
        raise NotFound(f"{dataset.name} has no exports to list yet: run `lakehouse make {dataset.name}`.")
    resources = [
        {"name": record["path"].rpartition("/")[2], "path": record["path"], "title": artifact.title}
        | {key: record[key] for key in ("checksum", "size", "mime_type", "timestamp")}
        | ({"url": f"{base}/{record['path']}"} if base else {})
        for artifact, record in records.items()
        if record
    ]
    ours = {key.rpartition("/")[2] for artifact in artifacts.ALL for key in artifact.all_keys} | {
        item["name"] for item in resources
    }
    releases = [release for release in Releases(dataset.storage).all if release.version <= entities["version"]]
    released = clock.iso(releases[-1].time) if releases else entities["timestamp"]
    if not (statistics := dataset.tags.get(REPORT_TAG).get("tally")):
        raise NotFound(f"The exports of {dataset.name} must be built again first: run `lakehouse make {dataset.name}`.")
    data: dict[str, Any] = {"name": dataset.name, "updated_at": released} | metadata | {
        "version": entities["version"],
        "last_export": released,
        "last_change": statistics.get("latest", {}).get("change"),
        "entity_count": entities["entity_count"],
        "thing_count": statistics.get("counts", {}).get("things", {}).get("total", 0),
        "document_count": statistics.get("counts", {}).get("documents", {}).get("total", 0),
        "resources": resources + [item for item in metadata.get("resources", []) if item["name"] not in ours],
        "built_from": {"translog": entities["translogs"][""], "judgements": entities["judgements"]},
    }  # fmt: skip
    if children := members.children(dataset):
        data |= {"type": "collection", "children": children}
    if below := {name: version for name, version in entities["translogs"].items() if name}:
        data["built_from"]["children"] = below
    paths = {release.version: layout.delta(release.version) for release in releases if release.has_delta}
    urls = {version: f"{base}/{path}" if base else path.removeprefix("exports/") for version, path in paths.items()}
    deltas: dict[str, dict[str, Any] | None] = {layout.DELTA_INDEX: {"versions": urls}}
    if base:
        own = layout.delta_list(entities["version"])
        data |= {"index_url": f"{base}/{layout.INDEX}", "delta_url": f"{base}/{own}"}
        deltas[own] = {"versions": urls}
        deltas |= {layout.delta_list(old.version): None for old in releases[-_LISTS_KEPT - 1 : -_LISTS_KEPT]}
    problems = _kept_back(dataset)
    if data["document_count"] and visibility.declared(dataset) is None:
        problems.append(
            "It has documents, and so is kept out of the public catalog: "
            "say `publish: {catalog: true}` or `publish: {catalog: false}` in its config.yml."
        )
    return Index(dataset, lease, data, deltas, problems)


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


def of_catalog(lake: LakeFolder, lease: Lease) -> Index:
    listed = {}
    with suppress(Damaged, KeyError, TypeError):
        last = lake.tags.get(visibility.INDEX_TAG) or lake.storage.read_json(layout.INDEX)
        listed = {entry["name"]: entry for entry in last["datasets"]}
    metadata = public.metadata(lake.config().metadata)[0]
    workers = 16 if lake.storage.is_remote else 1
    found = list(threaded(lambda name: _entry(lake, name, listed), lake.names(), workers))
    datasets = [public.catalog_entry(entry) for entry, _ in found if entry]
    data = metadata | {"datasets": datasets}
    data.pop("updated_at", None)
    if exported := [entry["last_export"] for entry in datasets if "last_export" in entry]:
        data["updated_at"] = max(exported)
    return Index(lake, lease, data, problems=[*(problem for _, problem in found if problem), *_kept_back(lake)])
