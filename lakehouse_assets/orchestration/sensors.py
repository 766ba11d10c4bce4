"""The sensors, all on by default. Each asks for runs of the datasets that changed, and of no other."""

import json
import os
import time

import dagster as dg

from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake import changes, layout, names, notifications
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.orchestration import partitions, watch
from lakehouse_assets.orchestration.jobs import build_dataset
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


def _polling(name: str, probe: watch.Probe, description: str) -> dg.SensorDefinition:
    @dg.sensor(
        name=name,
        job=build_dataset,
        description=description,
        default_status=_RUNNING,
        minimum_interval_seconds=_interval(),
    )
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
        folder = lake.folder()
        found = folder.names()
        if probe is watch.config:
            _match_partitions(context.instance, found)
        return watch.Watch(context, folder).tick(probe, found)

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
        due = {name: earlier.get(name, 0) for name in folder.names()}
        scanned = 0
        for name in sorted(due, key=due.__getitem__):
            start = time.time()
            if due[name] > start or start - started > _SCAN_BUDGET_SECONDS:
                break
            try:
                dataset = folder.dataset(name)
                is_large = dataset.tags.get(changes.ARCHIVE).get("files", 0) > _FILES_FOR_A_TICK
                if dataset.storage.is_folder(layout.ARCHIVE):
                    _scan(dataset)
            except LakeError as error:
                is_large = False
                context.log.warning(str(error))
            due[name] = time.time() + (_HOUR if is_large else (time.time() - start) * _REST_PER_SCAN_SECOND)
            scanned += 1
        context.update_cursor(json.dumps(due))
        return dg.SkipReason(f"Listed {scanned} archives. What is new, archive_changes picks up.")

    return archive_scan


@dg.sensor(job=build_dataset, default_status=_RUNNING, minimum_interval_seconds=5)
def bucket_notifications(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
    """Looks at the datasets that S3 reports changes in, through the queue in LAKEHOUSE_SQS_URL."""
    folder = lake.folder()
    keys = notifications.changed_keys(folder.storage, str(notifications.queue_url()))
    touched = {name for key in keys if names.is_dataset(name := key.partition("/")[0]) and "/" in key}
    touched = {name for name in touched if folder.storage.is_folder(name)}
    for name in touched:
        if any(key.startswith(f"{name}/{layout.ARCHIVE}/") and not key.endswith(".txt") for key in keys):
            _scan(folder.dataset(name))
    if any(key == layout.CONFIG or key.startswith(layout.JUDGEMENTS) for key in keys):
        touched = set(folder.names())
    watching = watch.Watch(context, folder)
    return watching.tick(watch.anything, touched | watching.known.keys())


def sensors() -> list[dg.SensorDefinition]:
    return [
        _polling(
            "dataset_changes",
            watch.config,
            "Registers dataset folders, and builds those that are new or whose config.yml changed.",
        ),
        _polling("archive_changes", watch.archive, "Builds a dataset when files were added to its archive."),
        _polling("mapping_changes", watch.mappings, "Builds a dataset when a mapping was added, edited or removed."),
        _polling(
            "statement_changes",
            watch.statements,
            "Builds a dataset after a dropped file, an import, an edit or a judgement.",
        ),
        _build_scan_sensor(),
        *([bucket_notifications] if notifications.queue_url() else []),
    ]
