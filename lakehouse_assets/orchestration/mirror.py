"""Showing in Dagster what the CLI or Python has built. It is read from the lake, and nothing is built again."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress

import dagster as dg

from lakehouse_assets.errors import LakeError
from lakehouse_assets.exports import catalog
from lakehouse_assets.exports.stage import DELTAS
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.lake.published import Published
from lakehouse_assets.orchestration import due, failures, history, metadata, partitions, reports, watch
from lakehouse_assets.orchestration.assets import STATUS
from lakehouse_assets.orchestration.reports import Report
from lakehouse_assets.project import Project
from lakehouse_assets.sources.run import Run

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation
# Dagster takes a second to store those of one dataset, and a tick has a minute.
_DATASETS_PER_TICK, _SECONDS = 20, 20


def _materialization(asset: str, report: Report, partition: str | None = None) -> dg.AssetMaterialization:
    # With a code version, Dagster would miss the versions of the inputs, and call the asset unsynced.
    tags = {"dagster/data_version": report.data_version}
    return dg.AssetMaterialization(metadata.key(asset), "As the lake has it.", report.metadata, partition, tags)


def _checks(run: Run) -> Iterator[Event]:
    outcomes = (metadata.outcome(run.stage.asset, check) for check in run.evaluate())
    return (dg.AssetCheckEvaluation(**outcome, partition=run.dataset.name) for outcome in outcomes)


def _of_sources(project: Project, dataset: DatasetFolder) -> Iterator[Event]:
    """No build runs these, so their failures are shown from here too."""
    for stage in project.sources_of(dataset.name).values():
        if (run := project.source_run(stage, dataset)).last.inputs:
            yield _materialization(stage.asset, reports.of_stage(run), dataset.name)
            yield from _checks(run)


def _of_dataset(project: Project, dataset: DatasetFolder) -> Iterator[Event]:
    for run in project.runs(dataset):
        is_exports, asset = run.stage is project.exports, run.stage.asset
        yield _materialization(DELTAS if is_exports else asset, reports.of_stage(run), dataset.name)
        for exporter in project.exporters if is_exports else []:
            report = reports.of_export(project.exports, run, Published.of(dataset, exporter.name))
            yield _materialization(exporter.asset, report, dataset.name)
        yield from _checks(run)
    yield _materialization(STATUS, Report("whole", {}), dataset.name)


def _of_catalog(instance: dg.DagsterInstance, lake: LakeFolder, *, follows_news: bool) -> Iterator[Event]:
    report, check = reports.of_catalog(catalog.of(lake, lake.lock(catalog.NAME)))
    last = instance.get_latest_materialization_event(metadata.key(catalog.NAME))
    tags = (last and last.asset_materialization and last.asset_materialization.tags) or {}
    if follows_news or tags.get("dagster/data_version") != report.data_version:
        yield _materialization(catalog.NAME, report)
        yield dg.AssetCheckEvaluation(**metadata.outcome(catalog.NAME, check))


def _shown_by(instance: dg.DagsterInstance, name: str, state: str) -> str | None:
    """The job whose run has shown this state."""
    latest = instance.get_runs(dg.RunsFilter(tags={"dagster/partition": name}), limit=1)
    return latest[0].job_name if latest and latest[0].tags.get(failures.STATE_TAG) == state else None


def tick(context: dg.SensorEvaluationContext, lake: LakeFolder, project: Project) -> dg.SensorResult:
    """The cursor has the state in which each dataset was last shown, and under no name that of the catalog."""
    instance, names, earlier = context.instance, lake.names(), json.loads(context.cursor or "{}")
    shown = {name: earlier[name] for name in ["", *names] if name in earlier}
    records = zip(names, lake.storage.map(lambda name: Freshness(lake.storage.sub(name)), names), strict=True)
    events: list[Event] = []
    failed, done, deadline = [], list[str](), time.time() + _SECONDS
    for name, freshness in records:
        if shown.get(name) == (state := failures.state_of(freshness)) or watch.is_running(instance, name):
            continue
        if len(done) == _DATASETS_PER_TICK or time.time() > deadline:
            break
        waiting = due.look(project, lake, name)
        if job := _shown_by(instance, name, state):
            shown[name] = state
            # A build does not show a refresh that the CLI has made before it.
            with suppress(LakeError):
                if job == "build_dataset" and (of_sources := list(_of_sources(project, lake.dataset(name)))):
                    history.drop_checks(instance, name)
                    events += of_sources
        elif waiting and not due.Attempts(lake, name).tried.has_given_up(waiting.state):
            continue  # another sensor asks for its run
        else:
            done.append(name)
            shown[name] = state
            history.drop_checks(instance, name)
            with suppress(LakeError):
                events += list(_of_sources(project, lake.dataset(name)))
                if not waiting and not project.problems(name, freshness):
                    events += list(_of_dataset(project, lake.dataset(name)))
                    continue
            # Only a run can make an asset fail.
            failed.append(dg.RunRequest(partition_key=name))
    state = failures.state_of(Freshness(lake.storage))
    if (events or shown.get("") != state) and not catalog.is_stale(lake):
        events += _of_catalog(instance, lake, follows_news=bool(events))
        shown[""] = state
    instance.add_dynamic_partitions(partitions.NAME, done)
    said = None if failed else f"Showed {', '.join(done) or 'nothing new'}."
    return dg.SensorResult(failed, said, json.dumps(shown), asset_events=[*events])
