"""The assets, which all come from a project's two lists."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import catalog
from lakehouse_assets.exports.stage import DELTAS
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.orchestration import failures, metadata, reports
from lakehouse_assets.orchestration.metadata import key
from lakehouse_assets.orchestration.partitions import datasets
from lakehouse_assets.orchestration.reports import Report
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.project import Project
from lakehouse_assets.sources.refresh.stage import Refreshed, SourceStage
from lakehouse_assets.sources.stage import Check, Stage

# A single group: the UI folds several into boxes that hide the assets.
GROUP = "lakehouse"
STATUS = "dataset_status"
# A user's own assets go first, so that the statements which they give are there before the exports.
_LATE, _LAST = {"dagster/priority": -1}, {"dagster/priority": -2}


def keys_of(project: Project, stages: Sequence[str]) -> list[dg.AssetKey]:
    exports = [DELTAS, *(exporter.asset for exporter in project.exporters)]
    return [key(asset) for name in stages for asset in (exports if name == "exports" else [project.stages[name].asset])]


def _description(plugin: object) -> str | None:
    return inspect.cleandoc(type(plugin).__doc__ or "") or None


def _output(value: Any, report: Report, name: str = "result") -> dg.Output[Any]:
    return dg.Output(value, name, report.metadata, dg.DataVersion(report.data_version))


def _results(context: dg.AssetExecutionContext, stage: Stage, checks: Iterable[Check]) -> Iterator[dg.AssetCheckResult]:
    wanted = {check.name for check in context.selected_asset_check_keys}
    return (dg.AssetCheckResult(**metadata.outcome(stage.asset, it)) for it in checks if it.name in wanted)


def _of_stage(project: Project, stage: Stage, deps: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(stage.asset),
        deps=deps,
        description=_description(stage),
        code_version=stage.version,
        check_specs=metadata.check_specs(stage),
        io_manager_key="statements_io" if stage.writes_statements or stage.name == "translog" else "files_io",
        metadata={"stage": stage.name},
        kinds=set(stage.kinds),
        partitions_def=datasets,
        group_name=GROUP,
        op_tags=_LATE,
    )
    def build(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[Any]:
        with failures.noted(context.op_execution_context, lake, project, stage.name):
            run = lake.run(project, stage.name, context.partition_key)
            with lake.holding(run.building()) as result:
                report = reports.of_stage(run)
                report.metadata.update(run.written.as_metadata())
                yield _output(result, report)
            yield from _results(context, stage, run.evaluate())

    return build


def of_source(project: Project, stage: SourceStage) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(stage.asset),
        description=_description(stage),
        code_version=stage.version,
        check_specs=metadata.check_specs(stage),
        io_manager_key="statements_io",
        kinds=set(stage.kinds),
        partitions_def=datasets,
        group_name=GROUP,
    )
    def refresh(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[Any]:
        with failures.in_a_sentence(name := context.partition_key):
            dataset = lake.folder().dataset(name)
            run = project.source_run(stage, dataset, lake.options())
            done = stage.build(run) if name in stage.declared else Refreshed(stage.source)
            report = reports.of_stage(run)
        if done.error:
            context.log.error(done.error)
        report.metadata.update(done.written.as_metadata() if done.written else {})
        # Where the build follows, it is to publish the other sources, and its last asset fails in this one's place.
        is_built = key(STATUS) in context.job_def.asset_layer.executable_asset_keys and dataset.exists()
        if is_built or not done.error:
            yield _output(None, report)
        yield from _results(context, stage, [stage.check(done.error)])
        if done.error and not is_built:
            raise dg.Failure(done.error)

    return refresh


def _of_exporters(project: Project, deps: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    stage = project.exports
    files = {DELTAS: (stage, "json", layout.DELTA_INDEX)} | {
        it.asset: (it, it.kind, it.path) for it in project.exporters
    }
    specs = [
        dg.AssetSpec(
            key(asset),
            deps=deps,
            description=_description(maker),
            code_version=maker.version,
            metadata={"file": path},
            kinds={kind},
            partitions_def=datasets,
            group_name=GROUP,
            skippable=True,
        ).with_io_manager_key("files_io")
        for asset, (maker, kind, path) in files.items()
    ]

    @dg.multi_asset(specs=specs, check_specs=metadata.check_specs(stage), can_subset=True, op_tags=_LATE)
    def exports(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[Any]:
        """Every export, from one sweep over one snapshot."""
        if not context.has_partition_key:
            with failures.in_a_sentence(stage.name):
                yield from _results(context, stage, reports.export_checks(project, lake.folder()))
            return
        output_name = context.assets_def.get_output_name_for_asset_key
        with failures.noted(context.op_execution_context, lake, project, stage.name):
            run = lake.run(project, stage.name, context.partition_key)
            selected = [each for each in project.exporters if key(each.asset) in context.selected_asset_keys]
            try:
                with lake.holding(run.building(is_whole=selected == project.exporters)):
                    for each in stage.publications(run, selected):
                        report = reports.of_export(stage, run, each.file)
                        yield _output(each, report, output_name(key(each.exporter.asset)))
            except InvalidInput:
                # The checks say why the build is held back.
                yield from _results(context, stage, run.evaluate()) if run.result else []
                raise
            if key(DELTAS) in context.selected_asset_keys:
                yield _output(None, reports.of_stage(run), output_name(key(DELTAS)))
            yield from _results(context, stage, run.evaluate())

    return exports


def _status(project: Project) -> dg.AssetsDefinition:
    last = [name for name in project.stages if not any(name in earlier for earlier in project.follows.values())]

    @dg.asset(
        name=STATUS,
        deps=keys_of(project, last),
        partitions_def=datasets,
        group_name=GROUP,
        io_manager_key="files_io",
        op_tags=_LAST,
    )
    def status(context: dg.AssetExecutionContext, lake: LakeResource) -> dg.Output[None]:
        """Fails while anything is wrong with the dataset, such as one broken mapping among several."""
        with failures.in_a_sentence(context.partition_key):
            freshness = Freshness(lake.dataset(context.partition_key).storage)
        failures.tag_run(context.op_execution_context, freshness)
        if problems := project.problems(context.partition_key, freshness):
            context.log.error(" ".join(problems))
            raise dg.Failure(" ".join(problems), {STATUS: True})
        return dg.Output(None, data_version=dg.DataVersion("whole"))

    return status


@dg.asset(
    name=catalog.NAME,
    deps=["dataset_index"],
    io_manager_key="files_io",
    group_name=GROUP,
    kinds={"json"},
    metadata={"file": layout.INDEX},
    check_specs=[dg.AssetCheckSpec("dataset_configs", asset=catalog.NAME, description="Every config.yml can be read.")],
    op_tags=_LATE,
)
def _catalog(lake: LakeResource) -> Iterator[Any]:
    """The lake's index.json, which lists every published dataset."""
    with failures.in_a_sentence(catalog.NAME):
        (folder := lake.folder()).create()
        with lake.holding(folder.lock(catalog.NAME)) as lease:
            inputs, index = catalog.inputs(folder), catalog.of(folder, lease)
            report, check = reports.of_catalog(index)
            yield _output(index, report)
            Freshness(folder.storage).note(catalog.NAME, inputs=inputs, output=catalog.output(folder))
    yield dg.AssetCheckResult(**metadata.outcome(catalog.NAME, check))


def dependencies(project: Project) -> dict[str, list[dg.AssetKey]]:
    return {name: keys_of(project, earlier) for name, earlier in project.follows.items()}


def assets(project: Project, deps: Mapping[str, Sequence[dg.AssetKey]]) -> list[dg.AssetsDefinition]:
    """`deps` are the `dependencies`, and whatever else a stage is to wait for."""
    stages = [_of_stage(project, stage, deps[name]) for name, stage in project.stages.items() if name != "exports"]
    return [*stages, _of_exporters(project, deps["exports"]), _status(project), _catalog]
