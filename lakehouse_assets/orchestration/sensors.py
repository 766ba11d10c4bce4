"""The sensors, all on by default. Each asks for runs of the datasets that changed, and of no other."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict

import dagster as dg

from lakehouse_assets.errors import LakeError, NotFound
from lakehouse_assets.lake import changes, due, layout, notifications
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.orchestration import liveness, partitions, watch
from lakehouse_assets.orchestration.jobs import build_catalog, build_dataset
from lakehouse_assets.orchestration.resources import LakeResource

_RUNNING = dg.DefaultSensorStatus.RUNNING
_SCAN_BUDGET_SECONDS = 20
_REST_PER_SCAN_SECOND = 100
_FILES_FOR_A_TICK = 50_000
_HOUR = 3600


def _interval() -> int:
    """Requests to S3 cost money, and with notifications polling is only the backstop."""
    is_remote = os.environ.get("LAKEHOUSE_URI", "").startswith("s3://")
    return int(
        os.environ.get("LAKEHOUSE_SENSOR_SECONDS") or (900 if notifications.queue_url() else 60 if is_remote else 5)
    )


def _polling(name: str, probe: due.Probe, description: str) -> dg.SensorDefinition:
    @dg.sensor(
        name=name,
        job=build_dataset,
        description=description,
        default_status=_RUNNING,
        minimum_interval_seconds=_interval(),
    )
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
        folder = lake.folder()
        found, notes = folder.names(), []
        if probe is due.config:
            _match_partitions(context.instance, found)
            notes = [f"The folder {reason}" for reason in folder.ignored().values()]
            for note in notes:
                context.log.warning(note)
        return watch.Watch(context, folder, name).tick(probe, found, notes)

    return sensor


def _match_partitions(instance: dg.DagsterInstance, found: list[str]) -> None:
    registered = instance.get_dynamic_partitions(partitions.NAME)
    if new := sorted(set(found) - set(registered)):
        instance.add_dynamic_partitions(partitions.NAME, new)
    for name in set(registered) - set(found):
        instance.delete_dynamic_partition(partitions.NAME, name)


def _scan(dataset: DatasetFolder) -> None:
    """Move the archive's marker if another tool has added files, which leaves no marker of its own."""
    known = dataset.tags.get(changes.ARCHIVE)
    if changes.unsettled(dataset, changes.ARCHIVE) is not None:
        return
    dataset.pinned()
    if known.get("files", 0) > _FILES_FOR_A_TICK:
        # A tick has only a minute, so a run does the listing.
        dataset.tags.mark(changes.ARCHIVE)
        return
    from lakehouse_assets.sources.ingest.run import Run

    changes.observe_archive(dataset, force=True)
    if Run(dataset).is_needed():
        dataset.tags.mark(changes.ARCHIVE)


def _build_scan_sensor() -> dg.SensorDefinition:
    @dg.sensor(default_status=_RUNNING, minimum_interval_seconds=_interval() * 2)
    def archive_scan(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SkipReason:
        """Lists archives in turn, the slower the larger they are, for files that other tools put there."""
        folder, started = lake.folder(), time.time()
        earlier = json.loads(context.cursor or "{}")
        times = {name: earlier.get(name, 0) for name in folder.names()}
        scanned = 0
        for name in sorted(times, key=times.__getitem__):
            start = time.time()
            if times[name] > start or start - started > _SCAN_BUDGET_SECONDS:
                break
            try:
                dataset = folder.dataset(name)
                is_large = dataset.tags.get(changes.ARCHIVE).get("files", 0) > _FILES_FOR_A_TICK
                if dataset.storage.is_folder(layout.ARCHIVE):
                    _scan(dataset)
            except LakeError as error:
                is_large = False
                context.log.warning(str(error))
            times[name] = time.time() + (_HOUR if is_large else (time.time() - start) * _REST_PER_SCAN_SECOND)
            scanned += 1
        context.update_cursor(json.dumps(times))
        return dg.SkipReason(f"Listed {scanned} archives. What is new, archive_changes picks up.")

    return archive_scan


@dg.sensor(job=build_dataset, default_status=_RUNNING, minimum_interval_seconds=5)
def bucket_notifications(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
    """Looks at the datasets that S3 reports changes in, through the queue in LAKEHOUSE_SQS_URL."""
    folder, deadline = lake.folder(), time.time() + _SCAN_BUDGET_SECONDS
    with notifications.changed_keys(folder.storage, str(notifications.queue_url())) as keys:
        watching = watch.Watch(context, folder, "bucket_notifications")
        there = set(folder.names() if keys or watching.seen else [])
        places = {(*key.split("/", 2), "")[:2] for key in keys if not key.endswith(".txt")}
        for name in sorted(there.intersection(name for name, inner in places if inner == layout.ARCHIVE)):
            with suppress(NotFound):
                # Past the tick's share of time, a run does the listing.
                dataset = folder.dataset(name)
                _scan(dataset) if time.time() < deadline else dataset.pinned().tags.mark(changes.ARCHIVE)
        touched = {key.partition("/")[0] for key in keys}
        # A collection, or a dataset that shares judgements, may follow from any release or setting.
        if any(key.endswith((layout.CONFIG, layout.RELEASES)) or key.startswith(layout.JUDGEMENTS) for key in keys):
            touched = there
        return watching.tick(due.anything, there & {*touched, *watching.seen})


def _build_dead_runs_sensor() -> dg.SensorDefinition:
    @dg.sensor(default_status=_RUNNING, minimum_interval_seconds=min(_interval(), 30))
    def dead_runs(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SkipReason:
        """Fails the runs whose process is gone, so that their datasets are built again."""
        origin = context.code_location_origin
        failed = liveness.fail_dead_runs(context.instance, lake.folder(), origin.location_name if origin else None)
        return dg.SkipReason(f"Failed {', '.join(failed)}." if failed else "Every run has its process.")

    return dead_runs


def _build_catalog_sensor() -> dg.SensorDefinition:
    @dg.sensor(job=build_catalog, default_status=_RUNNING, minimum_interval_seconds=min(_interval(), 60))
    def catalog_changes(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.RunRequest | dg.SkipReason:
        """Rebuilds the catalog when a dataset was removed, or was published by a run that ended before it."""
        instance, folder = context.instance, lake.folder()
        before, now = folder.tags.get(changes.CATALOG_TAG), changes.catalog(folder)
        changed = {name for name in {*before, *now} if before.get(name) != now.get(name)}
        if not changed:
            context.update_cursor("{}")
        # A dataset's run, and a backfill, end with the catalog.
        is_left = any(not watch.is_running(instance, name) for name in changed)
        is_backfilling = any(each.status.name == "REQUESTED" for each in instance.get_backfills(limit=20))
        if is_left and (before.keys() - now.keys() or not is_backfilling):
            is_building = instance.get_runs(dg.RunsFilter(statuses=watch.ACTIVE, job_name=build_catalog.name), limit=1)
            attempt = due.Tried(**json.loads(context.cursor or "{}")).next(fingerprint(now), "")
            if attempt and not is_building:
                context.update_cursor(json.dumps(asdict(attempt)))
                return dg.RunRequest()
        return dg.SkipReason("Nothing to build.")

    return catalog_changes


def sensors() -> list[dg.SensorDefinition]:
    return [
        _build_dead_runs_sensor(),
        _polling(
            "dataset_changes",
            due.config,
            "Registers dataset folders, and builds those that are new or whose config.yml changed.",
        ),
        _polling("archive_changes", due.archive, "Builds a dataset when files were added to its archive."),
        _polling("mapping_changes", due.mappings, "Builds a dataset when a mapping was added, edited or removed."),
        _polling(
            "statement_changes",
            due.statements,
            "Builds a dataset after a drop, an import, an edit, a judgement, a child's release or a lost export.",
        ),
        _build_scan_sensor(),
        _build_catalog_sensor(),
        *([bucket_notifications] if notifications.queue_url() else []),
    ]
