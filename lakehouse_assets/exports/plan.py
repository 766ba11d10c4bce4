"""Which of a dataset's exports are due, and what a build of them can start from."""

import importlib.metadata
from collections.abc import Collection
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lakehouse_assets.errors import Conflict
from lakehouse_assets.exports import artifacts, version_files
from lakehouse_assets.exports.artifacts import Artifact
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.exports.tally import Tally
from lakehouse_assets.exports.version_files import VersionFiles
from lakehouse_assets.lake import judgement_files, layout, sealed, visibility
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import REPORT_TAG, Release, Releases, Source
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver.view import View, open_view, view_of

if TYPE_CHECKING:
    from lakehouse_assets.exports.patch import Earlier
    from lakehouse_assets.exports.shards import Order
    from lakehouse_assets.statements.snapshot import Snapshot

# Raise this when the same statements come to give other exports, so that they are rebuilt.
_REVISION = 2


@cache
def renderer() -> list[str]:
    """The versions of all that has a say in what an entity looks like."""
    return [importlib.metadata.version(name) for name in ("lakehouse-assets", "followthemoney", "rigour", "polars")]


def concealed_in(view: View) -> list[str]:
    if not view.judged.files:
        return []
    from lakehouse_assets.resolver import private_ids

    return private_ids.concealed(view)


def _check_purge(dataset: DatasetFolder) -> None:
    content = dataset.storage.read(layout.PURGE)
    if content is not None and not sealed.loads(content).get("is_erased"):
        raise Conflict(f"A purge of {dataset.name} was cut short, so nothing is published: run that purge again.")


class Plan:
    """For the state that the dataset is in now. Raises `Damaged` if any of that is not whole."""

    def __init__(
        self, dataset: DatasetFolder, selected: Collection[Artifact] = artifacts.ALL, force: bool = False
    ) -> None:
        self.dataset, self.config, self.force = dataset, dataset.config(), force
        _check_purge(dataset)
        self.view, self.releases = open_view(dataset), Releases(dataset.storage)
        self.inspection = Inspection(dataset, thorough=force, translog=self.view.translogs[0]).require()
        self.files = VersionFiles(self.releases, thorough=force)
        self.private = visibility.private_others(dataset, has_judgements=bool(self.view.judged.files))
        self.fingerprint = self._fingerprint(self.view)
        self.report = dataset.tags.get(REPORT_TAG)
        self.selected = list(selected)
        enabled = [artifact for artifact in artifacts.enabled(self.config.publish) if artifact in selected]
        self.records = {artifact: dataset.tags.get(artifact.tag) for artifact in enabled}
        self.due = [artifact for artifact in enabled if force or not self._is_current(artifact)]
        latest = self.releases.latest
        self.is_released = bool(
            latest and not latest.voided_by and self.report.get("built") == [self.fingerprint, latest.version]
        )
        self.lacks_delta = bool(latest and latest.has_delta and not self.files.has(layout.delta(latest.version)))

    def _fingerprint(self, view: View) -> str:
        return fingerprint(view.fingerprint, view.versions, self.private, _REVISION)

    def _is_current(self, artifact: Artifact) -> bool:
        record = self.records[artifact]
        expected = (self.fingerprint, artifact.key(self.config.publish))
        return (record.get("fingerprint"), record.get("path")) == expected and artifacts.is_intact(self.dataset, record)

    @property
    def has_work(self) -> bool:
        latest = self.releases.latest
        has_tables = latest is not None and all(map(self.files.has, version_files.tables(latest).values()))
        return bool(self.due) or self.lacks_delta or not (self.is_released and has_tables)

    @cached_property
    def concealed(self) -> list[str]:
        return concealed_in(self.view)

    def snapshot(self) -> "Snapshot":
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

    def order(self, scratch: Scratch) -> "Order":
        from lakehouse_assets.exports.shards import Order

        previous = None
        if self.base and self.has_base:
            previous = self.dataset.storage.fetch(layout.hashes(self.base.version), scratch.file)
        return Order(frozenset(artifact.name for artifact in self.due), self.config.publish.compression, previous)

    def earlier(self) -> "Earlier | None":
        """The last build, if the exports can be patched from it."""
        from lakehouse_assets.exports.patch import Earlier

        storage, source, latest = self.dataset.storage, self.releases.source, self.releases.latest
        # From S3, the statements are fetched sooner than the exports, which are several times their size.
        is_plain = not (storage.is_remote or self.config.publish.compression or artifacts.GRAPH in self.due)
        if self.force or not is_plain or self.lacks_delta or not latest or not source or "built" not in self.report:
            return None
        built, version = self.report["built"]
        tables = version_files.tables(latest)
        large = {artifact: self.records[artifact] for artifact in self.due if artifact.is_large}
        if (
            version != latest.version
            or list(source.translogs) != list(self.view.versions)
            or self.report.get("concealed") != fingerprint(self.concealed)
            or not all(map(self.files.has, tables.values()))
            or not all(storage.stat(artifact.path) for artifact in large)
            or any(record.get("fingerprint") != built for record in large.values())
            or any(record.get("renderer") != renderer() for record in (self.report, *large.values()))
        ):
            return None
        view = view_of(self.dataset, source)
        if self._fingerprint(view) != built:
            return None
        paths = {name: Path(storage.locate(key)) for name, key in tables.items()}
        exports = {file.name: (Path(storage.locate(file.path)), record["digest"]) for file, record in large.items()}
        return Earlier(view, self.concealed, Tally.from_dict(self.report["tally"]), paths, exports)

    @property
    def prepared(self) -> Storage:
        """Where a cluster's workers leave the shards for exactly this plan."""
        names = sorted(artifact.name for artifact in self.due)
        base = self.base and self.has_base and self.base.version
        name = fingerprint(self.fingerprint, names, self.config.publish.compression, base)
        return self.dataset.storage.sub(f"{layout.SHARDS}/{name}")
