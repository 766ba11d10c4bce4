"""Whether all that a dataset is built from is whole: its statement store, its judgements, its list of releases."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakehouse_assets import resolver
from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake import judgement_files, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.judgement_files import JudgementStore
from lakehouse_assets.lake.manifest import MISSING, Manifest
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.releases import PUBLISHED_TAG, REPORT_TAG, Releases, Source
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.statements import inventory
from lakehouse_assets.statements.translog import Translog


class Inspection:
    """Writes nothing. Unless `thorough`, it reads only the files that were touched since they were written."""

    def __init__(self, dataset: DatasetFolder, *, thorough: bool = False, translog: Translog | None = None) -> None:
        self.dataset, self.thorough = dataset, thorough
        self.faults: dict[str, str] = {}
        """What is wrong with each path, from the lake's folder."""
        self.source: Source | None = None
        self._manifests: list[Manifest] = []
        self._unrecorded: list[JudgementStore] = []
        with self._noting():
            dataset.config_data()
        with self._noting():
            self._releases()
        with self._noting():
            self._store(translog)
        with self._noting():
            for store in judgement_files.stores(dataset):
                with self._noting():
                    self._judgements(store)
            if self.source and self.source.judgements and not self.source.checksums:
                self._judgements_of_format_1(self.source)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            self._note(error.folder, error.faults)

    def _note(self, folder: str, faults: dict[str, str]) -> None:
        root = f"{self.dataset.lake.storage.uri}/"
        self.faults = {f"{folder}/{key}".removeprefix(root): cause for key, cause in faults.items()} | self.faults

    def _releases(self) -> None:
        published = Published.of(self.dataset).version
        releases = Releases(self.dataset.storage)
        self.source = releases.source
        if published > (releases.latest.version if releases.latest else ""):
            self._note(self.dataset.storage.uri, {layout.RELEASES: f"lacks the published version {published}"})

    def _store(self, translog: Translog | None) -> None:
        storage = self.dataset.storage
        self._manifests.append(manifest := translog.manifest if translog else Manifest(storage, "statements"))
        self._note(storage.uri, inventory.faults(manifest, thorough=self.thorough))
        translog = translog or Translog(self.dataset)
        # This witness is left even if all of versions/ went with the log.
        published = Published.of(self.dataset).translogs.get("", -1)
        if published > translog.version and not storage.stat(key := layout.translog_commit(published)):
            raise Damaged(storage.uri, {key: MISSING})
        inventory.check_release(translog)
        if inventory.is_behind(translog) and translog.version >= 0:
            inventory.catch_up(Translog(self.dataset))

    def _judgements(self, store: JudgementStore) -> None:
        self._manifests.append(store.manifest)
        self._note(store.storage.uri, faults := store.manifest.faults_in(layout.JUDGEMENTS, thorough=self.thorough))
        if unrecorded := [file for file in store.files() if file.expected is None]:
            self._unrecorded.append(store)
            for file in unrecorded:
                with self._noting():
                    resolver.judgements.check(file)
        if not faults and self.source and store.label in self.source.checksums:
            self._note(store.storage.uri, store.faults_since(self.source.checksums[store.label]))

    def _judgements_of_format_1(self, source: Source) -> None:
        """That kept the name and size of each file in one fingerprint, and did not say if they were shared."""
        dataset = self.dataset
        published, report = dataset.tags.get(PUBLISHED_TAG), dataset.tags.get(REPORT_TAG)
        if published.get("fingerprint") != report.get("built", [""])[0]:
            return

        def released(*places: Storage) -> str:
            files = (file for place in places for file in JudgementStore(place, False).files())
            kept = sorted((file for file in files if file.name <= source.judgements), key=lambda file: file.name)
            return judgement_files.fingerprint_of(kept)

        if published["judgements"] not in (released(dataset.storage), released(dataset.storage, dataset.lake.storage)):
            cause = f"no longer has the files up to {source.judgements} as they were released"
            self._note(dataset.storage.uri, {layout.JUDGEMENTS: cause})

    def require(self) -> "Inspection":
        if self.faults:
            raise Damaged(self.dataset.lake.storage.uri, self.faults)
        return self

    def record(self) -> None:
        """Keep what was found whole, so that the next inspection has less to read and more to compare with."""
        for manifest in self._manifests:
            manifest.keep_stamps()
        for seen in self._unrecorded:
            with seen.lock():
                store = JudgementStore(seen.storage, False)
                for file in store.files():
                    if file.expected is None:
                        store.manifest.record(file.key)
                store.manifest.save()
