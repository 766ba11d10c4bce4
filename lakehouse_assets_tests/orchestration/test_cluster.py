"""Celery on Redis, with PostgreSQL for Dagster and S3 for the lake, all on loopback."""

import os
import shutil
import signal
from contextlib import ExitStack

import dagster as dg
import pytest
import yaml

from lakehouse_assets import Lake
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.postgres import postgres
from lakehouse_assets_tests.support import BIN, MATERIALIZE, ROOT, entity, exported, publish

# Small ranges in every process, so that a small dataset is spread over the workers.
SMALL_RANGES = "from lakehouse_assets.statements import ranges\nranges.RANGE_BYTES = 16_000\n"


def test_two_workers_give_the_same_bytes_as_one_process_even_if_one_is_killed(s3_uri, tmp_path):
    if not shutil.which("redis-server") and not os.environ.get("CI"):
        pytest.skip("Redis is not installed")
    dataset, port = Lake(s3_uri).dataset("test"), servers.free_port()
    dataset.import_entities(entity(f"p{number}", name=f"Person {number}") for number in range(300))
    dataset.decide("p1", "p299", "positive")
    (tmp_path / "memo.txt").write_text("Angela Merkel paid into DE89 3704 0044 0532 0130 00 last week.")
    dataset.add(tmp_path / "memo.txt")
    (tmp_path / "small_ranges.py").write_text(SMALL_RANGES)
    environment = os.environ | {
        "DAGSTER_HOME": str(tmp_path),
        "PYTHONPATH": str(tmp_path),
        "LAKEHOUSE_URI": s3_uri,
        "LAKEHOUSE_INTERMEDIATES_URI": f"{s3_uri}-intermediates",
        "LAKEHOUSE_CELERY_LOST_SECONDS": "20",
        "LAKEHOUSE_CELERY_BROKER": f"redis://127.0.0.1:{port}",
    }
    with ExitStack() as stack:
        storage = {"postgres": {"postgres_url": stack.enter_context(postgres()).replace("://", "+psycopg2://")}}
        settings = yaml.safe_load((ROOT / "dagster.yaml").read_text()) | {"storage": storage}
        (tmp_path / "dagster.yaml").write_text(yaml.safe_dump(settings))
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(tmp_path)))
        stack.enter_context(
            servers.running(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], port, cwd=tmp_path)
        )
        celery = [
            BIN / "celery",
            "-A",
            "lakehouse_assets.orchestration.worker",
            "worker",
            "-c",
            "1",
            "-I",
            "small_ranges",
        ]
        workers = {
            name: stack.enter_context(
                servers.running(
                    [*celery, "-n", f"{name}@test"],
                    env=environment,
                    stdout=stack.enter_context((tmp_path / name).open("w")),
                )
            )
            for name in ("one", "two")
        }
        run = stack.enter_context(
            servers.running(MATERIALIZE, env=environment, stdout=stack.enter_context((tmp_path / "run").open("w")))
        )

        def taken():
            """Each step with the workers that started it."""
            logs = [
                entry
                for found in instance.get_runs()
                for entry in instance.all_logs(found.run_id, dg.DagsterEventType.ENGINE_EVENT)
            ]
            shown = [
                (entry.step_key, entry.dagster_event.engine_event_data.metadata.get("Celery worker")) for entry in logs
            ]
            return [(step, worker.value.partition("@")[0]) for step, worker in shown if worker]

        def exporting():
            assert run.poll() is None, (tmp_path / "run").read_text()[-3000:]
            return [pair for pair in taken() if "work_export_ranges" in pair[0]]

        step, victim = servers.wait_for(exporting, 300, "a share of the export")[0]
        os.killpg(workers[victim].pid, signal.SIGKILL)
        assert run.wait(300) == 0, (tmp_path / "run").read_text()[-3000:]
        assert {worker for name, worker in taken() if name == step} == {"one", "two"}
        assert {"work_ingest_batches[0]", "work_analysis_batches[0]"} <= {
            name.rpartition(".")[2] for name, _ in taken()
        }

    built = {item["path"]: dataset.folder.storage.read(item["path"]) for item in dataset.index()["resources"]}
    assert "BankAccount" in {data["schema"] for data in exported(dataset).values()}
    dataset.folder.storage.delete(built)
    publish(dataset)
    assert {path: dataset.folder.storage.read(path) for path in built} == built
