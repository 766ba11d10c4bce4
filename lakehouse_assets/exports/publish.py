"""Publishing a dataset: build what is due, hold it back if a minimum fails, and give it a version.

A version is recorded, with its delta, before any export is replaced. So whatever entities file a
consumer has fetched, even in the middle of a crash, is a version from which the deltas lead on.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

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
from lakehouse_assets.resolver.view import open_view

if TYPE_CHECKING:
    import duckdb

    from lakehouse_assets.exports.shards import Order
    from lakehouse_assets.exports.sweep import Swept

# Raise this when the same statements come to give other exports, so that they are rebuilt.
_REVISION = 1
REPORT_TAG = "exports/report"


class Plan:
    """Which of the selected exports are due, for the state that the dataset is in now."""

    def __init__(
        self, dataset: DatasetFolder, selected: Collection[Artifact] = artifacts.ALL, force: bool = False
    ) -> None:
        self.dataset, self.config = dataset, dataset.config()
        self.view, self.releases = open_view(dataset), Releases(dataset.storage)
        self.fingerprint = fingerprint(self.view.fingerprint, _REVISION)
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
        from lakehouse_assets.exports.sweep import sweep

        swept = sweep(plan.view.snapshot(), plan.order(staging), staging, engine, plan.prepared)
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
            last = plan.view.judged.files[-1:]
            changes = {op: self.tally["changes"][op] for op in ("ADD", "MOD", "DEL")}
            release = Release(
                releases.next_version(), checksum, plan.view.versions, last[0].name if last else "", changes
            )
        self.lease.confirm()
        if is_new or is_redone:
            storage.put(swept.files["delta"].path, layout.delta(release.version), _DELTA)
        if is_new or not storage.stat(layout.hashes(release.version)):
            storage.put(swept.hashes, layout.hashes(release.version))
        if is_new:
            releases.all.append(release)
        if plan.base and (not plan.has_base or (plan.lacks_delta and not is_redone)):
            # The chain has a gap, so consumers must start again from the full file.
            for each in releases.all if is_new or is_redone or plan.lacks_delta else []:
                each.has_delta = each is release and plan.has_base and is_new
        releases.save()
        kept = [layout.hashes(each.version) for each in releases.all[-2:]]
        storage.delete(key for key in storage.keys(layout.HASHES) if key not in kept)
        plan.dataset.tags.set(REPORT_TAG, {"built": [plan.fingerprint, release.version], "tally": self.tally.to_dict()})
        jobs.record(storage, "export", version=release.version, exports=[artifact.name for artifact in plan.due])
        return release

    def publication(self, artifact: Artifact, release: Release) -> Publication:
        plan = self.plan
        if self.swept is None or artifact not in plan.due:
            return Publication(plan.dataset, artifact, plan.records.get(artifact, {}), None, self.lease)
        built: dict[str, Any] = {
            "fingerprint": plan.fingerprint,
            "version": release.version,
            "translogs": plan.view.versions,
            "judgements": plan.view.judged.fingerprint,
            "entity_count": self.tally["schemata"].total(),
        }
        return Publication.of(
            plan.dataset, artifact, self.swept.files[artifact.name], plan.config.publish, built, self.lease
        )


_DELTA = Download("application/json", "entities.delta.json")
