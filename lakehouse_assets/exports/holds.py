"""Why a build is not published, so that the last version stays in place."""

from contextlib import suppress

from lakehouse_assets.errors import NotFound
from lakehouse_assets.exports import assertions
from lakehouse_assets.exports.assertions import Breach
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.plan import Plan
from lakehouse_assets.lake import drops, members, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import Release
from lakehouse_assets.sources.mapping.stage import broken_mappings
from lakehouse_assets.statements.translog import Translog

_REMEDY = "Mend the source, or the assertions in its config.yml."


def minimums(dataset: DatasetFolder, latest: Release | None, counts: Counts) -> tuple[list[Breach], list[Breach]]:
    """Those that hold the build back, and those that only warn since a purge is what broke them."""
    low = assertions.broken(dataset.config().assertions.min, counts, dataset.label, is_minimum=True)
    waived = [
        each
        for each in low
        if latest and (latest.voided_by == "purge" or each.found >= latest.waived.get(each.what, each.bound))
    ]
    return [each for each in low if each not in waived], waived


def failed_input(dataset: DatasetFolder, version: int) -> str | None:
    """Why a dataset that was given something has never had a statement."""
    if version > 0 or members.children(dataset):
        return None
    reasons = [*broken_mappings(dataset).values(), *(item["reason"] for item in drops.refused(dataset.storage))]
    return reasons[0] if reasons else None


def _origins(translog: Translog) -> set[str]:
    """Of the sources that say anything, even if an edit withholds it."""
    found = {part.origin for part in translog.parts if part.rows > part.deleted - part.edited}
    return {origin for origin in found - {*names.DERIVED} if not origin.startswith(names.EDIT_PREFIX)}


def _unreplaced(plan: Plan) -> str | None:
    """An origin is gone while a new table is broken: that table was most likely meant to take its place."""
    broken, now = broken_mappings(plan.dataset), _origins(plan.view.translogs[0])
    if not broken or not (source := plan.releases.source):
        return None
    gone = []
    # Format 1 did not keep the released state from compaction.
    with suppress(NotFound):
        gone = sorted(_origins(Translog(plan.dataset, source.translogs[""])) - now)
    for checksum, error in broken.items() if gone else []:
        if (origin := names.MAPPING_PREFIX + checksum) not in now:
            return (
                f"the origin {gone[0]} is gone, and a table that might replace it can't be mapped. {error} "
                f"Mend that, or remove it with `lakehouse delete {plan.dataset.name} --origin {origin}`."
            )
    return None


def reason(plan: Plan, counts: Counts) -> str | None:
    latest, name = plan.releases.latest, plan.dataset.name
    if latest and latest.voided_by == "repair" and not plan.force:
        return f"it was repaired. Put back what was lost, then publish with `lakehouse make {name} --force`."
    if low := minimums(plan.dataset, latest, counts)[0]:
        return f"{'; '.join(map(str, low[:3]))}. {_REMEDY}"
    return _unreplaced(plan)
