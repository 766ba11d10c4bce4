"""A record of each piece of work that changed a dataset."""

from typing import Any

from lakehouse_assets import clock
from lakehouse_assets.lake import layout, process
from lakehouse_assets.lake.storage import Storage


def record(storage: Storage, job_type: str, **results: Any) -> None:
    finished = clock.now().isoformat()
    run = {"job_type": job_type, "finished": finished, "user": process.user(), **results}
    storage.write_json(f"{layout.JOBS}/{job_type}/{finished}.json", run)
