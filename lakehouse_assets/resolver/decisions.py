"""Recording decisions: one that a person made, or many that follow from scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import polars as pl
from followthemoney import model
from rigour.ids.wikidata import is_qid

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake import judgement_files, process
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver import judgements, private_ids
from lakehouse_assets.resolver.graph import Graph, Pair
from lakehouse_assets.resolver.scope import Scope, absent
from lakehouse_assets.statements.links import Links


@dataclass(frozen=True)
class Decided:
    canonical_ids: dict[str, str]
    """What each of the two ids now goes by."""
    withdrawn: list[Pair]
    """Earlier merges that had to go for a negative or unsure decision to hold."""
    overruled: list[Pair]
    """Earlier negative or unsure judgements whose two sides a positive decision has joined."""


def _check_text(*given: str) -> None:
    for text in given:
        if text != text.encode(errors="replace").decode():
            raise InvalidInput(f"{text!a} is not valid UTF-8: give it again in that encoding.")


@contextmanager
def _deciding(dataset: DatasetFolder, others: Sequence[str], ids: Iterable[str], user: str | None) -> Iterator[Graph]:
    """The clusters of these ids, under the lock. What is decided on them is stored as one file."""
    _check_text(user := user or process.user())
    imported = Scope(dataset, others).imported_links().table.rename({"id": "left", "canonical_id": "right"})
    dataset.create()
    with judgements.lock(dataset) as lease:
        standing = judgements.verdicts(judgement_files.of(dataset))
        links = Links.of_pairs(pl.concat([standing.filter(judgements.is_positive).drop("judgement"), imported]))
        wanted = links.canonical(pl.Series(list(ids), dtype=pl.String)).unique()
        members = pl.concat([wanted, links.members(wanted)["id"]]).implode()
        is_near = pl.col("left").is_in(members) | pl.col("right").is_in(members)
        near = standing.filter(is_near).iter_rows(), imported.filter(is_near).iter_rows()
        yield (graph := Graph(*near, partial(absent, dataset), user))
        # Noted now, while the dataset that has them is certainly there.
        private_ids.among(dataset, members.explode(empty_as_null=False))
        judgements.append(dataset, graph.lines, lease)


def record(
    dataset: DatasetFolder, left: str, right: str, verdict: str, user: str | None = None, others: Sequence[str] = ()
) -> Decided:
    """Store a decision on ids that are known to be right. `no_judgement` takes one back."""
    with _deciding(dataset, others, [left, right], user) as graph:
        graph.decide(left, right, verdict)
    canonical = Scope(dataset, others).links.canonical(pl.Series([left, right]))
    return Decided(dict(zip([left, right], canonical, strict=True)), graph.withdrawn, graph.overruled)


def decide(dataset: DatasetFolder, left: str, right: str, judgement: str, user: str | None = None) -> Decided:
    """Say whether two ids are one entity. This overrides whatever was decided about them before."""
    _check_text(left, right)
    if left == right:
        raise InvalidInput(f'"{left}" is given twice: a decision is about two different ids.')
    if judgement not in judgements.VERDICTS:
        raise InvalidInput(f'"{judgement}" is not a judgement: give {", ".join(judgements.VERDICTS)}.')
    if unknown := absent(dataset.require(), [left, right]):
        standing = judgements.verdicts(judgement_files.of(dataset))
        for id_ in sorted(unknown):
            if id_ not in standing["left"] and id_ not in standing["right"]:
                raise NotFound(
                    f'No dataset in {dataset.lake.storage.uri} has an entity "{id_}", and no judgement names it: '
                    "check the id for a typo."
                )
    return record(dataset, left, right, judgement, user)


def merge(scope: Scope, pairs: Sequence[tuple[str, str, float]], schemata: Mapping[str, str], user: str | None) -> int:
    """Merge scored pairs, best first, except where a judgement or the model objects. Gives how many were."""
    count = 0
    with _deciding(scope.dataset, scope.others, schemata, user) as graph:
        for left, right, score in pairs:
            ours = graph.cluster(left)
            if right in ours or graph.objections(left, right):
                continue
            theirs = graph.cluster(right)
            # Each pair fits, but a LegalEntity in between could join a Person to a Company.
            kinds = [{model[schemata[id_]] for id_ in side if id_ in schemata} for side in (ours, theirs)]
            fits = all(one.can_match(other) for one in kinds[0] for other in kinds[1])
            if fits and not (any(map(is_qid, ours)) and any(map(is_qid, theirs))):
                graph.decide(left, right, judgements.POSITIVE, score)
                count += 1
    return count
