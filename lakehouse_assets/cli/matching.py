"""Commands that find duplicates and record what was decided about them."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import dataset_command, open_dataset, user_option
from lakehouse_assets.matching import ALGORITHM, THRESHOLD
from lakehouse_assets.progress import counted

if TYPE_CHECKING:
    from lakehouse_assets.matching.candidates import Candidate

_others_argument = click.argument("others", metavar="[OTHER]...", nargs=-1)
_SCORE = click.FloatRange(0, 1)
_SHOWN_PROPERTIES = 6


def _side_by_side(candidate: "Candidate") -> dict[str, Any]:
    """The properties that both entities have come first, so that they stand on the same lines."""
    left, right = candidate.left["properties"], candidate.right["properties"]
    order = sorted(left | right, key=lambda prop: (prop != "name", prop not in left or prop not in right, prop))
    row: dict[str, Any] = {"score": f"{candidate.score:.2f}"}
    for side, entity in (("left", candidate.left), ("right", candidate.right)):
        shown = [prop for prop in order if prop in entity["properties"]][:_SHOWN_PROPERTIES]
        lines = [f"{prop}: {'; '.join(entity['properties'][prop])[:120]}" for prop in shown]
        row[side] = "\n".join([f"{entity['id']} ({entity['schema']})", *lines, ""])
    return row


def _show(candidates: Iterable["Candidate"]) -> None:
    output.records(map(_side_by_side, candidates) if sys.stdout.isatty() else map(vars, candidates))


@dataset_command("xref", "lakehouse xref register", "lakehouse xref leak register sanctions --merge-above 0.98")
@_others_argument
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Keep only the best N candidates.")
@click.option("--threshold", type=_SCORE, default=THRESHOLD, metavar="SCORE", help=f"Default: {THRESHOLD}.")
@click.option("--merge-above", type=_SCORE, metavar="SCORE", help="Merge the pairs that score higher, unasked.")
@click.option("--algorithm", default=ALGORITHM, metavar="NAME", help=f"nomenklatura's matcher. Default: {ALGORITHM}.")
@user_option
def xref(name: str, others: tuple[str, ...], **options: Any) -> None:
    """Find likely duplicates.

    Looks within DATASET or, given others, between it and them. Pairs that score at least the
    threshold are saved as candidates, in place of the last ones.
    """
    dataset = open_dataset(name)
    found = dataset.xref(*others, **options)
    _show(dataset.candidates())
    output.say(f"{name}: {found}.")


@dataset_command("candidates", "lakehouse candidates register --limit 20")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Show only the best N.")
@click.option("--threshold", type=_SCORE, default=0.0, metavar="SCORE", help="Show none that score lower.")
def candidates(name: str, limit: int | None, threshold: float) -> None:
    """List the last xref's undecided pairs."""
    _show(open_dataset(name).candidates(limit, threshold))


@dataset_command("review", "lakehouse review register")
@_others_argument
@user_option
def review(name: str, others: tuple[str, ...], user: str | None) -> None:
    """Decide on candidates, one pair at a time.

    Keys: x match, n no match, u unsure, h history, q quit. Each decision is stored at once.
    """
    output.say(f"{name}: {counted(open_dataset(name).review(*others, user=user), 'decision')} recorded.")


@dataset_command("decide", "lakehouse decide register acme-1 acme-2 positive")
@click.argument("left")
@click.argument("right")
@click.argument("judgement", type=click.Choice(["positive", "negative", "unsure"]), metavar="positive|negative|unsure")
@user_option
def decide(name: str, left: str, right: str, judgement: str, user: str | None) -> None:
    """Say whether two ids are one entity.

    Prints the canonical id, or both if they stay apart. A later decision overrides an earlier
    one, so `negative` undoes a merge.
    """
    decided = open_dataset(name).decide(left, right, judgement, user)
    for canonical in dict.fromkeys(decided.canonical_ids.values()):
        click.echo(output.printable(canonical) if sys.stdout.isatty() else canonical)
    for one, other in decided.withdrawn:
        output.say(f"Withdrew the merge of {one} and {other}.")
    for one, other in decided.overruled:
        output.say(f"This overrules the judgement that kept {one} and {other} apart.")


@dataset_command(
    "judgements", "lakehouse judgements register > resolver.ijson", "lakehouse judgements register --load dump.gz"
)
@click.option(
    "--load",
    "file",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    metavar="FILE",
    help="Import a dump, plain or compressed.",
)
def judgements(name: str, file: str | None) -> None:
    """Dump or load judgements, in nomenklatura's format."""
    if file is None:
        sys.stdout.writelines(open_dataset(name).judgements())
    else:
        output.say(f"{name}: {counted(open_dataset(name).load_judgements(file), 'new judgement')} loaded.")
