"""Recording a decision so that it holds, whatever was decided before."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl
from nomenklatura.judgement import Judgement
from nomenklatura.resolver import Edge, Identifier

from lakehouse_assets import clock
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import inputs, process
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver import judgements

Decision = tuple[str, str, str, float | None]
"""Left, right, verdict, and the score that led to it."""


@dataclass
class Decided:
    canonical_ids: dict[str, str] = field(default_factory=dict)
    withdrawn: list[tuple[str, str]] = field(default_factory=list)
    """Earlier merges that had to go for a negative or unsure decision to hold."""


def _is_label(id_: str) -> bool:
    return id_.startswith(Identifier.PREFIX)


class _Graph:
    """The positive judgements around some ids.

    A pair is recorded as it was decided, and one more edge ties the cluster to its `NK-` id. So
    taking back a decision splits the cluster just where that decision had joined it.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]], user: str) -> None:
        self.neighbours: defaultdict[str, set[str]] = defaultdict(set)
        for left, right in pairs:
            self.neighbours[left].add(right)
            self.neighbours[right].add(left)
        self.user, self.time = user, clock.now().isoformat()
        self.lines: list[str] = []
        self.withdrawn: list[tuple[str, str]] = []

    def record(self, left: str, right: str, verdict: str, score: float | None = None) -> None:
        self.lines.append(Edge(left, right, Judgement(verdict), score, self.user, self.time).to_line())
        change = set.add if verdict == judgements.POSITIVE else set.discard
        change(self.neighbours[left], right)
        change(self.neighbours[right], left)

    def reach(self, start: str) -> dict[str, str]:
        """Every id in the cluster, with the one before it on the shortest way from `start`."""
        before, queue = {start: start}, [start]
        for id_ in queue:
            for other in sorted(self.neighbours[id_] - before.keys()):
                before[other] = id_
                queue.append(other)
        return before

    def name(self, id_: str, label: str | None = None) -> None:
        cluster = self.reach(id_)
        if len(cluster) > 1 and not any(Identifier(member).canonical for member in cluster):
            self.record(label or Identifier.make().id, id_, judgements.POSITIVE)

    def decide(self, left: str, right: str, verdict: str, score: float | None) -> None:
        if verdict == judgements.POSITIVE:
            self.record(left, right, verdict, score)
            self.name(left)
            return
        cluster = self.reach(left)
        if right not in cluster:
            self.record(left, right, verdict, score)
            return
        # Against its own canonical id, an entity leaves the cluster, and the rest keep that id.
        left, right = (right, left) if _is_label(right) and not _is_label(left) else (left, right)
        self.record(left, right, verdict, score)
        while right in (before := self.reach(left)):
            self.withdrawn.append((before[right], right))
            self.record(before[right], right, judgements.WITHDRAWN)
        spare = self._spare_label(left) or None
        spare = self._spare_label(right) or spare
        for member in cluster:
            if len(self.reach(member)) > 1 and not any(Identifier(id_).canonical for id_ in self.reach(member)):
                self.name(member, spare)
                spare = None

    def _spare_label(self, id_: str) -> str | None:
        """An entity that is alone again takes back its own id. Gives the `NK-` id that this frees."""
        cluster = self.reach(id_)
        entities = [member for member in cluster if not _is_label(member)]
        if len(entities) != 1 or len(cluster) == 1:
            return None
        for label in sorted(self.neighbours[entities[0]]):
            if label not in self.entities:
                self.record(label, entities[0], judgements.WITHDRAWN)
        return max((member for member in cluster if _is_label(member) and not self.neighbours[member]), default=None)

    entities: frozenset[str] = frozenset()
    """`NK-` ids that are entities in their own right, as in data from OpenSanctions."""


def decide(
    dataset: DatasetFolder, decisions: Sequence[Decision], user: str | None = None, entities: Iterable[str] = ()
) -> Decided:
    for left, right, verdict, _ in decisions:
        if left == right:
            raise InvalidInput(f'"{left}" is given twice: a decision is about two different ids.')
        if verdict not in judgements.VERDICTS:
            raise InvalidInput(f'"{verdict}" is not a judgement: give {", ".join(judgements.VERDICTS)}.')
    with judgements.lock(dataset) as lease:
        standing = judgements.read(inputs.judgement_files(dataset), judgements.FIELDS[:3])
        links = judgements.links_of(standing)
        ids = pl.Series([id_ for decision in decisions for id_ in decision[:2]], dtype=pl.String)
        pairs = standing.filter(pl.col("judgement") == judgements.POSITIVE)
        pairs = pairs.filter(links.canonical(pairs["left"]).is_in(links.canonical(ids).implode()))
        graph = _Graph(pairs.select("left", "right").iter_rows(), user or process.user())
        graph.entities = frozenset(entities)
        for decision in decisions:
            graph.decide(*decision)
        judgements.append(dataset, graph.lines, lease)
    return Decided({id_: max(map(Identifier, graph.reach(id_))).id for id_ in ids}, graph.withdrawn)
