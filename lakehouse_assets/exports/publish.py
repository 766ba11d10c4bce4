"""Publishing a dataset: build what is due, hold it back if a minimum fails, and give it a version.

A version is recorded, with its delta, before any export is replaced. So whatever entities file a
consumer has fetched, even in the middle of a crash, is a version from which the deltas lead on.
"""

import importlib.metadata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakehouse_assets.errors import LakeError
from lakehouse_assets.exports import artifacts, assertions
from lakehouse_assets.exports.artifacts import Artifact, Publication
from lakehouse_assets.exports.tally import Tally
from lakehouse_assets.lake import jobs, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import Release, Releases
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Download, Storage
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver.view import View, open_view, view_of

if TYPE_CHECKING:
    import duckdb

    from lakehouse_assets.exports.patch import Earlier
    from lakehouse_assets.exports.shards import Order
    from lakehouse_assets.exports.sweep import Swept

# Raise this when the same statements come to give other exports, so that they are rebuilt.
_REVISION = 1
REPORT_TAG = "exports/report"


def _fingerprint(view: View) -> str:
    return fingerprint(view.fingerprint, _REVISION)


@cache
def _renderer() -> list[str]:
    """The versions of all that has a say in what an entity looks like."""
    return [importlib.metadata.version(name) for name in ("lakehouse-assets", "followthemoney", "rigour", "polars")]


class Plan:
    """Which of the selected exports are due, for the state that the dataset is in now."""

    def __init__(
        self, dataset: DatasetFolder, selected: Collection[Artifact] = artifacts.ALL, force: bool = False
    ) -> None:
        self.dataset, self.config, self.force = dataset, dataset.config(), force
        self.view, self.releases = open_view(dataset), Releases(dataset.storage)
        self.fingerprint = _fingerprint(self.view)
        self.report = dataset.tags.get(REPORT_TAG)
        enabled = [artifact for artifact in artifacts.enabled(self.config.publish) if artifact in selected]
        self.records = {artifact: dataset.tags.get(artifact.tag) for artifact in enabled}
        self.due = [artifact for artifact in enabled if force or not self._is_current(artifact)]
        latest = self.releases.latest
        self._is_released = latest is not None and self.report.get("built") == [self.fingerprint, latest.version]
        self.lacks_delta = bool(latest and latest.has_delta and not dataset.storage.stat(layout.delta(latest.version)))

    def _is_current(self, artifact: Artifact) -> bool:
        record = self.records[artifact]
        expected = (self.fingerprint, artifact.key(self.config.publish))
        return (record.get("fingerprint"), record.get("path")) == expected and artifacts.is_intact(self.dataset, record)

    @property
    def has_work(self) -> bool:
        return bool(self.due) or self.lacks_delta or not self._is_released

    @cached_property
    def base(self) -> Release | None:
        """The version that the delta starts from. A missing delta is made again from the one before it."""
        earlier = self.releases.all[:-1] if self.lacks_delta and self._is_released else self.releases.all
        return earlier[-1] if earlier else None

    @cached_property
    def has_base(self) -> bool:
        return self.base is not None and self.dataset.storage.stat(layout.hashes(self.base.version)) is not None

    def order(self, scratch: Scratch) -> "Order":
        from lakehouse_assets.exports.shards import Order

        previous = None
        if self.base and self.has_base:
            previous = self.dataset.storage.fetch(layout.hashes(self.base.version), scratch.file)
        return Order(frozenset(artifact.name for artifact in self.due), self.config.publish.compression, previous)

    def earlier(self) -> "Earlier | None":
        """The last build, if the exports can be patched from it."""
        from lakehouse_assets.exports.patch import Earlier

        storage, source, latest = self.dataset.storage, self.report.get("source"), self.releases.latest
        # From S3, the statements are fetched sooner than the exports, which are several times their size.
        is_plain = not (storage.is_remote or self.config.publish.compression or artifacts.GRAPH in self.due)
        if self.force or not is_plain or self.lacks_delta or not latest or not source:
            return None
        built, version = self.report["built"]
        tables = {"hashes": layout.hashes(version), "documents": layout.documents(version)}
        large = {artifact: self.records[artifact] for artifact in self.due if artifact.is_large}
        if (
            version != latest.version
            or list(source["translogs"]) != list(self.view.versions)
            or not all(map(storage.stat, [*tables.values(), *(artifact.path for artifact in large)]))
            or any(record.get("fingerprint") != built for record in large.values())
            or any(record.get("renderer") != _renderer() for record in (source, *large.values()))
        ):
            return None
        view = view_of(self.dataset, source["translogs"], source["judgements"])
        if _fingerprint(view) != built:
            return None
        paths = {name: Path(storage.locate(key)) for name, key in tables.items()}
        exports = {file.name: (Path(storage.locate(file.path)), record["digest"]) for file, record in large.items()}
        return Earlier(view, Tally.from_dict(self.report["tally"]), paths, exports)

    @property
    def prepared(self) -> Storage:
        """Where a cluster's workers leave the shards for exactly this plan."""
        names = sorted(artifact.name for artifact in self.due)
        name = fingerprint(self.fingerprint, names, self.config.publish.compression, self.base and self.base.version)
        return self.dataset.storage.sub(f"{layout.SHARDS}/{name}")


@dataclass
class Build:
    """Staged exports that wait to be published, while `lease` is held."""

    plan: Plan
    lease: Lease
    swept: "Swept | None"
    tally: Tally

    @classmethod
    def run(cls, plan: Plan, lease: Lease, staging: Scratch, engine: "duckdb.DuckDBPyConnection") -> "Build":
        if not plan.has_work:
            return cls(plan, lease, None, Tally.from_dict(plan.report["tally"]))
        from lakehouse_assets.exports.patch import patch
        from lakehouse_assets.exports.sweep import sweep

        # Joins that outgrow memory spill beside the staged files.
        engine.execute("SET temp_directory = ?", [str(staging.file())])
        order, swept = plan.order(staging), None
        # The last build's state may have been compacted away. Any other fault shows again in the sweep.
        with suppress(LakeError):
            earlier = plan.earlier()
            swept = earlier and patch(earlier, plan.view, order, staging, engine)
        swept = swept or sweep(plan.view.snapshot(), order, staging, engine, plan.prepared)
        plan.dataset.storage.delete(plan.dataset.storage.keys(layout.SHARDS))
        return cls(plan, lease, swept, swept.tally)

    def broken(self, *, is_minimum: bool) -> list[str]:
        bounds = self.plan.config.assertions.min if is_minimum else self.plan.config.assertions.max
        return assertions.broken(bounds, self.tally, self.plan.dataset.label, is_minimum=is_minimum)

    def release(self) -> Release:
        """Record a new version with its delta, unless the entities are those of the last."""
        plan, storage, swept = self.plan, self.plan.dataset.storage, self.swept
        releases, release = plan.releases, plan.releases.latest
        if swept is None and release is not None:
            return release
        assert swept is not None
        checksum = fingerprint(self.tally["content"]["sum"])
        is_new = release is None or release.checksum != checksum
        is_redone = release is not None and plan.base is not release
        if release is None or is_new:
            changes = {op: self.tally["changes"][op] for op in ("ADD", "MOD", "DEL")}
            release = Release(releases.next_version(), checksum, plan.view.versions, plan.view.judged.last, changes)
        self.lease.confirm()
        if is_new or is_redone:
            storage.put(swept.files["delta"].path, layout.delta(release.version), _DELTA)
        tables = {"hashes": layout.hashes(release.version), "documents": layout.documents(release.version)}
        for name, key in tables.items():
            if is_new or plan.force or not storage.stat(key):
                storage.put(swept.tables[name], key)
        if is_new:
            releases.all.append(release)
        if plan.base and (not plan.has_base or (plan.lacks_delta and not is_redone)):
            # The chain has a gap, so consumers must start again from the full file.
            for each in releases.all if is_new or is_redone or plan.lacks_delta else []:
                each.has_delta = each is release and plan.has_base and is_new
        releases.save()
        kept = [*tables.values(), *(layout.hashes(each.version) for each in releases.all[-2:])]
        storage.delete(key for key in storage.keys(layout.HASHES) if key not in kept)
        source = {"translogs": plan.view.versions, "judgements": plan.view.judged.last, "renderer": _renderer()}
        report = {"built": [plan.fingerprint, release.version], "source": source, "tally": self.tally.to_dict()}
        plan.dataset.tags.set(REPORT_TAG, report)
        names = [artifact.name for artifact in plan.due]
        jobs.record(storage, "export", version=release.version, exports=names, patched=swept.is_patch)
        return release

    def publication(self, artifact: Artifact, release: Release) -> Publication:
        plan = self.plan
        if self.swept is None or artifact not in plan.due:
            return Publication(plan.dataset, artifact, plan.records.get(artifact, {}), None, self.lease)
        built: dict[str, Any] = {
            "fingerprint": plan.fingerprint,
            "renderer": _renderer(),
            "version": release.version,
            "translogs": plan.view.versions,
            "judgements": plan.view.judged.fingerprint,
            "entity_count": self.tally["schemata"].total(),
        }
        return Publication.of(
            plan.dataset, artifact, self.swept.files[artifact.name], plan.config.publish, built, self.lease
        )


_DELTA = Download("application/json", "entities.delta.json")
