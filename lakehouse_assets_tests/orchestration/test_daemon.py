"""The real webserver and daemon, from workspace.yaml and dagster.yaml, with a real browser."""

import hashlib
import os
import shutil
import signal
from types import SimpleNamespace

import dagster as dg
import pytest
from playwright.sync_api import sync_playwright

from lakehouse_assets import Lake
from lakehouse_assets.lake import layout
from lakehouse_assets_tests import kills, servers
from lakehouse_assets_tests.support import BIN, ROOT, configure, entity, exported

TABLE = b"id,name,land\n1,Acme,Germany\n"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    home, lake, port = tmp_path_factory.mktemp("home"), Lake(tmp_path_factory.mktemp("lake")), servers.free_port()
    shutil.copy(ROOT / "dagster.yaml", home)
    environment = os.environ | {"DAGSTER_HOME": str(home), "LAKEHOUSE_URI": lake.uri, "LAKEHOUSE_SENSOR_SECONDS": "5"}
    command = [BIN / "dagster", "dev", "-w", "workspace.yaml", "-h", "127.0.0.1", "-p", port]
    with (
        servers.running(command, port, env=environment, cwd=ROOT),
        dg.DagsterInstance.from_config(str(home)) as instance,
    ):
        yield SimpleNamespace(lake=lake, url=f"http://127.0.0.1:{port}", instance=instance)


def wait_until_idle(instance):
    servers.wait_for(lambda: all(run.is_finished for run in instance.get_runs()), 180, "the runs to end")
    assert all(run.is_success for run in instance.get_runs())


def test_a_table_and_its_mapping_reach_the_catalog_untouched_by_hand(deployment):
    dataset, checksum = deployment.lake.dataset("firms"), hashlib.sha1(TABLE).hexdigest()
    storage = dataset.folder.storage

    def published():
        is_listed = [entry for entry in (deployment.lake.catalog() or {}).get("datasets", []) if entry["entity_count"]]
        return [data["properties"] for data in exported(dataset).values()] if is_listed else None

    storage.write(layout.mapping(checksum), kills.MAPPING.encode())
    storage.write(layout.blob(checksum), TABLE)
    servers.wait_for(lambda: published() == [{"name": ["Acme"]}], 180, "the first build")
    storage.write(
        layout.mapping(checksum), kills.MAPPING.replace("name: {column: name}", "country: {column: land}").encode()
    )
    servers.wait_for(lambda: published() == [{"country": ["de"]}], 180, "the edit to follow")
    wait_until_idle(deployment.instance)


def test_a_killed_run_is_failed_and_the_next_does_its_work(deployment):
    instance, dataset = deployment.instance, deployment.lake.dataset("firms")

    def working():
        runs = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], job_name="build_dataset"))
        return [entry for run in runs for entry in instance.all_logs(run.run_id, dg.DagsterEventType.STEP_START)]

    # The run waits for this lock.
    with dataset.folder.create().lock("publish"):
        dataset.import_entities([entity("late")])
        started = servers.wait_for(working, 120, "the run")[0]
        os.kill(started.dagster_event.pid, signal.SIGKILL)
    servers.wait_for(lambda: dataset.is_published() and "late" in exported(dataset), 180, "the next run")
    assert instance.get_run_by_id(started.run_id).is_failure
    instance.delete_run(started.run_id)
    wait_until_idle(instance)


def test_a_partition_and_a_backfill_are_launched_from_the_ui(deployment, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    instance = deployment.instance
    for name in ("firms", "people"):
        configure(deployment.lake.dataset(name), f"title: All {name}")
    servers.wait_for(lambda: all(deployment.lake.dataset(name).is_published() for name in ("firms", "people")), 180)
    wait_until_idle(instance)
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--no-first-run",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=offline).new_page(
            viewport={"width": 2300, "height": 1150}
        )
        page.set_default_timeout(90_000)

        def launch(choose, button):
            page.goto(f"{deployment.url}/asset-groups")
            page.get_by_text("dataset_index").first.wait_for()
            page.get_by_text("Loading").first.wait_for(state="hidden")
            page.screenshot(path=tmp_path / "graph.png")
            page.get_by_role("button", name="Materialize all").click()
            page.get_by_role("dialog").get_by_text("Partition selection").wait_for()
            choose(page.get_by_role("dialog"))
            page.screenshot(path=tmp_path / f"{button}.png")
            page.get_by_role("button", name=button).click()

        def one(dialog):
            dialog.get_by_text("Select a partition").click()
            page.get_by_text("people", exact=True).first.click()
            dialog.get_by_text("Launch runs to materialize").click()

        earlier = len(instance.get_runs())
        launch(one, "Launch 1 run")
        servers.wait_for(lambda: len(instance.get_runs()) > earlier, 60, "the run")
        wait_until_idle(instance)
        assert instance.get_runs(limit=1)[0].tags["dagster/partition"] == "people"

        catalogs = len(instance.fetch_materializations(dg.AssetKey("catalog"), 100).records)
        launch(lambda dialog: dialog.get_by_role("button", name="All", exact=True).click(), "Launch backfill")
        servers.wait_for(
            lambda: [item for item in instance.get_backfills() if "COMPLETED" in item.status.name], 240, "the backfill"
        )
    wait_until_idle(instance)
    [backfill] = instance.get_backfills()
    runs = instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": backfill.backfill_id}))
    assert [run.tags.get("dagster/partition") for run in runs] in ([None, "firms", "people"], [None, "people", "firms"])
    assert len(instance.fetch_materializations(dg.AssetKey("catalog"), 100).records) == catalogs + 1
