"""The sensors, all on by default. Each asks for runs of the datasets that changed, and of no other."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import dagster as dg

from lakehouse_assets.errors import LakeError, NotFound
from lakehouse_assets.exports import catalog
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.storage import notifications
from lakehouse_assets.orchestration import due, history, liveness, mirror, partitions, watch
from lakehouse_assets.orchestration.jobs import Jobs
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.project import Project

_SCAN_BUDGET_SECONDS = 20
_REST_PER_SCAN_SECOND = 100
_FILES_FOR_A_TICK = 50_000
_HOUR = 3600
_WATCHES = {
    "dataset_changes": "Registers dataset folders, and builds one after a change to config.yml or a lost export.",
    "archive_changes": "Builds a dataset when files were added to its archive.",
    "mapping_changes": "Builds a dataset when a mapping was added, edited or removed.",
    "statement_changes": "Builds a dataset after a drop, an import, an edit, a judgement or a child's release.",
}
Context = dg.SensorEvaluationContext


def _changes(sensor: str, context: Context, lake: LakeFolder, project: Project) -> dg.SensorResult:
    found, notes = lake.names(), []
    if sensor == "dataset_changes":
        # A dataset that the project declares can be chosen before its first refresh.
        _match_partitions(
            context.instance, lake, found, {name for it in project.sources.values() for name in it.declared}
        )
        notes = [f"The folder {reason}" for reason in lake.ignored().values()]
        for note in notes:
            context.log.warning(note)
    return watch.Watch(context, lake, project, sensor).tick(found, notes)


def _match_partitions(instance: dg.DagsterInstance, lake: LakeFolder, found: list[str], declared: set[str]) -> None:
    registered = instance.get_dynamic_partitions(partitions.NAME)
    if new := sorted({*found, *declared} - set(registered)):
        instance.add_dynamic_partitions(partitions.NAME, new)
    gone = [name for name in set(registered) - {*found, *declared} if not watch.is_running(instance, name)]
    # A lake that is gone as a whole is more likely a disk that is not mounted.
    if gone and lake.storage.stat(layout.FORMAT):
        history.remove(instance, gone)
    for name in gone:
        instance.delete_dynamic_partition(partitions.NAME, name)


def _scan(dataset: DatasetFolder, *, has_time: bool = True) -> bool:
    """List the archive for the files of other tools, which move no marker. Gives whether a run has to do that."""
    archive = Archive(dataset.pinned())
    is_left = not has_time or archive.listing.files > _FILES_FOR_A_TICK
    if archive.listing.marker == dataset.tags.marker(layout.ARCHIVE):
        dataset.tags.mark(layout.ARCHIVE) if is_left else archive.observe(force=True)
    return is_left


def archive_scan(context: Context, lake: LakeFolder, _: Project) -> dg.SkipReason:
    """Lists archives in turn, the slower the larger they are, for files that other tools put there."""
    started, earlier, scanned = time.time(), json.loads(context.cursor or "{}"), 0
    times = {name: earlier.get(name, 0) for name in lake.names()}
    for name in sorted(times, key=times.__getitem__):
        start, is_large = time.time(), False
        if times[name] > start or start - started > _SCAN_BUDGET_SECONDS:
            break
        try:
            is_large = (dataset := lake.dataset(name)).storage.is_folder(layout.ARCHIVE) and _scan(dataset)
        except LakeError as error:
            context.log.warning(str(error))
        times[name] = time.time() + (_HOUR if is_large else (time.time() - start) * _REST_PER_SCAN_SECOND)
        scanned += 1
    context.update_cursor(json.dumps(times))
    return dg.SkipReason(f"Listed {scanned} archives. What is new, archive_changes picks up.")


def bucket_notifications(context: Context, lake: LakeFolder, project: Project) -> dg.SensorResult:
    """Looks at the datasets that S3 reports changes in, through the queue in LAKEHOUSE_SQS_URL."""
    deadline = time.time() + _SCAN_BUDGET_SECONDS
    with notifications.changed_keys(lake.storage, str(notifications.queue_url())) as keys:
        watching = watch.Watch(context, lake, project, "bucket_notifications")
        there = set(lake.names() if keys or watching.seen else [])
        places = {(*key.split("/", 2), "")[:2] for key in keys if not key.endswith(".txt")}
        for name in sorted(there.intersection(name for name, inner in places if inner == layout.ARCHIVE)):
            with suppress(NotFound):
                _scan(lake.dataset(name), has_time=time.time() < deadline)
        touched = {key.partition("/")[0] for key in keys}
        # A collection, or a dataset that shares judgements, may follow from any release or setting.
        if any(key.endswith((layout.CONFIG, layout.RELEASES)) or key.startswith(layout.JUDGEMENTS) for key in keys):
            touched = there
        return watching.tick(there & {*touched, *watching.seen}, all_stages=True)


def dead_runs(context: Context, lake: LakeFolder, _: Project) -> dg.SkipReason:
    """Fails the runs whose process is gone, so that their datasets are built again."""
    origin = context.code_location_origin
    failed = liveness.fail_dead_runs(context.instance, lake, origin.location_name if origin else None)
    return dg.SkipReason(f"Failed {', '.join(failed)}." if failed else "Every run has its process.")


def catalog_changes(context: Context, lake: LakeFolder, _: Project) -> dg.RunRequest | dg.SkipReason:
    """Rebuilds the catalog when a dataset was removed, or was published by a run that ended before it."""
    instance, tried = context.instance, due.Tried(**json.loads(context.cursor or "{}"))
    if not lake.storage.stat(layout.FORMAT) or not catalog.is_stale(lake):
        context.update_cursor("{}")
        return dg.SkipReason("Nothing to build.")
    state = catalog.inputs(lake)
    active = {run.job_name for run in instance.get_runs(dg.RunsFilter(statuses=watch.ACTIVE))}
    is_backfilling = any(each.status.name == "REQUESTED" for each in instance.get_backfills(limit=20))
    # A dataset's run, and a backfill, end with the catalog. The run is given one tick for that.
    attempt = due.Tried(state) if active and tried.state != state else tried.next(state, "")
    if attempt and not is_backfilling and "build_catalog" not in active:
        context.update_cursor(json.dumps(asdict(attempt)))
        if attempt.count:
            return dg.RunRequest()
    return dg.SkipReason("The catalog waits for other runs, or for the next change.")


def sensors(project: Project, jobs: Jobs, *, is_remote: bool) -> list[dg.SensorDefinition]:
    # Requests to S3 cost money, and with notifications polling is only the backstop.
    usual = 900 if notifications.queue_url() else 60 if is_remote else 5
    seconds = int(os.environ.get("LAKEHOUSE_SENSOR_SECONDS") or usual)

    def sensor(name: str, tick: Callable[..., Any], every: int, job: Any = None, text: str = "") -> dg.SensorDefinition:
        on = dg.DefaultSensorStatus.RUNNING

        @dg.sensor(
            name=name, job=job, description=text or tick.__doc__, default_status=on, minimum_interval_seconds=every
        )
        def evaluate(context: dg.SensorEvaluationContext, lake: LakeResource) -> Any:
            return tick(context, lake.folder(), project)

        return evaluate

    watches = {stage.sensor: _WATCHES.get(stage.sensor, f"Watches {name}.") for name, stage in project.stages.items()}
    found = [
        sensor("dead_runs", dead_runs, min(seconds, 30)),
        *(sensor(name, partial(_changes, name), seconds, jobs.build_dataset, text) for name, text in watches.items()),
        sensor("archive_scan", archive_scan, seconds * 2),
        sensor("catalog_changes", catalog_changes, min(seconds, 60), jobs.build_catalog),
        sensor("lake_state", mirror.tick, min(seconds, 60), jobs.build_dataset, "Shows what the CLI or Python built."),
    ]
    if notifications.queue_url():
        found.append(sensor("bucket_notifications", bucket_notifications, 5, jobs.build_dataset))
    return found
