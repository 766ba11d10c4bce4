"""How a decision changes the judgements around it, so that it holds whatever was decided before."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from nomenklatura.judgement import Judgement
from nomenklatura.resolver import Edge, Identifier

from lakehouse_assets import clock
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.resolver.judgements import POSITIVE, WITHDRAWN

Pair = tuple[str, str]


class Graph:
    """The judgements around some ids.

    A pair is recorded as it was decided, and one more edge ties the cluster to its label, an `NK-` id.
    So taking back a decision splits the cluster just where that decision had joined it.
    """

    def __init__(
        self,
        standing: Iterable[tuple[str, str, str]],
        imported: Iterable[Pair],
        absent: Callable[[set[str]], set[str]],
        user: str,
    ) -> None:
        """`absent` tells labels from `NK-` ids that are entities in their own right, as OpenSanctions' are."""
        self._joined: defaultdict[str, set[str]] = defaultdict(set)
        self._imported: defaultdict[str, set[str]] = defaultdict(set)
        self._apart: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for left, right, verdict in standing:
            self._note(left, right, verdict)
        for left, right in imported:
            self._imported[left].add(right)
            self._imported[right].add(left)
        self._absent, self._user, self._time = absent, user, clock.now().isoformat()
        self._labels: set[str] = set()
        self.lines: list[str] = []
        self.withdrawn: list[Pair] = []
        self.overruled: list[Pair] = []

    def _note(self, left: str, right: str, verdict: str) -> None:
        for one, other in ((left, right), (right, left)):
            self._joined[one].discard(other)
            self._apart[one].pop(other, None)
            if verdict == POSITIVE:
                self._joined[one].add(other)
            elif verdict != WITHDRAWN:
                self._apart[one][other] = verdict

    def _record(self, left: str, right: str, verdict: str, score: float | None = None) -> None:
        self.lines.append(Edge(left, right, Judgement(verdict), score, self._user, self._time).to_line())
        self._note(left, right, verdict)

    def cluster(self, start: str) -> dict[str, str]:
        """Every id in the cluster, with the one before it on the shortest way from `start`."""
        before, queue = {start: start}, [start]
        for id_ in queue:
            for other in sorted(self._joined[id_] | self._imported[id_]):
                if other not in before:
                    before[other] = id_
                    queue.append(other)
        return before

    def objections(self, left: str, right: str) -> list[Pair]:
        """The negative and unsure judgements between two clusters."""
        theirs = self.cluster(right)
        return [(id_, other) for id_ in self.cluster(left) for other in self._apart[id_] if other in theirs]

    def decide(self, left: str, right: str, verdict: str, score: float | None = None) -> None:
        cluster = self.cluster(left)
        if verdict == POSITIVE:
            self.overruled += [] if right in cluster else self.objections(left, right)
            self._record(left, right, verdict, score)
            self._name(left)
        elif right not in cluster:
            self._record(left, right, verdict, score)
        else:
            self._labels = self._absent({id_ for id_ in cluster if id_.startswith(Identifier.PREFIX)})
            left, right = (right, left) if right in self._labels else (left, right)
            self.withdrawn += [(left, right)] if right in self._joined[left] and left not in self._labels else []
            self._record(left, right, verdict, score)
            if left in self._labels and right not in self._labels:
                self._take_out(right, left)
            if verdict != WITHDRAWN:
                self._cut(left, right)
            self._rename(list(cluster))

    def _withdraw(self, left: str, right: str) -> None:
        self._record(left, right, WITHDRAWN)
        if not self._is_bare_label(left) and not self._is_bare_label(right):
            self.withdrawn.append((left, right))

    def _is_bare_label(self, id_: str) -> bool:
        return id_ in self._labels and not self._joined[id_]

    def _take_out(self, member: str, label: str) -> None:
        """Against its own canonical id, an entity leaves the cluster, and the rest stay together."""
        neighbours = sorted(self._joined[member] - self._imported[member])
        for other in neighbours:
            self._withdraw(other, member)
        for other in neighbours:
            if other not in self.cluster(label):
                self._record(label, other, POSITIVE)

    def _cut(self, left: str, right: str) -> None:
        """Withdraw, on each way between the two, the merge that is nearest to `right`."""
        while right in (before := self.cluster(left)):
            way, id_ = [], right
            while id_ != left:
                way += [] if id_ in self._imported[before[id_]] else [(before[id_], id_)]
                id_ = before[id_]
            if not way:
                raise InvalidInput(
                    f'"{left}" and "{right}" were imported as one entity, which no judgement can undo: '
                    "import their statements again without that canonical_id."
                )
            # Cutting off a mere label would part no entities.
            self._withdraw(
                *min(way, key=lambda pair: any(i in self._labels and len(self._joined[i]) < 2 for i in pair))
            )

    def _name(self, id_: str, label: str | None = None) -> bool:
        cluster = self.cluster(id_)
        is_due = any(self._joined[member] for member in cluster) and not any(Identifier(i).canonical for i in cluster)
        if is_due:
            self._record(label or Identifier.make().id, id_, POSITIVE)
        return is_due

    def _rename(self, former: list[str]) -> None:
        """An entity that is alone again takes back its own id, and its label passes to what is still merged."""
        parts: list[list[str]] = []
        seen: set[str] = set()
        for id_ in former:
            if id_ not in seen:
                seen.update(cluster := self.cluster(id_))
                parts += [entities] if (entities := [i for i in cluster if i not in self._labels]) else []
        spare = []
        for (entity,) in (part for part in parts if len(part) == 1):
            for label in sorted(self.cluster(entity).keys() - {entity}):
                spare.append(label)
                for other in sorted(self._joined[label]):
                    self._record(label, other, WITHDRAWN)
                # What the entity was told apart from under its label, it still is.
                for other, verdict in sorted(self._apart[label].items()):
                    if other != entity and other not in self._apart[entity]:
                        self._record(entity, other, verdict)
        spare = [label for label in spare if not any(other in seen for other in self._apart[label])]
        for part in parts:
            if self._name(part[0], spare[-1] if spare else None):
                del spare[-1:]
