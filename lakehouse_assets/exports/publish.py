"""Publishing a dataset: build what is due, and give it a version.

A version is recorded, with its delta, before any export is replaced. So whatever entities file a
consumer has fetched, even in the middle of a crash, is a version from which the deltas lead on.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from lakehouse_assets.errors import InvalidInput, LakeError, NotFound
from lakehouse_assets.exports import artifacts, foreign, holds, index, version_files
from lakehouse_assets.exports.artifacts import Artifact, Publication
from lakehouse_assets.exports.plan import Plan, concealed_in, renderer
from lakehouse_assets.exports.tally import Tally
from lakehouse_assets.lake import jobs, layout, visibility
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import REPORT_TAG, Release
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver.view import released_view

if TYPE_CHECKING:
    import duckdb

    from lakehouse_assets.exports.sweep import Swept


def _checksum(tally: Tally) -> str:
    return fingerprint(tally["content"]["sum"])


def _restore_hashes(plan: Plan, staging: Scratch, engine: "duckdb.DuckDBPyConnection") -> None:
    """Work the last version's hashes out again from what it was built from, so that the deltas go on."""
    from lakehouse_assets.exports.shards import Order
    from lakehouse_assets.exports.sweep import sweep

    with suppress(NotFound):
        if plan.base and plan.base is plan.releases.latest and (view := released_view(plan.dataset)):
            swept = sweep(view.snapshot(concealed_in(view)), Order(frozenset(), None, None), staging, engine, None)
            if _checksum(swept.tally) == plan.base.checksum:
                plan.files.put(swept.tables["hashes"], layout.hashes(plan.base.version))


@dataclass
class Build:
    """Staged exports that wait to be published, while `lease` is held."""

    plan: Plan
    lease: Lease
    swept: "Swept | None"
    tally: Tally
    notes: list[str] = field(default_factory=list)
    """What was done about files that were lost, or were not the lake's own."""

    @classmethod
    def run(cls, plan: Plan, lease: Lease, staging: Scratch, engine: "duckdb.DuckDBPyConnection") -> "Build":
        plan.inspection.record()
        if not plan.has_work:
            return cls(plan, lease, None, Tally.from_dict(plan.report["tally"]))
        from lakehouse_assets.exports.patch import patch
        from lakehouse_assets.exports.sweep import sweep

        # Joins that outgrow memory spill beside the staged files.
        engine.execute("SET temp_directory = ?", [str(staging.file())])
        if not plan.has_base and not plan.is_released:
            _restore_hashes(plan, staging, engine)
        order, swept = plan.order(staging), None
        # The last build's state may have been compacted away. Any other fault shows again in the sweep.
        with suppress(LakeError):
            earlier = plan.earlier()
            swept = earlier and patch(earlier, plan.view, order, staging, engine)
        swept = swept or sweep(plan.snapshot(), order, staging, engine, plan.prepared)
        plan.dataset.storage.delete(plan.dataset.storage.keys(layout.SHARDS))
        return cls(plan, lease, swept, swept.tally)

    def require_publishable(self) -> None:
        plan, dataset = self.plan, self.plan.dataset
        if plan.view.translogs[0].version < 1:
            self.notes += foreign.set_aside(dataset, artifacts.ALL)
        if cause := holds.failed_input(dataset, plan.view.translogs[0].version):
            index.withdraw(dataset)
            raise InvalidInput(f"{dataset.name} was not published, since none of its input could be taken. {cause}")
        if cause := holds.reason(plan, self.tally):
            # What was taken out of config.yml does not wait for the data.
            with suppress(NotFound):
                index.of_dataset(dataset, self.lease).publish()
            is_whole = artifacts.is_intact(dataset, dataset.tags.get(artifacts.ENTITIES.tag))
            last = "stays in place" if is_whole else "is damaged or gone until it is"
            stays = f", and its last version {last}" if plan.releases.latest else ""
            raise InvalidInput(f"{dataset.name} was not published{stays}: {cause}")

    def _unlist_lost_deltas(self) -> None:
        files = self.plan.files
        for release in self.plan.releases.all:
            if release.has_delta and (cause := files.lost.get(key := layout.delta(release.version))):
                files.unlist(release)
                self.notes.append(f"{key} {cause}, so consumers with an older version must load the full export.")

    def _note_visibility(self, before: Release | None, release: Release) -> None:
        """Deltas have all that was taken out of a dataset, such as a leak or a private child, to make it public."""
        dataset, files = self.plan.dataset, self.plan.files
        declared, has_documents = visibility.declared(dataset), self.tally["documents"]["total"] > 0
        is_private = has_documents if declared is None else not declared
        if before and not is_private:
            left = before.translogs.keys() - release.translogs.keys()
            if before.is_private or (left and not left <= visibility.public_names(dataset.lake)):
                files.unlist(release)
            # These were public for as long as the lake had no `public_url`.
            for earlier, later in pairwise(self.plan.releases.all if declared is None else []):
                if earlier.has_documents and later.has_delta:
                    files.unlist(later)
        release.is_private, release.has_documents = is_private, has_documents

    def _store(self, swept: "Swept") -> Release:
        """Put the version's files in place, and make it the latest in the list."""
        plan, releases, files = self.plan, self.plan.releases, self.plan.files
        release, checksum = releases.latest, _checksum(self.tally)
        waived = {each.what: each.found for each in holds.minimums(plan, self.tally)[1]}
        is_new = release is None or release.checksum != checksum
        has_base = plan.base is None or plan.has_base
        is_redone = plan.base is not release
        if release is None or is_new:
            changes = {op: self.tally["changes"][op] for op in ("ADD", "MOD", "DEL")}
            release = Release(releases.next_version(), checksum, plan.view.versions, plan.view.judged.last, changes)
            releases.all.append(release)
        if has_base and (is_new or is_redone):
            files.put(swept.files["delta"].path, layout.delta(release.version), swept.files["delta"].digest)
        elif is_new:
            # The chain has a gap, so consumers must start again from the full file.
            files.unlist(release)
        for name, key in version_files.tables(release).items():
            if is_new or plan.force or not files.has(key):
                files.put(swept.tables[name], key)
        release.source, release.voided_by, release.waived = plan.source(), None, waived
        return release

    def release(self) -> Release:
        """Record a new version with its delta, unless the entities are those of the last."""
        plan, dataset, swept = self.plan, self.plan.dataset, self.swept
        self.lease.confirm()
        staged = [swept.files[artifact.name].checksum for artifact in plan.due] if swept else []
        turned_off = (each for each in plan.selected if each not in plan.records and dataset.tags.get(each.tag))
        self.notes += foreign.set_aside(dataset, [*plan.due, *turned_off], staged)
        before = plan.releases.latest
        release = self._store(swept) if swept else plan.releases.all[-1]
        self._note_visibility(before, release)
        self._unlist_lost_deltas()
        plan.releases.save()
        plan.files.settle()
        if swept:
            report = {
                "built": [plan.fingerprint, release.version],
                "renderer": renderer(),
                "concealed": fingerprint(plan.concealed),
                "staged": staged,
                "tally": self.tally.to_dict(),
            }
            dataset.tags.set(REPORT_TAG, report)
            names = [artifact.name for artifact in plan.due]
            jobs.record(dataset.storage, "export", version=release.version, exports=names, patched=swept.is_patch)
        return release

    def publication(self, artifact: Artifact, release: Release) -> Publication:
        plan = self.plan
        if self.swept is None or artifact not in plan.due:
            return Publication(plan.dataset, artifact, plan.records.get(artifact, {}), None, self.lease)
        built: dict[str, Any] = {
            "fingerprint": plan.fingerprint,
            "renderer": renderer(),
            "version": release.version,
            "translogs": plan.view.versions,
            "judgements": plan.view.judged.fingerprint,
            "private": plan.private,
            "entity_count": self.tally["schemata"].total(),
        }
        return Publication.of(
            plan.dataset, artifact, self.swept.files[artifact.name], plan.config.publish, built, self.lease
        )
