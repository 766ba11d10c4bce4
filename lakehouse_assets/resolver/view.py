"""Opening a dataset as it is now, or as it was at a version or time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING

from lakehouse_assets import clock
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import inputs, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.inputs import JudgementFile
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.statements.translog import Translog

if TYPE_CHECKING:
    from lakehouse_assets.statements.links import Links
    from lakehouse_assets.statements.snapshot import Snapshot

At = str | datetime | None
LINKS_TAG = "resolver"


@dataclass(frozen=True)
class Judged:
    """The judgements up to some moment. Equal ones give equal links, which are then worked out once."""

    dataset: DatasetFolder
    files: Sequence[JudgementFile]

    @property
    def fingerprint(self) -> str:
        return inputs.judgements_fingerprint(self.files)

    @property
    def last(self) -> str:
        return self.files[-1].name if self.files else ""

    def __hash__(self) -> int:
        return hash((self.dataset.storage.uri, self.fingerprint))

    def __eq__(self, other: object) -> bool:
        return hash(self) == hash(other)

    def links(self) -> "Links":
        return _links(self)


@lru_cache(maxsize=2)
def _links(judged: Judged) -> "Links":
    import polars as pl

    from lakehouse_assets.statements.links import Links

    if not judged.files:
        return Links()
    if stored := judged.dataset.storage.read(layout.links(judged.fingerprint)):
        return Links(pl.read_parquet(stored).rechunk())
    from lakehouse_assets.resolver import judgements

    return judgements.links_of(judgements.read(judged.files, judgements.FIELDS[:3]))


def judged(dataset: DatasetFolder) -> Judged:
    return Judged(dataset, inputs.judgement_files(dataset))


def store_links(judged: Judged) -> dict[str, int]:
    """Keep the canonical ids as a table, for other engines and to spare each reader the work."""
    storage, key = judged.dataset.storage, layout.links(judged.fingerprint)
    state = judged.dataset.tags.get(LINKS_TAG)
    if state.get("fingerprint") != judged.fingerprint or (judged.files and not storage.stat(key)):
        counts = {"merged_ids": 0, "entities": 0}
        if judged.files:
            table = judged.links().table
            with storage.staging() as staging:
                table.write_parquet(path := staging.file())
                storage.put(path, key)
            counts = {"merged_ids": len(table), "entities": table["canonical_id"].n_unique()}
        storage.delete(other for other in storage.keys(layout.LINKS) if other != key)
        state = {"fingerprint": judged.fingerprint, "counts": counts}
        judged.dataset.tags.set(LINKS_TAG, state)
    return dict(state["counts"])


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

    def snapshot(self) -> "Snapshot":
        from lakehouse_assets.statements.snapshot import Snapshot

        return Snapshot(self.translogs, self.judged.links())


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


def view_of(dataset: DatasetFolder, versions: dict[str, int], last_judgements: str) -> View:
    """The state that had these `versions` and this last judgement file."""
    translogs = [Translog(dataset.lake.dataset(name) if name else dataset, at) for name, at in versions.items()]
    files = [file for file in inputs.judgement_files(dataset) if file.name <= last_judgements]
    return View(translogs, Judged(dataset, files))


def open_view(dataset: DatasetFolder, at: At = None) -> View:
    files = inputs.judgement_files(dataset)
    if at is None:
        return View([Translog(member) for member in inputs.members(dataset)], Judged(dataset, files))
    if isinstance(at, str) and re.fullmatch(r"\d{14}-[a-z]{3}", at):
        release = next((release for release in Releases(dataset.storage).all if release.version == at), None)
        if release is None:
            raise NotFound(f"{dataset.name} has no version {at}: `lakehouse ls {dataset.name}` lists them.")
        return view_of(dataset, release.translogs, release.judgements)
    moment = _moment(at)
    translogs = [_translog_at(member, moment) for member in inputs.members(dataset)]
    return View(translogs, Judged(dataset, [file for file in files if file.recorded <= moment]))
