"""Which of a dataset's exports are due, and what a build of them can start from."""

import importlib.metadata
from collections.abc import Collection
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from lakehouse_assets import exports, resolver, statements
from lakehouse_assets.entities.view import View, open_view, view_of
from lakehouse_assets.errors import Conflict, Damaged, LakeError
from lakehouse_assets.exports import version_files
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.exports.version_files import VersionFiles
from lakehouse_assets.lake import judgement_files, layout, sealed, visibility
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.freshness import Built, Freshness
from lakehouse_assets.lake.manifest import CHANGED, checksum_of
from lakehouse_assets.lake.published import LastSweep, Published
from lakehouse_assets.lake.releases import Release, Releases, Source
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint

VERSION = 2
"""Raise this when the same statements come to give other entities or counts, which all exports are made from."""


@cache
def renderer() -> list[str]:
    """The versions of all that has a say in what an entity looks like."""
    return [importlib.metadata.version(name) for name in ("lakehouse-assets", "followthemoney", "rigour", "polars")]


def concealed_in(view: View) -> list[str]:
    return resolver.private_ids.concealed(view.judged, view.translogs) if view.judged.files else []


def _check_purge(dataset: DatasetFolder) -> None:
    content = dataset.storage.read(layout.PURGE)
    if content is not None and not sealed.loads(content).get("is_erased"):
        raise Conflict(f"A purge of {dataset.name} was cut short, so nothing is published: run that purge again.")


class Plan:
    """For the state that the dataset is in now. Raises `Damaged` if any of that is not whole."""

    def __init__(self, dataset: DatasetFolder, selected: Collection[Exporter], force: bool = False) -> None:
        self.dataset, self.config, self.force = dataset, dataset.config(), force
        _check_purge(dataset)
        self.view, self.releases = open_view(dataset), Releases(dataset.storage)
        self.inspection = Inspection(dataset, thorough=force, translog=self.view.translogs[0]).require()
        self.files = VersionFiles(self.releases, thorough=force)
        self.private = visibility.private_others(dataset, has_judgements=bool(self.view.judged.files))
        self.fingerprint = self._fingerprint(self.view)
        self.last, self.freshness = LastSweep.of(dataset), Freshness(dataset.storage)
        self.selected = list(selected)
        self._fetched: dict[tuple[str, Scratch], Path] = {}
        self.published = {each: Published.of(dataset, each.name) for each in selected if each.applies(self.config)}
        self.due = [each for each in self.published if force or not self._is_current(each)]
        latest = self.releases.latest
        self.is_released = bool(
            latest and not latest.voided_by and self.last.built == [self.fingerprint, latest.version]
        )
        self.lacks_delta = bool(latest and latest.has_delta and not self.files.has(layout.delta(latest.version)))

    def _fingerprint(self, view: View) -> str:
        return fingerprint(view.fingerprint, view.versions, self.private, VERSION)

    def built(self, exporter: Exporter, file: Published, state: str | None = None) -> Built:
        """What the freshness record says of a file that was built from this state, or from another."""
        return Built(exporter.version, fingerprint(state or self.fingerprint, exporter.key(self.config)), file.checksum)

    def _is_current(self, exporter: Exporter) -> bool:
        file = self.published[exporter]
        return self.freshness[exporter.asset] == self.built(exporter, file) and file.is_intact(self.dataset)

    @property
    def has_work(self) -> bool:
        latest = self.releases.latest
        has_tables = latest is not None and all(map(self.files.has, version_files.tables(latest).values()))
        return bool(self.due) or self.lacks_delta or not (self.is_released and has_tables)

    @cached_property
    def concealed(self) -> list[str]:
        return concealed_in(self.view)

    def snapshot(self) -> "statements.snapshot.Snapshot":
        return self.view.snapshot(self.concealed)

    def source(self) -> Source:
        view = self.view
        checksums = {store.label: store.checksums(view.judged.files) for store in judgement_files.stores(self.dataset)}
        translogs = {name: translog.checksum for name, translog in zip(view.versions, view.translogs, strict=True)}
        return Source(view.versions, view.judged.last, {"translogs": translogs} | checksums)

    @cached_property
    def base(self) -> Release | None:
        """The version that the delta starts from. A lost delta is made again from the one before it."""
        earlier = self.releases.all[:-1] if self.lacks_delta and self.is_released else self.releases.all
        return earlier[-1] if earlier else None

    @property
    def has_base(self) -> bool:
        return self.base is not None and self.files.has(layout.hashes(self.base.version))

    def _fetch(self, key: str, scratch: Scratch) -> Path:
        """Several steps read the same tables, which S3 is to send once."""
        if (key, scratch) not in self._fetched:
            self._fetched[key, scratch] = self.dataset.storage.fetch(key, scratch.file)
        return self._fetched[key, scratch]

    def request(self, scratch: Scratch) -> "exports.rendering.ExportRequest":
        previous = choices = None
        with suppress(Damaged, FileNotFoundError):
            if "choices" in self.last.tables and self.last.renderer == renderer():
                choices = self._table("choices", scratch)
        if self.base and self.has_base:
            previous = self._fetch(layout.hashes(self.base.version), scratch)
        return exports.rendering.ExportRequest(self.due, self.config.publish.compression, previous, choices)

    @property
    def _blockwise(self) -> dict[Exporter, Published]:
        return {exporter: self.published[exporter] for exporter in self.due if not exporter.is_summary}

    def _last_view(self) -> View | None:
        """What the last build was made from, if the same code made all its files, and made them from that."""
        source, latest, last = self.releases.source, self.releases.latest, self.last
        if self.force or self.lacks_delta or not (latest and source and last.tables and self.has_base):
            return None
        (built, version), files = last.built, self._blockwise
        is_usable = (
            (version, last.renderer, last.concealed) == (latest.version, renderer(), fingerprint(self.concealed))
            and list(source.translogs) == list(self.view.versions)
            and all(file.checksum in last.staged for file in files.values())
            and all(self.freshness[each.asset] == self.built(each, file, built) for each, file in files.items())
            and self._fingerprint(view := view_of(self.dataset, source)) == built
        )
        return view if is_usable else None

    def _table(self, name: str, scratch: Scratch) -> Path:
        key, checksum = self.last.tables[name]
        with (path := self._fetch(key, scratch)).open("rb") as stream:
            if checksum_of(stream) != checksum:
                raise Damaged(self.dataset.storage.uri, {key: CHANGED})
        return path

    def changed(self, snapshot: "statements.snapshot.Snapshot", scratch: Scratch) -> "statements.ranges.Spans | None":
        """The blocks that differ from those of the last build, or None if all are to be rendered."""
        # That state may have been compacted away. Any other fault shows again when all are rendered.
        with suppress(LakeError, FileNotFoundError):
            if earlier := self._last_view():
                blocks = exports.counting.block_ids(self._table("counts", scratch))
                before = earlier.snapshot(self.concealed).links
                return exports.changed.spans(blocks, earlier, self.view, before, snapshot)
        return None

    def last_build(self, changed: "statements.ranges.Spans", scratch: Scratch) -> "exports.reuse.LastBuild | None":
        storage = self.dataset.storage
        with suppress(Damaged, FileNotFoundError):
            tables = {name: self._table(name, scratch) for name in self.last.tables}
            files = {
                it.name: (storage.fetch(file.path, scratch.file), file.digest) for it, file in self._blockwise.items()
            }
            return exports.reuse.LastBuild(changed, tables, files)
        return None

    @property
    def prepared(self) -> Storage:
        """Where a cluster's workers leave the blocks for exactly this plan."""
        versions = {exporter.name: exporter.version for exporter in self.due}
        base = self.base and self.has_base and self.base.version
        name = fingerprint(self.fingerprint, versions, self.config.publish.compression, base)
        return self.dataset.storage.sub(f"{layout.TASKS}/exports/{name}")
