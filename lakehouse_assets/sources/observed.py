"""The stages that write no statements, but look at a part of the dataset and show how it stands."""

from collections.abc import Iterable
from typing import Any

from lakehouse_assets import sources
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.progress import counted
from lakehouse_assets.resolver import canonical
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.statements import rejects
from lakehouse_assets.statements.translog import Translog

_OUTDATED = "edits/outdated"


class ArchiveStage(BuiltIn):
    """The files in archive/, whether `lakehouse add` or another tool put them there."""

    name, sensor, kinds = "archive", "archive_changes", ["file"]

    def fingerprint(self, run: Run) -> object:
        return run.dataset.tags.marker(layout.ARCHIVE)

    def has_work(self, run: Run) -> bool:
        """Another tool moves no marker."""
        return True

    def build(self, run: Run) -> None:
        Archive(run.dataset).observe(force=run.options.force)

    def describe(self, run: Run) -> dict[str, Any]:
        listing = Archive(run.dataset).listing
        return {"files": listing.files, "blobs": listing.blobs, "path": layout.ARCHIVE}


class TranslogStage(BuiltIn):
    """The Delta table that says which statements are live, with first_seen, last_seen and deleted_at."""

    name, follows, kinds = "translog", ["translated", "linked"], ["deltalake"]
    checks = {
        "rejects": "Every line and value could be taken.",
        "outdated_edits": "No source has changed what an editor had corrected.",
    }

    def describe(self, run: Run) -> dict[str, Any]:
        log = run.result = Translog(run.dataset)
        return {
            "dagster/row_count": sum(part.rows for part in log.parts),
            "live_statements": log.live,
            "version": log.version,
            "origins": log.origins[:100],
            "bytes": sum(part.size for part in log.parts),
            "path": layout.TRANSLOG,
        }

    def evaluate(self, run: Run) -> Iterable[Check]:
        found = rejects.current(run.dataset)
        count, first = sum(entry["count"] for entry in found), found[0]["examples"][0] if found else ""
        yield Check("rejects", found, f"{counted(count, 'reject')} in {layout.REJECTS}/, such as {first}.", count)
        count, edits = _outdated_edits(run.result or Translog(run.dataset))
        listed = "; ".join(f'{edit["prop"]} of "{edit["id"]}" in edit {edit["edit"]}' for edit in edits[:3])
        remedy = "Undo each, or edit that property again."
        summary = f"The source has changed under {counted(count, 'edit')}: {listed}. {remedy}"
        yield Check("outdated_edits", edits, summary, count)

    def erase(self, run: Run, ids: object) -> None:
        run.dataset.storage.delete([layout.tag(_OUTDATED)])


def _outdated_edits(log: Translog) -> tuple[int, list[dict[str, Any]]]:
    if not any(origin.startswith(names.EDIT_PREFIX) for origin in log.origins):
        return 0, []
    judged = canonical.judged(log.dataset)
    known, inputs = log.dataset.tags.get(_OUTDATED), fingerprint(log.checksum, judged.fingerprint)
    if known.get("inputs") != inputs:
        found = sources.edits.outdated.outdated(log, judged)
        known = {"inputs": inputs, "count": len(found), "examples": found.head(20).to_dicts()}
        log.dataset.tags.set(_OUTDATED, known)
    return known["count"], known["examples"]


class ResolverStage(BuiltIn):
    """The canonical ids that follow from the judgements. They apply at export; statements stay as they are."""

    name = "resolver"

    def fingerprint(self, run: Run) -> object:
        return canonical.judged(run.dataset).fingerprint

    def has_work(self, run: Run) -> bool:
        """The table may be damaged."""
        return True

    def build(self, run: Run) -> None:
        canonical.store_links(canonical.judged(run.dataset))

    def describe(self, run: Run) -> dict[str, Any]:
        return {**run.dataset.tags.get(canonical.LINKS_TAG).get("counts", {}), "path": layout.LINKS}
