"""The Celery app of a cluster's worker: `celery -A lakehouse_assets.orchestration.worker worker`."""

import os

from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from lakehouse_assets.orchestration import cluster

_broker = os.environ[cluster.BROKER]
app = make_app({"broker": _broker, "backend": _broker, "config_source": cluster.celery_settings()})  # type: ignore[no-untyped-call]
execute_plan = create_task(app)  # type: ignore[no-untyped-call]
