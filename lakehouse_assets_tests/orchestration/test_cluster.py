"""Celery on Redis, with PostgreSQL for Dagster and S3 for the lake, all on loopback."""

import os
import shutil
import signal
from contextlib import ExitStack

import dagster as dg
import pytest
import yaml
from celery import Celery

from lakehouse_assets import Lake, LakeError
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.postgres import postgres
from lakehouse_assets_tests.support import (
    BIN,
    EMBEDDER,
    MATERIALIZE,
    ROOT,
    TRANSLATOR,
    configure,
    entity,
    exported,
    model,
    publish,
)

# Small ranges in every process, so that a small dataset is spread over the workers.
SMALL_RANGES = "from lakehouse_assets.statements import ranges\nranges.RANGE_BYTES = 16_000\n"
PLUGIN = """
import os
from lakehouse_assets import Stage
class Numbers(Stage):
    name = "numbers"
    def plan(self, run):
        return [7]
    def work(self, run, task):
        run.storage.write(f"{task}-{os.urandom(4).hex()}", b"")
        return [{"id": f"n{task}", "schema": "Vessel", "properties": {"name": [str(task)]}}]
STAGES = [Numbers()]
"""
GREEDY = """
import os, signal
from lakehouse_assets.orchestration.worker import app, execute_plan

def fill_the_memory(*arguments, **options):
    with open("deliveries", "a") as log:
        log.write("x")
    os.kill(os.getpid(), signal.SIGKILL)

execute_plan.run = fill_the_memory
"""


@pytest.fixture
def broker(tmp_path):
    if not shutil.which("redis-server") and not os.environ.get("CI"):
        pytest.skip("Redis is not installed")
    port = servers.free_port()
    with servers.running(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], port, cwd=tmp_path):
        yield f"redis://127.0.0.1:{port}"


def test_a_task_that_kills_its_worker_is_given_up_after_three_deliveries(broker, tmp_path):
    (tmp_path / "greedy.py").write_text(GREEDY)
    environment = os.environ | {"LAKEHOUSE_CELERY_BROKER": broker}
    with (
        servers.running([BIN / "celery", "-A", "greedy", "worker", "-c", "1"], env=environment, cwd=tmp_path),
        Celery(broker=broker, backend=broker, set_as_current=False) as client,
        pytest.raises(LakeError, match="3 workers died"),
    ):
        client.send_task("execute_plan", queue="dagster").get(120)
    assert (tmp_path / "deliveries").read_text() == "xxx"


def test_two_workers_give_the_same_bytes_as_one_process_even_if_one_is_killed(moto_uri, broker, tmp_path):
    dataset = Lake(moto_uri).dataset("test")
    dataset.import_entities(entity(f"p{number}", name=f"Person {number}") for number in range(300))
    dataset.decide("p1", "p299", "positive")
    (tmp_path / "memo.txt").write_text("Angela Merkel paid into DE89 3704 0044 0532 0130 00 last week.")
    dataset.add(tmp_path / "memo.txt")
    translate = {"to": "de", "models": {"en": model(TRANSLATOR)}}
    configure(dataset, yaml.safe_dump({"translate": translate, "embed": {"enabled": True, "model": model(EMBEDDER)}}))
    (tmp_path / "small_ranges.py").write_text(SMALL_RANGES)
    (tmp_path / "numbered.py").write_text(PLUGIN)
    (tmp_path / "project.yml").write_text("plugins: [numbered]")
    environment = os.environ | {
        "LAKEHOUSE_PROJECT": str(tmp_path / "project.yml"),
        "DAGSTER_HOME": str(tmp_path),
        "PYTHONPATH": str(tmp_path),
        "LAKEHOUSE_URI": moto_uri,
        "LAKEHOUSE_INTERMEDIATES_URI": f"{moto_uri}-intermediates",
        "LAKEHOUSE_CELERY_LOST_SECONDS": "20",
        "LAKEHOUSE_CELERY_BROKER": broker,
    }
    with ExitStack() as stack:
        storage = {"postgres": {"postgres_url": stack.enter_context(postgres()).replace("://", "+psycopg2://")}}
        settings = yaml.safe_load((ROOT / "dagster.yaml").read_text()) | {"storage": storage}
        (tmp_path / "dagster.yaml").write_text(yaml.safe_dump(settings))
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(tmp_path)))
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
            return [pair for pair in taken() if "work_exports" in pair[0]]

        step, victim = servers.wait_for(exporting, 300, "a task of the export")[0]
        os.killpg(workers[victim].pid, signal.SIGKILL)
        assert run.wait(300) == 0, (tmp_path / "run").read_text()[-3000:]
        assert {worker for name, worker in taken() if name == step} == {"one", "two"}
        order = [name.rpartition(".")[2] for name, _ in taken()]
        assert order.index("work_vectors[0]") < order.index("gather_vectors") < order.index("vectors")
        for name in ("ingested", "analyzed", "translated", "numbers"):
            assert order.index(f"work_{name}[0]") < order.index(f"gather_{name}") < order.index(f"statements__{name}")
        assert order.index("gather_exports") < order.index("exports")

    built = {item["path"]: dataset.folder.storage.read(item["path"]) for item in dataset.index()["resources"]}
    assert "n7" in exported(dataset) and len(list(dataset.folder.storage.keys("stages/numbers"))) == 1
    assert "BankAccount" in {data["schema"] for data in exported(dataset).values()}
    # Each has the one file that a worker left, so the asset did nothing again.
    assert [len(list(dataset.folder.storage.keys(name))) for name in ("translations/sentences", "vectors")] == [1, 1]
    assert b"Woche" in built["entities.ftm.json"]
    dataset.folder.storage.delete(built)
    publish(dataset)
    assert {path: dataset.folder.storage.read(path) for path in built} == built
