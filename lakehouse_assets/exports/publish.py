"""Publishing a dataset: build what is due, and give it a version.

A version is recorded, with its delta, before any export is replaced. So whatever entities file a
consumer has fetched, even in the middle of a crash, is a version from which the deltas lead on.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from lakehouse_assets import clock, exports, statements
from lakehouse_assets.entities.view import released_view
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.exports import foreign, holds, index, version_files
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import COMPRESSED, Exporter
from lakehouse_assets.exports.plan import Plan, concealed_in, renderer
from lakehouse_assets.exports.staging import Publication
from lakehouse_assets.lake import jobs, layout, visibility
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.manifest import checksum_of
from lakehouse_assets.lake.published import LastSweep, Published
from lakehouse_assets.lake.releases import REPORT_TAG, Release
from lakehouse_assets.lake.tags import fingerprint

_PREVIEW_ROWS = 10


def _checksum(counts: Counts) -> str:
    return fingerprint(counts["content"]["sum"])


class Build:
    """Staged exports that wait to be published, while `lease` is held."""

    def __init__(self, plan: Plan, lease: Lease) -> None:
        self.plan, self.lease = plan, lease
        self.notes: list[str] = []
        """What was done about files that were lost, or were not the lake's own."""
        plan.inspection.record()
        self.swept = self._sweep() if plan.has_work else None
        self.counts: Counts = self.swept.counts if self.swept else Counts.from_dict(plan.last.tally)

    def _sweep(self) -> "exports.sweep.Swept":
        plan, storage, sweep = self.plan, self.plan.dataset.storage, exports.sweep.sweep
        staging = self._staging = storage.staging()
        # Joins that outgrow memory spill beside the staged files.
        with statements.engine.connect(memory_limit="1GB", temp_directory=str(staging.file())) as engine:
            with suppress(NotFound):
                # The last version's hashes are worked out again from what it was built from, so that the deltas go on.
                is_lost = not plan.has_base and not plan.is_released and plan.base is plan.releases.latest
                if is_lost and plan.base and (view := released_view(plan.dataset)):
                    last = sweep(view.snapshot(concealed_in(view)), exports.rendering.ExportRequest(), staging, engine)
                    if _checksum(last.counts) == plan.base.checksum:
                        plan.files.put(last.tables["hashes"], layout.hashes(plan.base.version))
            request, snapshot, swept = plan.request(staging), plan.snapshot(), None
            if (changed := plan.changed(snapshot, staging)) and (earlier := plan.last_build(changed, staging)):
                with suppress(exports.reuse.Mismatch):
                    swept = sweep(snapshot.narrowed(changed), request, staging, engine, last=earlier)
            swept = swept or sweep(snapshot, request, staging, engine, plan.prepared)
        storage.delete(storage.keys(f"{layout.TASKS}/exports"))
        return swept

    def close(self) -> None:
        if self.swept:
            self._staging.close()

    def require_publishable(self, exporters: Sequence[Exporter]) -> None:
        plan, dataset = self.plan, self.plan.dataset
        if plan.view.translogs[0].version < 1:
            self.notes += foreign.set_aside(dataset, plan.selected)
        if cause := holds.failed_input(dataset, plan.view.translogs[0].version):
            index.withdraw(dataset)
            raise InvalidInput(f"{dataset.name} was not published, since none of its input could be taken. {cause}")
        if cause := holds.reason(plan, self.counts):
            # What was taken out of config.yml does not wait for the data.
            with suppress(NotFound):
                index.of_dataset(dataset, self.lease, exporters).publish()
            last = "stays in place" if Published.of(dataset).is_intact(dataset) else "is damaged or gone until it is"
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
        declared, has_documents = visibility.declared(dataset), self.counts.document_count > 0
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

    def _store(self, swept: "exports.sweep.Swept") -> Release:
        """Put the version's files in place, and make it the latest in the list."""
        plan, releases, files = self.plan, self.plan.releases, self.plan.files
        release, checksum = releases.latest, _checksum(self.counts)
        waived = {each.what: each.found for each in holds.minimums(plan.dataset, release, self.counts)[1]}
        has_base = plan.base is None or plan.has_base
        is_redone = plan.base is not release
        # That entities were only seen again is no change, but the checksum alone can't tell.
        is_same = has_base and not is_redone and not self.counts["changes"]
        is_new = release is None or not (is_same or release.checksum == checksum)
        if release is None or is_new:
            changes = {op: self.counts["changes"][op] for op in ("ADD", "MOD", "DEL")}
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
        release.checksum = checksum
        return release

    def _keep_tables(self, swept: "exports.sweep.Swept", release: Release) -> dict[str, list[str]]:
        """Those that no version needs only spare the next build some work, and so are in no manifest."""
        storage, recorded = self.plan.dataset.storage, self.plan.files.manifest.files
        kept = {name: [key, recorded[key].checksum] for name, key in version_files.tables(release).items()}
        for name in swept.tables.keys() - kept.keys():
            with swept.tables[name].open("rb") as stream:
                kept[name] = [layout.last_build(name), checksum_of(stream)]
            storage.put(swept.tables[name], layout.last_build(name))
        return kept

    def release(self) -> Release:
        """Record a new version with its delta, unless the entities are those of the last."""
        plan, dataset, swept = self.plan, self.plan.dataset, self.swept
        self.lease.confirm()
        staged = [swept.files[exporter.name].checksum for exporter in plan.due] if swept else []
        turned_off = (each for each in plan.selected if each not in plan.published and Published.of(dataset, each.name))
        self.notes += foreign.set_aside(dataset, [*plan.due, *turned_off], staged)
        before = plan.releases.latest
        release = self._store(swept) if swept else plan.releases.all[-1]
        self._note_visibility(before, release)
        self._unlist_lost_deltas()
        plan.releases.save()
        plan.files.settle()
        if swept:
            built = [plan.fingerprint, release.version]
            tables = self._keep_tables(swept, release)
            last = LastSweep(built, renderer(), fingerprint(plan.concealed), staged, tables, self.counts.to_dict())
            dataset.tags.set(REPORT_TAG, vars(last))
            names = [exporter.name for exporter in plan.due]
            jobs.record(dataset.storage, "export", version=release.version, exports=names, rendered=swept.rendered)
        return release

    def publication(self, exporter: Exporter, release: Release) -> Publication:
        plan, earlier = self.plan, self.plan.published.get(exporter, Published())
        if self.swept is None or exporter not in plan.due:
            return Publication(plan.dataset, exporter, earlier, None, self.lease)
        staged, compression = self.swept.files[exporter.name], exporter.compression(plan.config)
        file = Published(
            exporter.key(plan.config),
            staged.checksum,
            staged.digest,
            staged.size,
            COMPRESSED[compression][1] if compression else exporter.mime_type,
            clock.iso(clock.now()),
            version=release.version,
            translogs=plan.view.versions,
            judgements=plan.view.judged.fingerprint,
            private=plan.private,
            entity_count=self.counts.entity_count,
            rows=self.swept.preview(exporter, compression)[:_PREVIEW_ROWS],
        )
        # Without its stamp the file is read again, so that a forced run mends silent damage.
        earlier.stamp = None
        if (earlier.path, earlier.checksum) == (file.path, file.checksum) and earlier.is_intact(plan.dataset):
            file.timestamp, file.stamp = earlier.timestamp, earlier.stamp
            return Publication(plan.dataset, exporter, file, None, self.lease)
        return Publication(plan.dataset, exporter, file, staged, self.lease)
