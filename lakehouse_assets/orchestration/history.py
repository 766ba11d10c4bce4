"""Removing a dataset's runs from Dagster's storage, since previews, examples and errors quote its values."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

import dagster as dg
import sqlalchemy

from lakehouse_assets.lake.folder import LakeFolder
from lakehouse_assets.orchestration import partitions, ui
from lakehouse_assets.orchestration.jobs import XREF

# Dagster's own `delete_run` leaves copies of a run's events, and nothing in it deletes the events that had no run.
_ERASE = (
    "DELETE FROM asset_check_executions WHERE run_id = :run OR partition = :name",
    "UPDATE asset_keys SET last_materialization = NULL WHERE last_materialization LIKE :quoted ESCAPE '!'",
    "UPDATE asset_keys SET cached_status_data = NULL",
    "DELETE FROM asset_event_tags WHERE event_id IN (SELECT id FROM event_logs WHERE partition = :name)",
)
_RUNLESS = "DELETE FROM event_logs WHERE run_id = '' AND (partition = :name OR event LIKE :quoted ESCAPE '!')"


def _vacuum(opened: AbstractContextManager[Any]) -> None:
    """SQLite keeps what was deleted in its free pages."""
    with opened as connection:
        if connection.dialect.name == "sqlite":
            connection.connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


def drop_checks(instance: dg.DagsterInstance, name: str) -> None:
    """Dagster can store only one result without a run for each check and partition, and fails on the next."""
    statement = sqlalchemy.text("DELETE FROM asset_check_executions WHERE run_id = '' AND partition = :name")
    with cast(Any, instance.event_log_storage).index_connection() as connection:
        connection.execute(statement, {"name": name})


def remove(instance: dg.DagsterInstance, names: list[str], jobs: Sequence[str] = ()) -> None:
    """The runs and events of these datasets, and all runs of the `jobs`. Runs that are under way stay."""
    events: Any = instance.event_log_storage
    filters = [dg.RunsFilter(tags={"dagster/partition": name}) for name in names] + [
        dg.RunsFilter(job_name=it) for it in jobs
    ]
    for run_id in {run.run_id for each in filters for run in instance.get_runs(each) if run.is_finished}:
        with events.index_connection() as connection:
            connection.execute(sqlalchemy.text(_ERASE[0]), {"run": run_id, "name": None})
        instance.compute_log_manager.delete_logs(prefix=[run_id])
        events.delete_events(run_id)
        _vacuum(events.run_connection(run_id))
        instance.delete_run(run_id)
    for name in names:
        values = {"run": None, "name": name, "quoted": f'%"partition": "{name}"%'.replace("_", "!_")}
        for opened, statements in (
            (events.index_connection(), [*_ERASE, _RUNLESS]),
            (events.run_connection(""), [_RUNLESS]),
        ):
            with opened as connection:
                for statement in statements:
                    connection.execute(sqlalchemy.text(statement), values)
    _vacuum(events.index_connection())
    _vacuum(events.run_connection(""))


def forget(lake: LakeFolder, names: list[str], *, successors: list[str] | None = None) -> None:
    """In DAGSTER_HOME, or else where `lakehouse ui` keeps this lake's history. With `successors`, partitions go too."""
    if (home := ui.home_of(lake)).is_dir():
        with dg.DagsterInstance.from_config(str(home)) as instance:
            # An xref of any dataset may show the names of these.
            remove(instance, names, [XREF])
            if successors is not None:
                instance.add_dynamic_partitions(partitions.NAME, successors)
                for name in names:
                    instance.delete_dynamic_partition(partitions.NAME, name)
        if (home / ui.LOG).exists():
            (home / ui.LOG).write_bytes(b"")
