"""How results are shown in the Dagster UI. Users' text is always data there, never Markdown."""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.sources.stage import Check, Stage

_ROWS = 20


def key(asset: str) -> dg.AssetKey:
    return dg.AssetKey(asset.split("/"))


def table(rows: Sequence[Any]) -> dg.MetadataValue[Any]:
    rows = [row if isinstance(row, Mapping) else {"value": row} for row in rows[:_ROWS]]
    columns = list(dict.fromkeys(column for row in rows for column in row))

    def cell(value: Any) -> str:
        return value if isinstance(value, str) else "" if value is None else json.dumps(value, default=str)

    return dg.MetadataValue.table([dg.TableRecord({name: cell(row.get(name)) for name in columns}) for row in rows])


def shown(storage: Storage, values: Mapping[str, Any]) -> dict[str, Any]:
    """A list becomes a table, and `path` is taken from the storage's folder."""
    found = {name: table(value) if isinstance(value, list) else value for name, value in values.items() if value != []}
    return found | ({"path": dg.MetadataValue.path(storage.locate(values["path"]))} if "path" in values else {})


def check_specs(stage: Stage) -> list[dg.AssetCheckSpec]:
    """Partitioned, so that one dataset's pass does not hide another's failure."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(name, asset=key(stage.asset), description=text, partitions_def=datasets)
            for name, text in stage.checks.items()
        ]


def outcome(asset: str, check: Check) -> dict[str, Any]:
    """The arguments of an `AssetCheckResult`, or of an `AssetCheckEvaluation`."""
    return {
        "asset_key": key(asset),
        "check_name": check.name,
        "passed": not check.failures,
        "severity": dg.AssetCheckSeverity.ERROR if check.is_error else dg.AssetCheckSeverity.WARN,
        "description": check.summary if check.failures else None,
        "metadata": {"count": check.failures} | ({"examples": table(check.examples)} if check.examples else {}),
    }
