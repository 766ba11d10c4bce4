"""The assets up to the translog: what is observed, and what turns into statements."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from lakehouse_assets.lake import changes, drops, layout
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.orchestration import keys, metadata
from lakehouse_assets.orchestration.io_managers import Changes
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.progress import counted
from lakehouse_assets.resolver import view
from lakehouse_assets.sources.edits.outdated import outdated
from lakehouse_assets.sources.mapping import stored
from lakehouse_assets.statements import rejects
from lakehouse_assets.statements.translog import Translog

Events = Iterator[dg.Output[Any] | dg.AssetCheckResult]
Decorator = Callable[[Callable[..., Any]], dg.AssetsDefinition]


def observed_asset(key: dg.AssetKey, kinds: set[str]) -> Decorator:
    return dg.asset(key=key, kinds=kinds, partitions_def=datasets, group_name=keys.GROUP)


def statements_asset(
    key: dg.AssetKey,
    check_specs: list[dg.AssetCheckSpec],
    deps: Sequence[dg.AssetKey] = (),
    kinds: set[str] | None = None,
) -> Decorator:
    return dg.asset(
        key=key,
        deps=deps,
        check_specs=check_specs,
        kinds=kinds or {"parquet"},
        partitions_def=datasets,
        group_name=keys.GROUP,
        io_manager_key="statements_io",
    )


@observed_asset(key=keys.ARCHIVE, kinds={"file"})
def archive(context: dg.AssetExecutionContext, lake: LakeResource) -> dg.MaterializeResult:  # type: ignore[type-arg]
    """The files in archive/, whether `lakehouse add` or another tool put them there."""
    dataset = lake.dataset(context.partition_key)
    seen = changes.observe_archive(dataset, force=lake.force)
    shown: dict[str, Any] = {
        "files": seen["files"],
        "blobs": seen["blobs"],
        "path": metadata.path(dataset.storage, layout.ARCHIVE),
    }
    return dg.MaterializeResult(data_version=dg.DataVersion(seen["fingerprint"]), metadata=shown)


@observed_asset(key=keys.MAPPINGS, kinds={"yaml"})
def mappings(context: dg.AssetExecutionContext, lake: LakeResource) -> dg.MaterializeResult:  # type: ignore[type-arg]
    """The files mappings/{checksum}/mapping.yml, each for the archived table with that checksum."""
    dataset = lake.dataset(context.partition_key)
    texts = {entry.key: dataset.storage.read(entry.key) for entry in changes.mapping_files(dataset)}
    shown: dict[str, Any] = {
        "mappings": len(texts),
        "files": list(texts)[:100],
        "path": metadata.path(dataset.storage, layout.MAPPINGS),
    }
    return dg.MaterializeResult(data_version=dg.DataVersion(fingerprint(texts)), metadata=shown)


@statements_asset(
    key=keys.MAPPED,
    deps=[keys.ARCHIVE, keys.MAPPINGS],
    check_specs=[metadata.check_spec("mappings_run", keys.MAPPED, "Every mapping ran to its end.")],
)
def mapped(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
    """Statements from every mapping whose YAML has changed. A broken one does not hold up the others."""
    dataset = lake.dataset(context.partition_key)
    state = changes.current(dataset, changes.MAPPINGS)
    yield dg.Output(Changes(stored.batches(dataset, force=lake.force)), data_version=dg.DataVersion(state))
    changes.settle(dataset, changes.MAPPINGS, state)
    errors = list(changes.broken_mappings(dataset).values())
    yield metadata.check("mappings_run", keys.MAPPED, errors, " ".join(errors[:3]), is_error=True)


@statements_asset(
    key=keys.DROPPED,
    check_specs=[metadata.check_spec("dropped_files", keys.DROPPED, "No dropped file was set aside.")],
)
def dropped(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
    """Statements from the files that others drop into entities/statements/origin=X/."""
    dataset = lake.dataset(context.partition_key)
    waiting = drops.dropped(dataset.storage)
    adopted = Changes()
    if waiting:
        from lakehouse_assets.sources.dropped import batches

        adopted = Changes(batches(dataset))
    version = dg.DataVersion(drops.fingerprint_of_all(dataset.storage))
    yield dg.Output(adopted, data_version=version, metadata={"files": len(waiting)})
    refused = drops.refused(dataset.storage)
    summary = (
        f"{counted(len(refused), 'file')} set aside in {layout.REFUSED}/. {refused[0]['reason'] if refused else ''}"
    )
    yield metadata.check("dropped_files", keys.DROPPED, refused, summary)


@statements_asset(
    key=keys.TRANSLOG,
    deps=[keys.ANALYZED],
    check_specs=[
        metadata.check_spec("rejects", keys.TRANSLOG, "Every line and value could be taken."),
        metadata.check_spec("outdated_edits", keys.TRANSLOG, "No source has changed what an editor had corrected."),
    ],
    kinds={"deltalake"},
)
def translog(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
    """The Delta table that says which statements are live, with first_seen, last_seen and deleted_at."""
    dataset = lake.dataset(context.partition_key)
    log = Translog(dataset)
    shown: dict[str, Any] = {
        "dagster/row_count": sum(part.rows for part in log.parts),
        "live_statements": log.live,
        "version": log.version,
        "origins": dg.MetadataValue.json(log.origins[:100]),
        "bytes": sum(part.size for part in log.parts),
        "path": metadata.path(dataset.storage, layout.TRANSLOG),
    }
    yield dg.Output(Changes(), data_version=dg.DataVersion(log.fingerprint()), metadata=shown)
    found = rejects.current(dataset)
    count = sum(entry["count"] for entry in found)
    summary = f"{counted(count, 'reject')} in {layout.REJECTS}/, such as {found[0]['examples'][0]}." if found else ""
    yield metadata.check("rejects", keys.TRANSLOG, found, summary, count=count)
    count, edits = outdated(log)
    listed = "; ".join(f'{edit["prop"]} of "{edit["id"]}" in edit {edit["edit"]}' for edit in edits[:3])
    summary = (
        f"The source has changed under {counted(count, 'edit')}: {listed}. Undo each, or edit that property again."
    )
    yield metadata.check("outdated_edits", keys.TRANSLOG, edits, summary, count=count)


@observed_asset(key=keys.RESOLVER, kinds={"parquet"})
def resolver(context: dg.AssetExecutionContext, lake: LakeResource) -> dg.MaterializeResult:  # type: ignore[type-arg]
    """The canonical ids that follow from the judgements. They apply at export; statements stay as they are."""
    judged = view.judged(lake.dataset(context.partition_key))
    shown: dict[str, Any] = {**view.store_links(judged), "path": metadata.path(judged.dataset.storage, layout.LINKS)}
    return dg.MaterializeResult(data_version=dg.DataVersion(judged.fingerprint), metadata=shown)


ASSETS = [archive, mappings, dropped, mapped, translog, resolver]
