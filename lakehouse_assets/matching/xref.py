"""Finding duplicates: block, score, merge if asked to, and save what is left to decide."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import polars as pl

from lakehouse_assets import progress
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import jobs
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.matching import ALGORITHM, THRESHOLD, blocking, candidates, matcher, scoring
from lakehouse_assets.progress import counted
from lakehouse_assets.resolver import decisions
from lakehouse_assets.resolver.scope import Scope


@dataclass(frozen=True)
class Found:
    entities: int
    scored: int
    merged: int
    candidates: int

    def __str__(self) -> str:
        return (
            f"{counted(self.scored, 'pair')} scored among {counted(self.entities, 'entity', 'entities')}, "
            f"{self.merged:,} merged, {counted(self.candidates, 'candidate')} saved"
        )


def _check(limit: int | None, threshold: float, merge_above: float | None, algorithm: str) -> None:
    for name, score in (("threshold", threshold), ("score to merge above", merge_above)):
        if score is not None and not 0 <= score <= 1:
            raise InvalidInput(f"The {name} is {score:g}, but scores run from 0 to 1: give one such as 0.9.")
    if limit is not None and limit < 1:
        raise InvalidInput(f"The limit is {limit}, which would keep nothing: give 1 or more.")
    matcher.named(algorithm)


def _merge(scope: Scope, pairs: pl.DataFrame, user: str | None) -> int:
    schemata = {id_: name for end in ("left", "right") for id_, name in pairs.select(end, f"{end}_schema").iter_rows()}
    return decisions.merge(scope, pairs.select("left", "right", "score").rows(), schemata, user) if schemata else 0


def xref(
    dataset: DatasetFolder,
    others: Sequence[str] = (),
    *,
    limit: int | None = None,
    threshold: float = THRESHOLD,
    merge_above: float | None = None,
    algorithm: str = ALGORITHM,
    user: str | None = None,
) -> Found:
    """Save the likely duplicates within a dataset or, given others, between it and them."""
    _check(limit, threshold, merge_above, algorithm)
    scope, score = Scope(dataset, others), pl.col("score")
    # Matchers don't look at the day that a company was founded, and give two namesakes a perfect score.
    is_merged = pl.lit(False) if merge_above is None else (score > merge_above) & ~pl.col("dates_differ")
    details = {"left_schema": pl.String, "right_schema": pl.String, "dates_differ": pl.Boolean}
    kept = [pl.DataFrame(schema=candidates.COLUMNS | details)]
    with (
        scoring.scorer(algorithm, scope.statements) as scored,
        blocking.index(scope) as index,
        progress.bar("Scoring", index.size) as bar,
    ):
        for batch in scored(index.pairs(scoring.BATCH)):
            kept.append(batch.filter((score >= threshold) | is_merged))
            bar.update(len(batch))
    pairs = pl.concat(kept, how="diagonal").sort("score", "left", "right", descending=[True, False, False])
    merged = _merge(scope, pairs.filter(is_merged), user)
    # Judgements are read again: there are the new merges, and whatever others decided meanwhile.
    scope = Scope(dataset, others)
    pairs = candidates.undecided(scope, pairs.filter(score >= threshold))[:limit]
    candidates.save(scope, pairs, algorithm)
    found = Found(index.entities, index.size, merged, len(pairs))
    jobs.record(dataset.storage, "xref", others=scope.others, algorithm=algorithm, **asdict(found))
    return found
