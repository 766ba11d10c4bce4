"""A dataset together with those that it is compared against, all under its own judgements."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import polars as pl

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import members
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver import canonical, judgements
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog


class Scope:
    def __init__(self, dataset: DatasetFolder, others: Sequence[str] = ()) -> None:
        self.dataset, self.others = dataset.require(), sorted(set(others))
        if dataset.name in others:
            raise InvalidInput(f'"{dataset.name}" is given twice: name it alone to find the duplicates within it.')
        own = members.members(dataset)
        theirs = [member for name in self.others for member in members.members(dataset.lake.dataset(name).require())]
        self._logs = {name: Translog(member) for name, member in {m.name: m for m in [*theirs, *own]}.items()}
        self._sides = [dict.fromkeys(member.name for member in side) for side in (own, theirs) if side]
        self._judged = canonical.judged(dataset)

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(list(self._logs.values()), self._judged.links())

    @property
    def links(self) -> Links:
        return self.snapshot.links

    @property
    def statements(self) -> int:
        return sum(log.live for log in self._logs.values())

    def sides(self) -> list[Snapshot]:
        """The dataset and, if there are any, the others as one."""
        if not self.others:
            return [self.snapshot]
        return [Snapshot([self._logs[name] for name in side], self.links) for side in self._sides]

    def imported_links(self) -> Links:
        """The merges that came with the statements, which no judgement can take back."""
        return Snapshot(list(self._logs.values())).links

    def separated(self) -> pl.DataFrame:
        """Canonical ids that were judged negative or unsure, as `left` and `right` in both orders."""
        apart = judgements.verdicts(self._judged.files).filter(~judgements.is_positive)
        left, right = (self.links.canonical(apart[end]) for end in ("left", "right"))
        return pl.DataFrame({"left": pl.concat([left, right]), "right": pl.concat([right, left])}).unique()


def absent(dataset: DatasetFolder, ids: Iterable[str]) -> set[str]:
    """The ids that name no entity in any dataset of the lake."""
    missing = set(ids)
    for name in sorted(dataset.lake.names(), key=lambda name: name != dataset.name):
        if missing:
            rows = Snapshot([Translog(dataset.lake.dataset(name))]).lookup(missing).rows
            missing -= {*rows["entity_id"].unique(), *rows["canonical_id"].unique()}
    return missing
