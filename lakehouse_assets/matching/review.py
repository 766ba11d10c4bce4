"""nomenklatura's review screen, on the saved candidates, with each decision stored in the lake at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import polars as pl
from followthemoney import Dataset, StatementEntity
from nomenklatura.judgement import Judgement
from nomenklatura.resolver import Edge, Identifier
from nomenklatura.tui.dedupe import DedupeApp, DedupeState

from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake import judgement_files
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.matching import candidates, store
from lakehouse_assets.matching.xref import xref
from lakehouse_assets.resolver import decisions, judgements
from lakehouse_assets.resolver.scope import Scope

_PAIRS_PER_SITTING = 10_000


class _Resolver(store.LakeLinker):
    """What the screen asks of nomenklatura's Resolver and its database session, answered from the lake."""

    on_change: Callable[[str], None]

    def __init__(self, scope: Scope, pairs: pl.DataFrame, user: str | None) -> None:
        super().__init__(scope.links)
        self._scope, self._pairs, self._user = scope, pairs, user
        self.decided = 0

    def get_candidates(self) -> Iterator[tuple[str, str, float]]:
        return candidates.undecided(self._scope, self._pairs).iter_rows()

    def check_candidate(self, left: str, right: str) -> bool:
        """Decided pairs are already left out of the candidates."""
        return left != right

    def get_judgements(self, limit: int) -> Iterator[Edge]:
        standing = judgements.read(judgement_files.of(self._scope.dataset))
        # The edge that only gives a cluster its id was nobody's decision.
        only_names = pl.col("left").str.starts_with(Identifier.PREFIX) & judgements.is_positive
        only_names &= pl.col("created_at") == pl.col("created_at").shift()
        latest = standing.filter(~only_names.fill_null(False)).tail(limit)
        for left, right, verdict, _, user, time in reversed(latest.rows()):
            yield Edge(left, right, Judgement(verdict), None, user, time)

    def decide(self, left: str | Identifier, right: str | Identifier, judgement: Judgement) -> Identifier:
        dataset, others = self._scope.dataset, self._scope.others
        decisions.record(dataset, str(left), str(right), judgement.value, self._user, others)
        self.decided += 1
        self._scope = Scope(dataset, others)
        for id_ in self.follow(self._scope.links):
            self.on_change(id_)
        return Identifier(self.get_canonical(str(left)))

    def checkpoint(self) -> None:
        """Each decision is durable by the time that `decide` returns."""


class _ReviewState(DedupeState[Dataset, StatementEntity]):
    """Keeps the screen up when the lake refuses a decision, and never leaves a stale pair on it."""

    report: Callable[[str], None]

    def load(self) -> bool:
        self.ignore.clear()
        if not (is_loaded := super().load()):
            self.left = self.right = None
        return is_loaded

    def decide(self, judgement: Judgement) -> None:
        try:
            super().decide(judgement)
        except LakeError as error:
            self.report(str(error))

    def edit(self, edge: Edge, judgement: Judgement) -> None:
        try:
            super().edit(edge, judgement)
        except LakeError as error:
            self.report(str(error))


@contextmanager
def screen(
    dataset: DatasetFolder, others: Sequence[str] = (), user: str | None = None
) -> Iterator[DedupeApp[Dataset, StatementEntity]]:
    """The screen, ready to run. Runs xref first, unless the saved candidates are for these datasets."""
    last = candidates.saved(dataset)
    if last is None or (others and sorted(set(others)) != last.others):
        xref(dataset, others)
        last = candidates.saved(dataset)
    assert last is not None
    scope = Scope(dataset, last.others)
    pairs = candidates.undecided(scope, last.pairs).head(_PAIRS_PER_SITTING)
    # Only the candidates are loaded, and what they refer to, since the screen shows its caption.
    ids = {*pairs["left"], *pairs["right"]}
    ids.update(scope.snapshot.lookup(ids).rows.filter(pl.col("prop_type") == "entity")["value"])
    resolver = _Resolver(scope, pairs, user)
    with store.over(dataset.name, resolver, [store.statements_of(scope.snapshot.lookup(ids))]) as opened:
        resolver.on_change = opened.update
        app = DedupeApp[Dataset, StatementEntity]()
        app.dedupe = state = _ReviewState(cast(Any, resolver), cast(Any, resolver), opened)
        state.report = lambda message: app.notify(message, severity="error", markup=False)
        yield app


def review(dataset: DatasetFolder, others: Sequence[str] = (), user: str | None = None) -> int:
    """Show the screen until the user quits. Gives the number of decisions."""
    with screen(dataset, others, user) as app:
        app.run()
        decided = cast(_Resolver, app.dedupe.resolver).decided
        if app.return_code:
            raise LakeError(f"The review screen failed after {decided:,} decisions, which are stored: start it again.")
        return decided
