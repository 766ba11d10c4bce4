"""The assets that are published: the exports, the dataset's index and the catalog."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg
from dagster_duckdb import DuckDBResource

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import artifacts, assertions, holds, index
from lakehouse_assets.exports.assertions import Breach
from lakehouse_assets.exports.plan import Plan
from lakehouse_assets.exports.publish import Build
from lakehouse_assets.lake import changes, layout
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.orchestration import keys, metadata
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.upkeep.verify import verify

Events = Iterator[dg.Output[Any] | dg.AssetCheckResult | dg.MaterializeResult]  # type: ignore[type-arg]

_DESCRIPTIONS = {
    artifacts.ENTITIES: ("json", "entities.ftm.json: one line for each entity, merged and sorted by canonical id."),
    artifacts.STATEMENTS: ("csv", "exports/statements.csv: every live statement, with its origin and dates."),
    artifacts.STATISTICS: ("json", "exports/statistics.json: counts by schema, country, origin and property."),
    artifacts.DOCUMENTS: ("csv", "exports/documents.csv: every document with its path and status."),
    artifacts.GRAPH: ("neo4j", "exports/graph.cypher: nodes and edges, if config.yml says `publish: {graph: true}`."),
}
_FINDINGS = {
    "schema_conflicts": "entities have schemata that can't merge, and are exported under the one with most statements",
    "dangling_references": "references lead to no entity of this dataset",
    "wrong_range_references": "references lead to an entity of a schema that the property doesn't allow",
    "self_references": "references lead back to where they start",
    "shared_ids": "ids stand for unlike entities in two children, and are exported as one",
}
_CHECKS = {
    "minimums": "The minimums in config.yml hold. If not, nothing is published.",
    "maximums": "The maximums in config.yml hold.",
    "replaced_files": "No delta was lost, and no file that the lake did not write had to be set aside.",
    **{name: f"No {finding}." for name, finding in _FINDINGS.items()},
}


def _checks(build: Build, minimums: tuple[list[Breach], list[Breach]]) -> Iterator[dg.AssetCheckResult]:
    plan, low = build.plan, list(map(str, minimums[0] or minimums[1]))
    high = list(
        map(str, assertions.broken(plan.config.assertions.max, build.tally, plan.dataset.label, is_minimum=False))
    )
    summary = "; ".join(low[:3]) + ("." if minimums[0] else ", since a purge.")
    yield metadata.check("minimums", keys.ENTITIES, low, summary, is_error=bool(minimums[0]))
    yield metadata.check("replaced_files", keys.ENTITIES, build.notes, " ".join(build.notes[:3]))
    yield metadata.check("maximums", keys.ENTITIES, high, "; ".join(high[:3]) + ".")
    for name, finding in _FINDINGS.items():
        count, examples = build.tally["findings"][name], build.tally.examples.get(name, [])
        first = ", ".join(f"{key} {value}" for key, value in examples[0].items() if value) if examples else ""
        yield metadata.check(name, keys.ENTITIES, examples, f"{count:,} {finding}. The first: {first}.", count=count)


def _build_exports() -> dg.AssetsDefinition:
    common: dict[str, Any] = {
        "deps": [keys.TRANSLOG, keys.RESOLVER],
        "group_name": keys.GROUP,
        "partitions_def": datasets,
        "skippable": True,
    }
    specs = [
        dg.AssetSpec(keys.export(file.name), description=text, kinds={kind}, metadata={"file": file.path}, **common)
        .with_io_manager_key("files_io")
        for file, (kind, text) in _DESCRIPTIONS.items()
    ]  # fmt: skip
    about_deltas = "exports/deltas/: what each version added, changed and removed, for yente and search indexes."
    specs.append(dg.AssetSpec(keys.DELTAS, description=about_deltas, kinds={"json"}, **common))
    checks = [metadata.check_spec(name, keys.ENTITIES, text) for name, text in _CHECKS.items()]

    @dg.multi_asset(specs=specs, check_specs=checks, can_subset=True)
    def exports(context: dg.AssetExecutionContext, lake: LakeResource, duckdb: DuckDBResource) -> Events:
        """Every export, from one sweep over one snapshot."""
        dataset = lake.dataset(context.partition_key)
        selected = [file for file in artifacts.ALL if keys.export(file.name) in context.selected_asset_keys]
        index.check_metadata(dataset)
        with dataset.lock("publish") as lease, dataset.storage.staging() as staging, duckdb.get_connection() as engine:
            build = Build.run(Plan(dataset, selected, lake.force), lease, staging, engine)
            wanted = {key.name for key in context.selected_asset_check_keys}
            minimums = holds.minimums(build.plan, build.tally)
            results = (result for result in _checks(build, minimums) if result.check_name in wanted)
            try:
                build.require_publishable()
            except InvalidInput:
                yield from results
                raise
            if context.selected_asset_keys:
                yield from _publish(context, build, selected)
            yield from results

    return exports


def _publish(context: dg.AssetExecutionContext, build: Build, selected: Sequence[artifacts.Artifact]) -> Events:
    release, storage = build.release(), build.plan.dataset.storage
    if keys.DELTAS in context.selected_asset_keys:
        shown: dict[str, Any] = {
            "version": release.version,
            **release.changes,
            "path": metadata.path(storage, layout.delta(release.version)),
        }
        yield dg.MaterializeResult(asset_key=keys.DELTAS, data_version=dg.DataVersion(release.version), metadata=shown)
    counts = {"entities": build.tally["schemata"].total(), "statements": build.tally["origins"].total()}
    for file in selected:
        publication = build.publication(file, release)
        yield dg.Output(
            publication,
            context.assets_def.get_output_name_for_asset_key(keys.export(file.name)),
            data_version=dg.DataVersion(publication.record.get("checksum", "off")),
            metadata={"version": release.version, **counts} if publication.record else {"off": "in config.yml"},
        )


@dg.asset(
    key=keys.DATASET_INDEX,
    deps=[keys.DELTAS, *(keys.export(file.name) for file in artifacts.ALL)],
    partitions_def=datasets,
    io_manager_key="files_io",
    group_name=keys.GROUP,
    kinds={"json"},
    metadata={"file": layout.INDEX},
    check_specs=[
        metadata.check_spec("integrity", keys.DATASET_INDEX, "Files are as their records say."),
        metadata.check_spec("withheld", keys.DATASET_INDEX, "Nothing is kept out of the index or the catalog unasked."),
    ],
)
def dataset_index(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
    """The dataset's index.json: what config.yml says, the version, and each export with its SHA1 and size."""
    dataset = lake.dataset(context.partition_key)
    settings = changes.current(dataset, changes.CONFIG)
    with dataset.lock("publish") as lease:
        built = index.of_dataset(dataset, lease)
        shown: dict[str, Any] = {key: built.data[key] for key in ("version", "entity_count")}
        shown["preview"] = dg.MetadataValue.json({key: built.data[key] for key in ("title", "resources")})
        yield dg.Output(built, data_version=dg.DataVersion(fingerprint(built.data)), metadata=shown)
        changes.settle(dataset, changes.EXPORTS, changes.current(dataset, changes.EXPORTS))
    changes.settle(dataset, changes.CONFIG, settings)
    yield metadata.check("withheld", keys.DATASET_INDEX, built.problems, " ".join(built.problems))
    faults = verify(dataset, thorough=lake.verify)
    yield metadata.check("integrity", keys.DATASET_INDEX, faults, " ".join(faults[:3]), is_error=True)


@dg.asset(
    key=keys.CATALOG,
    deps=[keys.DATASET_INDEX],
    io_manager_key="files_io",
    group_name=keys.GROUP,
    kinds={"json"},
    metadata={"file": layout.INDEX},
    check_specs=[dg.AssetCheckSpec("dataset_configs", asset=keys.CATALOG, description="Every config.yml can be read.")],
)
def catalog(lake: LakeResource) -> Events:
    """The lake's index.json, which lists every published dataset."""
    folder = lake.folder()
    folder.create()
    with folder.lock("catalog") as lease:
        stamps = changes.catalog(folder)
        built = index.of_catalog(folder, lease)
        names = [entry["name"] for entry in built.data["datasets"]]
        shown: dict[str, Any] = {"datasets": len(names), "preview": dg.MetadataValue.json(names[:100])}
        yield dg.Output(built, data_version=dg.DataVersion(fingerprint(built.data)), metadata=shown)
        changes.settle_catalog(folder, stamps)
    yield metadata.check("dataset_configs", keys.CATALOG, built.problems, " ".join(built.problems[:3]))


ASSETS = [_build_exports(), dataset_index, catalog]
