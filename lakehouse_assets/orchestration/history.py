"""Removing a dataset's runs from Dagster's storage, since previews, examples and errors quote its values."""

from contextlib import AbstractContextManager
from typing import Any

import dagster as dg
import sqlalchemy

from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.orchestration import ui

# Dagster's own `delete_run` leaves these copies of a run's events.
_COPIES = (
    "DELETE FROM asset_check_executions WHERE run_id = :run",
    "UPDATE asset_keys SET last_materialization = NULL, cached_status_data = NULL "
    "WHERE last_materialization LIKE :quoted",
)


def _vacuum(opened: AbstractContextManager[Any]) -> None:
    """SQLite keeps what was deleted in its free pages."""
    with opened as connection:
        if connection.dialect.name == "sqlite":
            connection.connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


def forget(lake: LakeFolder, names: list[str]) -> None:
    """In DAGSTER_HOME, or else where `lakehouse ui` keeps this lake's history. Runs that are under way stay."""
    home = ui.home_of(lake)
    if not home.is_dir():
        return
    with dg.DagsterInstance.from_config(str(home)) as instance:
        events: Any = instance.event_log_storage
        runs = [run for name in names for run in instance.get_runs(dg.RunsFilter(tags={"dagster/partition": name}))]
        for run in (run for run in runs if run.is_finished):
            with events.index_connection() as connection:
                for statement in _COPIES:
                    connection.execute(sqlalchemy.text(statement), {"run": run.run_id, "quoted": f"%{run.run_id}%"})
            instance.compute_log_manager.delete_logs(prefix=[run.run_id])
            events.delete_events(run.run_id)
            _vacuum(events.run_connection(run.run_id))
            instance.delete_run(run.run_id)
        _vacuum(events.index_connection())
    if (home / ui.LOG).exists():
        (home / ui.LOG).write_bytes(b"")
