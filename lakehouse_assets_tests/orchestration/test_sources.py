"""A project's sources as assets, jobs and schedules."""

import dagster as dg
import pytest

from lakehouse_assets import InvalidInput, Lake, build_definitions
from lakehouse_assets.orchestration.metadata import key
from lakehouse_assets_tests.orchestration.test_assets import reasons
from lakehouse_assets_tests.orchestration.test_sensors import Daemon
from lakehouse_assets_tests.support import entity, exported, lines, with_sources


def test_a_schedule_starts_the_dataset_and_a_failing_source_holds_back_no_other(lake, site, tmp_path):
    good, bad = {"url": f"{site.url}/good", "schedule": "0 4 1 * *"}, {"url": f"{site.url}/bad"}
    dataset = with_sources(lake, tmp_path, **{"eu-list": good, "archive": bad})
    site.serve("/good", lines(entity("a", name="Ann")))
    (tmp_path / "home").mkdir()
    with dg.instance_for_test(temp_dir=str(tmp_path / "home")) as instance:
        daemon = Daemon(Lake(lake.uri, dataset.project), instance)
        definitions = daemon.definitions
        schedule = definitions.resolve_schedule_def("refresh_test__eu_list")
        assert (schedule.cron_schedule, schedule.default_status.name) == ("0 4 1 * *", "RUNNING")
        with dg.build_schedule_context(instance, repository_def=definitions.get_repository_def()) as context:
            (request,) = schedule.evaluate_tick(context).run_requests

        def run(job, **options):
            return definitions.resolve_job_def(job).execute_in_process(
                None, instance, request.partition_key, False, **options
            )

        assert run(schedule.job_name).success and list(exported(dataset)) == ["a"]
        assert [each.path for each in site.requests] == ["/good"]

        site.serve("/good", lines(entity("a", name="Ann"), entity("b", name="Bo")))
        (reason,) = reasons(run("refresh_dataset"))
        assert reason.startswith('The source "archive" was not refreshed') and list(exported(dataset)) == ["a", "b"]
        assert reasons(run("refresh_dataset", asset_selection=[key("sources/archive")])) == [reason]

        # Mended by the CLI: the sensors publish that and show it, and fetch nothing themselves.
        site.serve("/bad", lines(entity("c", name="Cy")))
        dataset.refresh("archive")
        site.requests.clear()
        daemon.settle()
        assert list(exported(dataset)) == ["a", "b", "c"] and not site.requests
        assert daemon.status() == daemon.status("sources/archive") == {"test": "MATERIALIZED"}
        assert daemon.shown("sources/archive", "test")[0]["editions"] == 1


def test_a_schedule_that_dagster_refuses_is_named(lake, tmp_path):
    dataset = with_sources(lake, tmp_path, list={"path": "a", "schedule": "0 25 * * *"})
    with pytest.raises(InvalidInput, match=r"sources.test.list: write `schedule` as for cron"):
        build_definitions(lake.uri, dataset.project)
