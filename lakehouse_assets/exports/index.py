"""index.json of a dataset, as followthemoney and yente load them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from pydantic import ValidationError

from lakehouse_assets import clock
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.exports import catalog_history, public
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.exports.verify import verify
from lakehouse_assets.lake import config, layout, members, versions, visibility
from lakehouse_assets.lake.folder import CONFIG_TAG, DatasetFolder, LakeFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.published import LastSweep, Published
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.storage import Download, to_json
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check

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
            if isinstance(self.folder, LakeFolder):
                catalog_history.record(self.folder, tags.get(visibility.INDEX_TAG), json.loads(content))
            else:
                versions.snapshot(storage, layout.INDEX, content)
            storage.write(layout.INDEX, content, Download("application/json", layout.INDEX))
        tags.set(visibility.INDEX_TAG, json.loads(content))
        return found != content


def withdraw(dataset: DatasetFolder) -> None:
    """Take the dataset out of the next catalog. Its index stays under versions/, even if it is someone else's."""
    if (found := dataset.storage.read(layout.INDEX)) and not dataset.tags.get(visibility.INDEX_TAG):
        versions.snapshot(dataset.storage, layout.INDEX, found)
    dataset.storage.delete([layout.INDEX, layout.tag(visibility.INDEX_TAG)])


def kept_back(folder: DatasetFolder | LakeFolder) -> list[str]:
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


def of_dataset(dataset: DatasetFolder, lease: Lease, exporters: Sequence[Exporter]) -> Index:
    settings, metadata, base = dataset.config(), check_metadata(dataset), _base_url(dataset)
    entities, last = Published.of(dataset), LastSweep.of(dataset)
    if not entities:
        raise NotFound(f"{dataset.name} has no exports to list yet: run `lakehouse make {dataset.name}`.")
    if not last.tally:
        raise NotFound(f"The exports of {dataset.name} must be built again first: run `lakehouse make {dataset.name}`.")
    resources = [
        {"name": file.path.rpartition("/")[2], "path": file.path, "title": exporter.title or exporter.name}
        | {"checksum": file.checksum, "size": file.size, "timestamp": file.timestamp}
        # followthemoney refuses the type that stands for "unknown".
        | ({} if file.mime_type.lower().startswith(Exporter.mime_type) else {"mime_type": file.mime_type})
        | ({"url": f"{base}/{file.path}"} if base else {})
        for exporter in exporters
        if exporter.applies(settings) and (file := Published.of(dataset, exporter.name))
    ]
    ours = {key.rpartition("/")[2] for exporter in exporters for key in exporter.all_keys}
    releases = [release for release in Releases(dataset.storage).all if release.version <= entities.version]
    released, counts = clock.iso(releases[-1].time) if releases else entities.timestamp, Counts.from_dict(last.tally)
    data: dict[str, Any] = {"name": dataset.name, "updated_at": released} | metadata | {
        "version": entities.version,
        "last_export": released,
        "last_change": counts.latest.get("change"),
        "entity_count": entities.entity_count,
        "thing_count": counts.thing_count,
        "document_count": counts.document_count,
        "resources": resources + [item for item in metadata.get("resources", []) if item["name"] not in ours],
        "built_from": {"translog": entities.translogs[""], "judgements": entities.judgements},
    }  # fmt: skip
    if children := members.children(dataset):
        data |= {"type": "collection", "children": children}
    if below := {name: version for name, version in entities.translogs.items() if name}:
        data["built_from"]["children"] = below
    paths = {release.version: layout.delta(release.version) for release in releases if release.has_delta}
    urls = {version: f"{base}/{path}" if base else path.removeprefix("exports/") for version, path in paths.items()}
    deltas: dict[str, dict[str, Any] | None] = {layout.DELTA_INDEX: {"versions": urls}}
    if base:
        own = layout.delta_list(entities.version)
        data |= {"index_url": f"{base}/{layout.INDEX}", "delta_url": f"{base}/{own}"}
        deltas[own] = {"versions": urls}
        deltas |= {layout.delta_list(old.version): None for old in releases[-_LISTS_KEPT - 1 : -_LISTS_KEPT]}
    problems = kept_back(dataset)
    if data["document_count"] and visibility.declared(dataset) is None:
        problems.append(
            "It has documents, and so is kept out of the public catalog: "
            "say `publish: {catalog: true}` or `publish: {catalog: false}` in its config.yml."
        )
    return Index(dataset, lease, data, deltas, problems)


class DatasetIndex(BuiltIn):
    """The dataset's index.json: what config.yml says, the version, and each export with its SHA1 and size."""

    name, follows, kinds, lock = "dataset_index", ["exports"], ["json"], "publish"
    sensor, reads_loose_files = "dataset_changes", True
    checks = {
        "integrity": "Files are as their records say.",
        "withheld": "Nothing is kept out of the index or the catalog unasked.",
    }

    def __init__(self, exporters: Sequence[Exporter]) -> None:
        self.exporters = exporters

    def _index(self, run: Run) -> Index:
        run.result = run.result or of_dataset(run.dataset, run.lease, self.exporters)
        return cast(Index, run.result)

    def fingerprint(self, run: Run) -> object:
        return run.dataset.name, [folder.storage.read(layout.CONFIG) for folder in (run.dataset, run.dataset.lake)]

    def output(self, run: Run) -> object:
        """The stamps of the files that index.json speaks for, which tell if one was removed or built alone."""
        if not (index := run.dataset.tags.get(visibility.INDEX_TAG)):
            return None
        keys = [item["path"] for item in index["resources"] if "path" in item]
        keys += [layout.INDEX, layout.DELTA_INDEX, layout.RELEASES, layout.delta(index["version"])]
        keys += [layout.delta_list(index["version"])] if "delta_url" in index else []
        return [entry and entry.stamp for entry in map(run.dataset.storage.stat, keys)]

    def has_work(self, run: Run) -> bool:
        return True

    def build(self, run: Run) -> Index:
        return self._index(run)

    def describe(self, run: Run) -> dict[str, Any]:
        data = self._index(run).data
        files = [{key: item.get(key) for key in ("name", "size", "checksum")} for item in data["resources"]]
        return {key: data[key] for key in ("title", "version", "entity_count")} | {"files": files, "path": layout.INDEX}

    def evaluate(self, run: Run) -> Iterable[Check]:
        problems = self._index(run).problems
        yield Check("withheld", problems, " ".join(problems))
        faults = verify(run.dataset, thorough=run.options.verify)
        yield Check("integrity", faults, " ".join(faults[:3]), is_error=True)
