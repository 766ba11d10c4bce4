"""A user's mistake as one sentence in the UI, noted in the lake so that it stays until it is mended."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple

import dagster as dg

from lakehouse_assets.errors import Conflict, Damaged, LakeError, StorageError, disk_errors
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.lake.logins import without_logins
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.orchestration import due, partitions
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.project import Project

STATE_TAG = "lakehouse/state"


def state_of(freshness: Freshness) -> str:
    return fingerprint({name: astuple(built) for name, built in freshness.items()})


def tag_run(context: dg.OpExecutionContext, freshness: Freshness) -> None:
    """With the state that the run has shown, so that the sensor `lake_state` need not show it again."""
    if not context.instance.is_ephemeral:
        context.instance.add_run_tags(context.run_id, {STATE_TAG: state_of(freshness)})


@contextmanager
def in_a_sentence(place: str) -> Iterator[None]:
    try:
        with disk_errors(place):
            yield
    except LakeError as error:
        may_pass = isinstance(error, StorageError | Conflict) and not isinstance(error, Damaged)
        raise dg.Failure(str(error), allow_retries=may_pass) from None


@contextmanager
def noted(context: dg.OpExecutionContext, lake: LakeResource, project: Project, stage: str) -> Iterator[None]:
    name = context.partition_key
    try:
        with in_a_sentence(name):
            yield
    except Exception as error:
        context.log.error(str(error))
        with suppress(LakeError, OSError):
            if not lake.folder().dataset(name).exists():
                context.instance.delete_dynamic_partition(partitions.NAME, name)
            freshness = Freshness(lake.folder().dataset(name).pinned().storage)
            # The lake may be copied, or served to the public.
            sentence = without_logins(str(error).replace(f"{lake.folder().storage.uri}/", ""))
            freshness.note(stage, error=sentence or type(error).__name__)
            tag_run(context, freshness)
            due.Attempts(lake.folder(), name).note_progress(project)
        raise
