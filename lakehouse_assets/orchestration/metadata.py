"""How results are shown in the Dagster UI. Users' text is always data there, never Markdown."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.orchestration.partitions import datasets

_ROWS = 20


def path(storage: Storage, key: str) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.path(storage.locate(key))


def of_file(storage: Storage, record: Mapping[str, Any]) -> dict[str, Any]:
    shown = {"path": path(storage, record["path"]), "bytes": record["size"], "sha1": record["checksum"]}
    return shown | {"preview": dg.MetadataValue.text(record["preview"])}


def check_spec(name: str, asset: dg.AssetKey, description: str) -> dg.AssetCheckSpec:
    """Partitioned, so that one dataset's pass does not hide another's failure."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return dg.AssetCheckSpec(name, asset=asset, description=description, partitions_def=datasets)


def check(
    name: str,
    asset: dg.AssetKey,
    examples: Sequence[Mapping[str, Any] | str],
    summary: str,
    *,
    count: int | None = None,
    is_error: bool = False,
) -> dg.AssetCheckResult:
    """A check that passes when there are no examples. `summary` says what the failures are."""
    count = len(examples) if count is None else count
    shown: dict[str, Any] = {"count": count}
    if examples:
        shown["examples"] = dg.MetadataValue.json(list(examples[:_ROWS]))
    return dg.AssetCheckResult(
        passed=not count,
        asset_key=asset,
        check_name=name,
        severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
        description=summary if count else None,
        metadata=shown,
    )
