"""Opening a dataset as it is now, or as it was at a version or time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from lakehouse_assets import clock, statements
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import judgement_files, members
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import Releases, Source
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver.canonical import Judged, judged
from lakehouse_assets.statements.translog import Translog

At = str | datetime | None


def links_in(translog: Translog) -> "statements.links.Links":
    """All merges that bear on the dataset's own statements."""
    return View([translog], judged(translog.dataset)).snapshot().links


@dataclass
class View:
    """Says exactly which state is meant, without reading any of it yet."""

    translogs: list[Translog]
    judged: Judged

    @property
    def fingerprint(self) -> str:
        return fingerprint([translog.fingerprint() for translog in self.translogs], self.judged.fingerprint)

    @property
    def versions(self) -> dict[str, int]:
        """The dataset's own translog goes by no name, so that its folder can be renamed."""
        own, *children = self.translogs
        return {"": own.version} | {child.dataset.name: child.version for child in children}

    def snapshot(self, concealed: Sequence[str] = ()) -> "statements.snapshot.Snapshot":
        return statements.snapshot.Snapshot(self.translogs, self.judged.links(), concealed)


def _moment(at: str | datetime) -> datetime:
    if isinstance(at, datetime):
        return clock.utc(at)
    try:
        moment = clock.utc(datetime.fromisoformat(at))
    except ValueError:
        raise InvalidInput(
            f'"{at}" is neither a version such as 20270104120000-aaa nor a UTC time such as 2027-01-04T12:00:00.'
        ) from None
    # A day or a second includes all that happened in it, so a time copied from the output finds its change.
    length = timedelta(days=1) if len(at) <= 10 else timedelta(seconds=1) if "." not in at else None
    return moment + length - timedelta(microseconds=1) if length else moment


def _translog_at(dataset: DatasetFolder, moment: datetime) -> Translog:
    version = 0
    for version, committed in Translog(dataset).history():
        if committed <= moment:
            return Translog(dataset, version)
    if version > 0:
        raise NotFound(
            f"The history of {dataset.name} before {clock.iso(committed)} was removed by `compact` or `purge`."
        )
    return Translog(dataset, -1)


def _translogs(dataset: DatasetFolder, source: Source) -> list[Translog]:
    found = []
    for name, version in source.translogs.items():
        found.append(translog := Translog(dataset.lake.dataset(name) if name else dataset, version))
        # A folder that was removed and started anew counts its versions from 0 again.
        if name and source.checksum(name) not in (None, translog.checksum):
            raise NotFound(
                f"{dataset.name} reads {name} as a collection published it, but {name} no longer has that state: "
                "run `lakehouse make --all`."
            )
    return found


def view_of(dataset: DatasetFolder, source: Source) -> View:
    files = [file for file in judgement_files.of(dataset) if file.name <= source.judgements]
    return View(_translogs(dataset, source), Judged(dataset, files))


def released_view(dataset: DatasetFolder) -> View | None:
    """The dataset as others may read it, if it has a release."""
    source = Releases(dataset.storage).source
    return view_of(dataset, source) if source else None


def open_view(dataset: DatasetFolder, at: At = None) -> View:
    """Without `at`: the dataset's own statements as they are now, and its children's as they were last released."""
    if isinstance(at, str) and re.fullmatch(r"\d{14}-[a-z]{3}", at):
        release = next((release for release in Releases(dataset.storage).all if release.version == at), None)
        if release is None:
            raise NotFound(f"{dataset.name} has no version {at}: `lakehouse ls {dataset.name}` lists them.")
        if not release.translogs:
            raise NotFound(f"That state of {dataset.name} is no longer kept: `repair` removed it.")
        is_same = release.source and release.source.translogs == release.translogs
        checksums = release.source.checksums if release.source and is_same else {}
        try:
            return view_of(dataset, Source(release.translogs, release.judgements, checksums))
        except NotFound:
            if release.source is None or release.voided_by:
                raise
            # A version outlives the state that it was first built from while its entities are only seen again.
            return view_of(dataset, release.source)
    files = judgement_files.of(dataset)
    if at is None:
        return View([Translog(dataset), *_translogs(dataset, members.released(dataset))], Judged(dataset, files))
    moment = _moment(at)
    translogs = [_translog_at(member, moment) for member in members.members(dataset)]
    return View(translogs, Judged(dataset, [file for file in files if file.recorded <= moment]))
