"""The Celery app of a cluster's worker: `celery -A lakehouse_assets.orchestration.worker worker`."""

import multiprocessing
import os
from typing import Any

from celery import Task
from celery.signals import worker_process_init
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from lakehouse_assets.errors import LakeError
from lakehouse_assets.orchestration import cluster
from lakehouse_assets.orchestration.resources import BROKER

MOST_DELIVERIES = 3
_COUNTED_SECONDS = 7 * 86_400


class Limited(Task):  # type: ignore[misc]
    """A task whose worker died goes to the next, but one that fills the memory would take down each in turn."""

    def before_start(self, task_id: str, args: Any, kwargs: Any) -> None:
        redis, key = self.backend.client, f"lakehouse-deliveries-{task_id}"
        deliveries, _ = redis.pipeline().incr(key).expire(key, _COUNTED_SECONDS).execute()
        if deliveries > MOST_DELIVERIES:
            raise LakeError(
                f"{MOST_DELIVERIES} workers died on this step, most likely for lack of memory: "
                "give them more, or lower LAKEHOUSE_WORKERS."
            )


@worker_process_init.connect  # type: ignore[untyped-decorator]
def _allow_children(**_: Any) -> None:
    """Celery marks its processes as daemons, which may not start the pool that reads documents."""
    multiprocessing.current_process().daemon = False


_broker = os.environ[BROKER]
app = make_app({"broker": _broker, "backend": _broker, "config_source": cluster.celery_settings()})  # type: ignore[no-untyped-call]
execute_plan = create_task(app, base=Limited)  # type: ignore[no-untyped-call]
