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
from lakehouse_assets_tests.support import BIN, ROOT, entity, exported, lakehouse

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
BROKEN = layout.mapping("0" * 40)
TABLE = b"id,name,land\n1,Acme,Germany\n"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """Started on a lake that `lakehouse make` has built, with one dataset whose mapping is broken."""
    home, lake, port = tmp_path_factory.mktemp("home"), Lake(tmp_path_factory.mktemp("lake")), servers.free_port()
    for name in ("people", "broken"):
        lake.dataset(name).import_entities([entity("a", name="Ann Lee"), entity("o", "Ownership", owner="nobody")])
    lake.dataset("broken").folder.storage.write(BROKEN, kills.MAPPING.encode())
    assert BROKEN in lakehouse(lake, "make", "--all", check=False).stderr
    shutil.copy(ROOT / "dagster.yaml", home)
    environment = os.environ | {"DAGSTER_HOME": str(home), "LAKEHOUSE_URI": lake.uri, "LAKEHOUSE_SENSOR_SECONDS": "5"}
    command = [BIN / "dagster", "dev", "-w", "workspace.yaml", "-h", "127.0.0.1", "-p", port]
    with (
        servers.running(command, port, env=environment, cwd=ROOT),
        dg.DagsterInstance.from_config(str(home)) as instance,
    ):
        yield SimpleNamespace(lake=lake, url=f"http://127.0.0.1:{port}", instance=instance)


@pytest.fixture(scope="module")
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 2300, "height": 1150})
        page.set_default_timeout(90_000)
        yield page


def wait_until_idle(instance):
    servers.wait_for(lambda: all(run.is_finished for run in instance.get_runs()), 180, "the runs to end")
    assert all(run.is_success for run in instance.get_runs())


def test_the_ui_shows_what_the_cli_built_and_a_failure_until_its_dataset_is_gone(deployment, page, tmp_path):
    instance, url = deployment.instance, deployment.url
    [failed] = servers.wait_for(lambda: [run for run in instance.get_runs() if run.is_finished], 180, "the failure")
    assert (failed.is_failure, failed.tags["dagster/partition"], len(instance.get_runs())) == (True, "broken", 1)
    page.goto(f"{url}/runs/{failed.run_id}?logs=type:STEP_FAILURE")
    page.get_by_text(f"{BROKEN} has no table").first.wait_for()
    page.screenshot(path=tmp_path / "failure.png")
    page.goto(f"{url}/assets/exports/entities?view=partitions&partition=people")
    page.get_by_role("cell", name="Ann Lee", exact=True).wait_for()
    assert page.get_by_role("row", name="entities 2").count() == 1
    page.goto(f"{url}/assets/dataset_status?view=partitions")
    page.get_by_text("Failed (1)").wait_for()
    page.get_by_text("Materialized (1)").wait_for()
    shutil.rmtree(deployment.lake.folder.storage.locate("broken"))
    servers.wait_for(lambda: instance.get_dynamic_partitions("dataset") == ["people"], 60, "the partition to go")
    page.reload()
    page.get_by_text("Materialized (1)").wait_for()
    page.get_by_text("Failed (0)").wait_for()
    page.goto(f"{url}/assets/exports/entities?view=checks")
    page.get_by_role("button", name="Execute all").click()
    page.get_by_text("Launched run").wait_for()
    wait_until_idle(instance)
    check = dg.AssetCheckKey(dg.AssetKey(["exports", "entities"]), "dangling_references")
    assert instance.get_latest_asset_check_evaluation_record(check).evaluation.description == "Fails for people."


def test_a_table_and_its_mapping_reach_the_catalog_untouched_by_hand(deployment):
    dataset, checksum = deployment.lake.dataset("firms"), hashlib.sha1(TABLE).hexdigest()
    storage = dataset.folder.storage

    def published():
        is_listed = [
            entry for entry in (deployment.lake.catalog() or {}).get("datasets", []) if entry["name"] == "firms"
        ]
        return [data["properties"] for data in exported(dataset).values()] if is_listed else None

    storage.write(layout.mapping(checksum), kills.MAPPING.encode())
    storage.write(layout.blob(checksum), TABLE)
    servers.wait_for(lambda: published() == [{"name": ["Acme"]}], 180, "the first build")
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


def test_a_partition_and_a_backfill_are_launched_from_the_ui(deployment, page, tmp_path):
    instance = deployment.instance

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
