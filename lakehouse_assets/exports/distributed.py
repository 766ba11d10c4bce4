"""Splitting one export into tasks that other machines render, for the sweep to pick up."""

from typing import Any

from lakehouse_assets.exports import rendering
from lakehouse_assets.exports.plan import Plan
from lakehouse_assets.exports.sweep import range_name
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.parallel import batched, threaded
from lakehouse_assets.statements.ranges import Range

_RANGES_PER_TASK = 8


def plan(due: Plan) -> list[dict[str, Any]]:
    """No tasks if most blocks can be copied from the last build."""
    with Scratch() as scratch:
        snapshot = due.snapshot()
        ranges = snapshot.ranges if due.has_work and not due.changed(snapshot, scratch) else []
    if len(ranges) < 2:
        return []
    groups = batched(map(list, ranges), min(_RANGES_PER_TASK, len(ranges) // 2))
    return [{"plan": due.fingerprint, "ranges": group} for group in groups]


def work(due: Plan, task: dict[str, Any]) -> None:
    # If the dataset has moved on, the sweep renders these ranges itself.
    if due.fingerprint != task["plan"] or not due.has_work:
        return
    snapshot, prepared = due.snapshot(), due.prepared
    with Scratch() as scratch:
        request = due.request(scratch)

        def render(within: Range) -> None:
            prepared.write(range_name(within), rendering.render(snapshot, within, request).to_bytes())

        list(threaded(render, (Range(*bounds) for bounds in task["ranges"])))
