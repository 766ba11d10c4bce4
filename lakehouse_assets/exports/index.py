"""index.json of a dataset and of the catalog, as followthemoney and yente load them."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from lakehouse_assets import clock
from lakehouse_assets.errors import InvalidInput, LakeError, NotFound, StorageError
from lakehouse_assets.exports import artifacts
from lakehouse_assets.exports.publish import REPORT_TAG
from lakehouse_assets.lake import config, inputs, layout, versions
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.storage import Download, to_json
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.parallel import threaded

_CONFIG_TAG = "config"


@dataclass
class Index:
    """An index that waits to be written, while `lease` is held."""

    folder: DatasetFolder | LakeFolder
    lease: Lease
    data: dict[str, Any]
    deltas: dict[str, Any] | None = None
    problems: list[str] = field(default_factory=list)

    def publish(self) -> bool:
        storage, tags = self.folder.storage, self.folder.tags
        settings = storage.read(layout.CONFIG) or b""
        if tags.get(_CONFIG_TAG).get("content") != fingerprint(settings):
            versions.snapshot(storage, layout.CONFIG, settings)
            tags.set(_CONFIG_TAG, {"content": fingerprint(settings)})
        if self.deltas is not None and storage.read(layout.DELTA_INDEX) != to_json(self.deltas):
            storage.write(layout.DELTA_INDEX, to_json(self.deltas), Download("application/json", "delta.json"))
        if storage.read(layout.INDEX) == to_json(self.data):
            return False
        self.lease.confirm()
        return versions.write_versioned(storage, layout.INDEX, to_json(self.data), "application/json")


def check_metadata(dataset: DatasetFolder) -> dict[str, Any]:
    """What config.yml says for the index, once followthemoney has accepted it."""
    metadata = {"title": dataset.name, **dataset.config().metadata, "name": dataset.name}
    metadata["title"] = str(metadata["title"])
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
    ours = {artifact.path.rpartition("/")[2] for artifact in artifacts.ALL} | {item["name"] for item in resources}
    releases = [release for release in Releases(dataset.storage).all if release.version <= entities["version"]]
    released = clock.iso(releases[-1].time) if releases else entities["timestamp"]
    statistics = dataset.tags.get(REPORT_TAG).get("tally", {})
    data: dict[str, Any] = {"name": dataset.name, "updated_at": released} | metadata | {
        "version": entities["version"],
        "last_export": released,
        "last_change": statistics.get("latest", {}).get("change"),
        "entity_count": entities["entity_count"],
        "thing_count": statistics.get("counts", {}).get("things", {}).get("total", 0),
        "resources": resources + [item for item in metadata.get("resources", []) if item["name"] not in ours],
        "built_from": {"translog": entities["translogs"][""], "judgements": entities["judgements"]},
    }  # fmt: skip
    if children := inputs.children(dataset):
        data |= {"type": "collection", "children": children}
        data["built_from"]["children"] = {name: version for name, version in entities["translogs"].items() if name}
    if base:
        data |= {"index_url": f"{base}/{layout.INDEX}", "delta_url": f"{base}/{layout.DELTA_INDEX}"}
    paths = {release.version: layout.delta(release.version) for release in releases if release.has_delta}
    urls = {version: f"{base}/{path}" if base else path.removeprefix("exports/") for version, path in paths.items()}
    return Index(dataset, lease, data, {"versions": urls})


def _entry(lake: LakeFolder, name: str, listed: set[str]) -> tuple[dict[str, Any] | None, str | None]:
    try:
        dataset = lake.dataset(name)
        index = dataset.storage.read_json(layout.INDEX)
    except LakeError as error:
        if isinstance(error, StorageError) and lake.storage.is_remote and "not valid JSON" not in str(error):
            raise
        return None, str(error)
    if not isinstance(index, dict) or index.get("name") != name:
        return None, None
    try:
        return (index if dataset.config().publish.catalog else None), None
    except InvalidInput as error:
        # Its last good index stands, but a dataset that was kept out must not slip in.
        return (index if name in listed else None), str(error)


def of_catalog(lake: LakeFolder, lease: Lease) -> Index:
    try:
        listed = {entry["name"] for entry in (lake.storage.read_json(layout.INDEX) or {}).get("datasets", [])}
    except (StorageError, KeyError, TypeError, AttributeError):
        listed = set()
    workers = 16 if lake.storage.is_remote else 1
    found = list(threaded(lambda name: _entry(lake, name, listed), lake.names(), workers))
    datasets = [entry for entry, _ in found if entry]
    data = lake.config().metadata | {"datasets": datasets}
    data.pop("updated_at", None)
    if exported := [entry["last_export"] for entry in datasets if "last_export" in entry]:
        data["updated_at"] = max(exported)
    return Index(lake, lease, data, problems=[problem for _, problem in found if problem])
