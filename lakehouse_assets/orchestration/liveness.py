"""Runs whose process is gone. Dagster's default launcher can't tell, and each would block its dataset for ever."""

import dagster as dg

from lakehouse_assets.lake import layout, process
from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.lake.locks import Lease


def lease(lake: LakeFolder, run_id: str) -> Lease:
    """Held by the process that works on a run."""
    return Lease(lake.storage, layout.lock(f"run-{run_id}"))


def _has_lost_its_process(instance: dg.DagsterInstance, run: dg.DagsterRun, location: str | None) -> bool:
    """For a run without a lease: it has only just begun, or its steps are on a cluster."""
    origin = run.remote_job_origin
    # The default launcher starts a run beside the code server, in which sensors are evaluated too.
    if "dagster/grpc_info" not in run.tags or not origin or origin.location_name != location:
        return False
    started = instance.all_logs(run.run_id, dg.DagsterEventType.RUN_START)
    pid = started[-1].get_dagster_event().pid if started else None
    return pid is not None and process.is_dead(process.identity(pid))


def fail_dead_runs(instance: dg.DagsterInstance, lake: LakeFolder, location: str | None) -> list[str]:
    failed = []
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        held = lease(lake, run.run_id)
        is_alive = held.is_held()
        if is_alive is False or (is_alive is None and _has_lost_its_process(instance, run, location)):
            if (now := instance.get_run_by_id(run.run_id)) and not now.is_finished:
                instance.report_run_failed(now, "The process of this run is gone. The next run does its work.")
                failed.append(run.run_id)
            if held.try_acquire():
                held.release()
    return failed
