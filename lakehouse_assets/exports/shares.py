"""Splitting one export into shares that other machines render, for the sweep to pick up."""

from typing import Any

from lakehouse_assets.exports import shards
from lakehouse_assets.exports.plan import Plan
from lakehouse_assets.exports.sweep import shard_name
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import batched, threaded
from lakehouse_assets.statements.ranges import Range

_RANGES_PER_SHARE = 8


def plan(dataset: DatasetFolder, *, force: bool) -> list[dict[str, Any]]:
    due = Plan(dataset, force=force)
    ranges = due.snapshot().ranges if due.has_work else []
    if len(ranges) < 2:
        return []
    shares = batched(map(list, ranges), min(_RANGES_PER_SHARE, len(ranges) // 2))
    return [{"plan": due.fingerprint, "force": force, "ranges": share} for share in shares]


def work(dataset: DatasetFolder, task: dict[str, Any]) -> None:
    due = Plan(dataset, force=task["force"])
    # If the dataset has moved on, the sweep renders these ranges itself.
    if due.fingerprint != task["plan"] or not due.has_work:
        return
    snapshot, prepared = due.snapshot(), due.prepared
    with Scratch() as scratch:
        order = due.order(scratch)

        def render(within: Range) -> None:
            shard = shards.render(snapshot.section(within), order, order.was(within))
            prepared.write(shard_name(within), shard.to_bytes())

        list(threaded(render, (Range(*bounds) for bounds in task["ranges"])))
