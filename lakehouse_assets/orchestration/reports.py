"""What each asset shows of a dataset, the same after Dagster's own run as after one by the CLI or Python."""

from typing import Any, NamedTuple

from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.exports.index import Index
from lakehouse_assets.exports.stage import Exports
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.orchestration import metadata
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import Check


class Report(NamedTuple):
    data_version: str
    code_version: str | None
    metadata: dict[str, Any]


def of_stage(run: Run) -> Report:
    with run.blamed():
        values = run.stage.describe(run)
        version = fingerprint(run.inputs, values)
    if run.stage.writes_statements and run.result is None:
        values = {"dagster/row_count": run.count()} | values
    return Report(version, run.stage.version, metadata.shown(run.dataset.storage, values))


def of_export(exports: Exports, run: Run, exporter: Exporter, file: Published) -> Report:
    values = metadata.shown(run.dataset.storage, exports.describe_file(run, file))
    return Report(file.checksum or "off", exporter.version, values)


def of_catalog(index: Index) -> tuple[Report, Check]:
    rows = [{key: entry.get(key) for key in ("name", "entity_count", "version")} for entry in index.data["datasets"]]
    values = metadata.shown(index.folder.storage, {"datasets": len(rows), "preview": rows, "path": layout.INDEX})
    check = Check("dataset_configs", index.problems, " ".join(index.problems[:3]))
    return Report(fingerprint(index.data), None, values), check
