"""What each asset shows of a dataset, the same after Dagster's own run as after one by the CLI or Python."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from lakehouse_assets.exports.index import Index
from lakehouse_assets.exports.stage import Exports
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.lake.published import LastSweep, Published
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.orchestration import metadata
from lakehouse_assets.project import Project
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import Check


class Report(NamedTuple):
    data_version: str
    metadata: dict[str, Any]


def of_stage(run: Run) -> Report:
    with run.blamed():
        values = json.loads(json.dumps(run.stage.describe(run) or {}, default=str))
        shown = metadata.shown(run.dataset.storage, values)
    if run.stage.writes_statements and run.result is None:
        shown = {"dagster/row_count": run.count()} | shown
    return Report(fingerprint(run.inputs, values), shown)


def of_export(exports: Exports, run: Run, file: Published) -> Report:
    values = metadata.shown(run.dataset.storage, exports.describe_file(run, file))
    return Report(file.checksum or "off", values)


def of_catalog(index: Index) -> tuple[Report, Check]:
    rows = [{key: entry.get(key) for key in ("name", "entity_count", "version")} for entry in index.data["datasets"]]
    values = metadata.shown(index.folder.storage, {"datasets": len(rows), "preview": rows, "path": layout.INDEX})
    check = Check("dataset_configs", index.problems, " ".join(index.problems[:3]))
    return Report(fingerprint(index.data), values), check


def export_checks(project: Project, lake: LakeFolder) -> Iterator[Check]:
    """Over all datasets as they were last built: the UI's "Execute all" on checks names no partition."""
    failed: dict[str, list[dict[str, str]]] = {name: [] for name in project.exports.checks}
    for dataset in map(lake.dataset, lake.names()):
        run = project.run("exports", dataset)
        found = project.exports.evaluate(run) if LastSweep.of(dataset).tally else []
        for check in [*found, Check("minimums", [], run.last.fault, len(run.last.fault))]:
            failed[check.name] += [{"dataset": dataset.name, "reason": check.summary}] if check.failures else []
    for name, rows in failed.items():
        yield Check(name, rows, f"Fails for {', '.join(row['dataset'] for row in rows[:20])}.")
