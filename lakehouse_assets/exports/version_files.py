"""The files that belong to a version: its delta, and the tables from which the next build starts."""

import re
from contextlib import suppress
from pathlib import Path

from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake import layout, manifest
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.lake.releases import Release, Releases
from lakehouse_assets.lake.storage import Download, Entry

_OWN = re.compile(
    rf"({layout.DELTAS}|{layout.HASHES})/\d{{14}}-[a-z]{{3}}(/entities\.delta\.json|\.(documents\.)?parquet)"
)


def tables(release: Release) -> dict[str, str]:
    return {"hashes": layout.hashes(release.version), "documents": layout.documents(release.version)}


class VersionFiles:
    """What changes them must hold the lock `publish`."""

    def __init__(self, releases: Releases, *, thorough: bool = False) -> None:
        self.releases, self.storage = releases, releases.storage
        self.manifest = Manifest(self.storage, "versions")
        wanted = self._wanted()
        folders = (layout.DELTAS, layout.HASHES) if wanted else ()
        listed = {entry.key: entry for folder in folders for entry in self.storage.entries(folder)}
        recorded = {key: listed.get(key) for key in wanted if key in self.manifest.files}
        self.lost = self.manifest.faults(recorded, thorough=thorough)
        """What is wrong with each file that can't be used."""
        for key in wanted.keys() - recorded.keys():
            if key not in listed or not self._is_plausible(listed[key], wanted[key]):
                self.lost[key] = manifest.CHANGED if key in listed else manifest.MISSING

    def _wanted(self) -> dict[str, Release]:
        kept = self.releases.all
        wanted = {layout.delta(release.version): release for release in kept if release.has_delta}
        if kept and kept[-1].voided_by != "purge":
            wanted |= dict.fromkeys(tables(kept[-1]).values(), kept[-1])
            # These only serve to make the latest delta again, and a purge leaves none.
            earlier = {layout.hashes(release.version): release for release in kept[-2:-1]}
            wanted |= {
                key: each for key, each in earlier.items() if key in self.manifest.files or self.storage.stat(key)
            }
        return wanted

    def _is_plausible(self, entry: Entry, release: Release) -> bool:
        """For a file that has no checksum yet."""
        import polars as pl

        with self.storage.open(entry.key) as stream:
            if entry.key.startswith(layout.DELTAS):
                lines = sum(block.count(b"\n") for block in iter(lambda: stream.read(8 << 20), b""))
                return lines == sum(release.changes.values())
            with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                return "id" in pl.read_parquet(stream.read())
        return False

    def has(self, key: str) -> bool:
        return key not in self.lost and (key in self.manifest.files or self.storage.stat(key) is not None)

    def put(self, staged: Path, key: str, checksum: str | None = None) -> None:
        if checksum is None:
            with staged.open("rb") as stream:
                checksum = manifest.checksum_of(stream)
        is_delta = key.startswith(layout.DELTAS)
        self.storage.put(staged, key, Download("application/json", key.rpartition("/")[2]) if is_delta else None)
        self.manifest.record(key, checksum)
        self.lost.pop(key, None)

    def unlist(self, last: Release) -> None:
        """A consumer whose version is older than the deltas loads the full file."""
        for release in self.releases.all:
            release.has_delta &= release.version > last.version

    def settle(self) -> None:
        """Record the files that the releases, as they were saved, need, and remove the others."""
        wanted = self._wanted().keys() - self.lost.keys()
        self.manifest.forget(self.manifest.files.keys() - wanted)
        for key in filter(self.storage.stat, wanted - self.manifest.files.keys()):
            self.manifest.record(key)
        self.manifest.save()
        self.manifest.keep_stamps()
        listed = {release.version for release in self.releases.all if release.has_delta}
        found = [key for folder in (layout.DELTAS, layout.HASHES) for key in self.storage.keys(folder)]
        unwanted = [key for key in found if _OWN.fullmatch(key) and key not in wanted]
        if any(key.startswith(layout.DELTAS) for key in unwanted) or self.lost:
            for key in (layout.DELTA_INDEX, *(key for key in found if key.endswith("/delta.json"))):
                self._shorten(key, listed)
        self.storage.delete(unwanted)

    def _shorten(self, key: str, listed: set[str]) -> None:
        with suppress(Damaged, KeyError, TypeError, AttributeError):
            versions = self.storage.read_json(key)["versions"]
            if (still := {version: url for version, url in versions.items() if version in listed}) != versions:
                self.storage.write_json(key, {"versions": still})
