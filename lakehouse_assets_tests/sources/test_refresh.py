"""Sources that come again, from a real server on loopback."""

import gzip
import json
import logging
import re
import time
from datetime import datetime

import pytest

from lakehouse_assets import Damaged, InvalidInput, Lake, LakeError, NotFound
from lakehouse_assets.statements.head import head_of
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.support import (
    build,
    checks,
    configure,
    current,
    entity,
    exported,
    holders,
    lakehouse,
    lines,
    map_table,
    publish,
    query,
    with_sources,
    zipped,
)

RULES = json.dumps({"queries": [query(properties={"name": "name", "birthDate": "born"})]})
PEOPLE = {f"p{number}": f"José Müller {number}" for number in range(10)}
PAGE = "<!DOCTYPE html>\n<html><head><title>Down for maintenance</title></head></html>"


def table(people, header="id,name,born", born="1970-01-02"):
    return "".join(f"{row}\n" for row in [header, *(f"{id},{name},{born}" for id, name in people.items())])


def names(dataset):
    return {id: properties["name"][0] for id, properties in current(dataset).items()}


@pytest.fixture
def listed(lake, site, tmp_path):
    """A dataset whose one source is /list.csv."""
    (tmp_path / "list.yml").write_text(RULES)
    site.serve("/list.csv", table(PEOPLE))
    return with_sources(lake, tmp_path, list={"url": f"{site.url}/list.csv", "mapping": "list.yml", "retries": 1})


def test_twelve_monthly_editions(listed, site, monkeypatch):
    grown = PEOPLE | {"p10": "Zoë Née"}
    changed = {id: name for id, name in grown.items() if id != "p0"} | {"p1": "Renée Großmann"}
    back = changed | {"p0": PEOPLE["p0"]}
    months = [
        (table(PEOPLE), PEOPLE),
        (table(PEOPLE), PEOPLE),
        (table(grown), grown),
        (table(changed, "id,full_name,born"), 'reads column "name", but the header has: id, full_name, born'),
        (table(changed), changed),
        (table(changed).replace(",", ";").encode("cp1252"), changed),
        (table(back)[:-20], "line 12: the file is cut short"),
        (PAGE, r'web page in HTML \("Down for maintenance"\)'),
        (table({"p2": PEOPLE["p2"]}), "would leave 3 of the 30 statements"),
        (gzip.compress(table(back).encode()), back),
        (table(back, born="unknown"), "11 of the 11 values of birthDate"),
        (table(PEOPLE).encode("utf-16"), PEOPLE),
    ]
    standing, since, archived = {}, {}, []
    for month, (content, expected) in enumerate(months, 1):
        ahead = datetime(2030, month, 1) - datetime.now()
        monkeypatch.setattr("lakehouse_assets.clock.now", lambda ahead=ahead: datetime.now() + ahead)
        versions, commit = listed.versions() if month > 1 else [], max(head_of(listed.folder).version, 0)
        site.serve("/list.csv", content)
        site.requests.clear()
        before = standing
        if isinstance(expected, str):
            with pytest.raises(LakeError, match=f'^The source "list" was not refreshed: .*{expected}'):
                listed.refresh()
        else:
            listed.refresh()
            standing = expected
            archived += [] if month == 2 else [content if isinstance(content, bytes) else content.encode()]
        publish(listed)
        since = {id: since.get(id, f"2030-{month:02}") for id in standing}
        found = exported(listed)
        assert {id: item["properties"] for id, item in found.items()} == {
            id: {"name": [name], "birthDate": ["1970-01-02"]} for id, name in standing.items()
        }
        assert {id: item["first_seen"][:7] for id, item in found.items()} == since
        assert (len(site.requests), head_of(listed.folder).version - commit) == (1, standing != before)
        assert bool(listed.problems()) == isinstance(expected, str)
        new = listed.versions()[len(versions) :]
        deltas = (listed.folder.storage.read(f"exports/deltas/{it.version}/entities.delta.json") for it in new)
        assert {
            line["entity"]["id"]: line["op"] for delta in deltas for line in map(json.loads, delta.splitlines())
        } == {
            id: "ADD" if id not in before else "DEL" if id not in standing else "MOD"
            for id in {*before, *standing}
            if before.get(id) != standing.get(id)
        }
    assert [listed.open(edition.files[0].checksum).read() for edition in listed.editions()["list"]] == archived
    said = listed.history("p1").filter(prop="name").select("value", "status", "edition").rows()
    assert [(value, status, archived.index(listed.open(checksum).read())) for value, status, (checksum,) in said] == [
        ("José Müller 1", "retracted", 1),
        ("José Müller 1", "live", 5),
        ("Renée Großmann", "retracted", 4),
    ]


@pytest.mark.parametrize("validator", [{}, {"ETag": None, "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}])
def test_an_unchanged_source_is_asked_for_conditionally_and_writes_nothing(listed, site, tmp_path, validator):
    site.serve("/list.csv", table(PEOPLE), **validator)
    listed.refresh()
    files = sorted(listed.folder.storage.entries(""))
    assert listed.refresh()[0].written is None
    assert {"If-None-Match", "If-Modified-Since"} & set(site.requests[-1].headers)
    assert sorted(listed.folder.storage.entries("")) == files
    (tmp_path / "list.yml").write_text(json.dumps({"queries": [query(properties={"name": "name", "alias": "name"})]}))
    assert listed.refresh()[0].written.added == 10


def test_retry_after_is_honoured(listed, site):
    site.answers["/list.csv"] = [site.serve("/busy", "", 429, **{"Retry-After": 1}), site.answers["/list.csv"]]
    start = time.monotonic()
    listed.refresh()
    assert time.monotonic() - start >= 1 and names(listed) == PEOPLE


WHOLE = table(PEOPLE | {"new": "New"})
BROKEN = {
    "was cut short after 200 bytes": (WHOLE.encode()[:200], 200, {"Content-Length": 999}),
    "download was cut short": (gzip.compress(WHOLE.encode())[:-9], 200, {"Content-Encoding": "gzip"}),
    "cut short or damaged": (gzip.compress(WHOLE.encode())[:-9], 200, {}),
    "seems cut short": (WHOLE[: WHOLE.index("\np8") - 3], 200, {}),
    "line 3: the row has 4 cells": (WHOLE.replace("Müller 1", "Müller, Jr"), 200, {}),
    r"status 503 \(Service Unavailable\)": ("", 503, {}),
    "status 404": (WHOLE, 404, {}),
    "status 206": (WHOLE, 206, {}),
    "come back in more than": ("", 503, {"Retry-After": 86400}),
    "is empty": ("", 200, {}),
    "the header has: Too many requests": ("Too many requests", 200, {}),
    "is JSON, and no table": ('{"error": "quota"}', 200, {}),
}


def test_a_broken_edition_gives_its_cause_and_changes_nothing(listed, site):
    site.serve("/list.csv", PAGE)
    assert listed.refresh(check=False)[0].error and not listed.folder.exists()
    site.serve("/list.csv", table(PEOPLE))
    listed.refresh()
    state = head_of(listed.folder).version, listed.editions(), list(listed.files())
    for cause, (content, status, headers) in BROKEN.items():
        site.serve("/list.csv", content, status, **headers)
        with pytest.raises(LakeError, match=cause):
            listed.refresh()
        assert (head_of(listed.folder).version, listed.editions(), list(listed.files())) == state
    # A flaw that was accepted once is not refused again.
    site.serve("/list.csv", flawed := WHOLE.replace("Müller 1", "Müller, Jr"))
    listed.refresh(allow_shrink=True)
    site.serve("/list.csv", flawed + "last,Last,1980")
    assert listed.refresh()[0].written.added == 3


def test_a_part_that_falls_away_is_refused_though_most_of_the_edition_is_there(lake, tmp_path):
    rules = [query(csv_url="people.csv"), query("Vessel", csv_url="ships.csv", filters={"born": "new"})]
    (tmp_path / "list.yml").write_text(json.dumps({"queries": rules}))
    dataset = with_sources(lake, tmp_path, list={"path": "list.zip", "mapping": "list.yml"})
    people, ships = (
        table(PEOPLE | {f"q{id}": "Q" for id in PEOPLE}),
        table({f"s{id}": "S" for id in PEOPLE}, born="new"),
    )

    def refresh(people, ships, **options):
        (tmp_path / "list.zip").write_bytes(zipped({"people.csv": people} | ({"ships.csv": ships} if ships else {})))
        return dataset.refresh(check=False, **options)[0].error

    assert refresh(people, ships) is None
    assert "ships.csv, which query 2 reads, is missing or empty" in refresh(people, None)
    assert "ships.csv has no rows any more" in refresh(people, table({}))
    assert 'Query 2 gives no "it", where the last edition gave 10' in refresh(people, ships.replace("new", "New"))
    assert "is now empty in 5 more rows" in refresh(keyless := re.sub(r"(?m)^p[0-4]", "", people), ships)
    assert len(current(dataset)) == 30
    assert refresh(keyless, None, allow_shrink=True) is refresh(keyless + "z,Z,\n", None) is None


def test_a_renamed_or_removed_dataset_is_not_started_anew_by_its_sources(listed, lake, site):
    listed.refresh()
    lake.rename("test", "other")
    site.requests.clear()
    with pytest.raises(LakeError, match='"test" was renamed to "other"'):
        listed.refresh()
    assert not lake.dataset("test").folder.exists() and not site.requests
    Lake(lake.uri, project=listed.project.file).dataset("test").refresh(force=True)
    lake.remove("test")
    with pytest.raises(LakeError, match='"test" was removed'):
        listed.refresh()


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ({"url": "${FEED}"}, "{site}/feed?page=1&api_key=abc123def456"),
        ({"url": "${FEED}"}, "{site}/0abc123def456abc0"),
        ({"url": "${SITE}/${FEED}"}, "0abc123def456abc0"),
        ({"url": "${SITE}/feed", "headers": {"Authorization": "${FEED}"}}, "Bearer abc123def456"),
    ],
)
def test_a_key_that_the_answer_repeats_is_not_stored_however_it_was_given(
    lake, site, tmp_path, monkeypatch, source, value
):
    monkeypatch.setenv("SITE", site.url)
    monkeypatch.setenv("FEED", value.format(site=site.url))
    for path in ("/feed", "/0abc123def456abc0"):
        site.serve(path, lines(entity("a", notes=f"{site.url}/next/0abc123def456abc0")))
    (dataset := with_sources(lake, tmp_path, feed=source)).refresh()
    assert dataset.get("a").first("notes").startswith(site.url) and not holders(lake, "abc123def456")


CRAWLER = """
import os
from followthemoney import Statement, model

def entities():
    found = model.make_entity("Person")
    found.id = "crawled"
    found.add("sourceUrl", "https://example.org/?key=" + os.environ["TOKEN"])
    yield found
    yield Statement("said", "name", "Person", "Di", "test")

def rows():
    yield {"id": "row", "name": ["Ed", "Eddy"], "born": "1980"}

def failing():
    yield from entities()
    raise ConnectionError(f"No answer for {os.environ['CRAWLER_ACCESS']}")
"""


def test_every_kind_of_source_through_the_cli_while_some_fail_and_no_secret_shows(
    lake, site, tmp_path, monkeypatch, caplog
):
    for name, value in {"TOKEN": "s3cr3t/+tok", "CRAWLER_ACCESS": "s3cr3t-crawler", "SITE": site.url}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "list.yml").write_text(
        RULES.replace('"entities"', '"csv_url": "https://me:s3cr3t@example.org/a.csv", "entities"')
    )
    (tmp_path / "crawler.py").write_text(CRAWLER)
    (tmp_path / "in").mkdir()
    for name in ("a", "b", "~$a"):
        (tmp_path / f"in/{name}.csv").write_text(table({name: name}))
    site.serve("/all.zip", zipped({"README.txt": "Read me", "data/list.csv": table({"zipped": "Z"})}))
    site.serve("/s3cr3t/+tok", lines(entity("partner", name="Pa")))
    site.serve("/feed", "<all><person id='xml'><name>X</name><born>1990</born></person></all>")
    with servers.site() as other:
        other.serve(
            "/elsewhere", '{"self": "/api?key=s3cr3t%2F%2Btok", "data": [{"id": 7, "name": "J", "born": null}]}'
        )
        site.serve("/api", "", 302, Location=f"{other.url}/elsewhere")
        dataset = with_sources(
            lake,
            tmp_path,
            down={"url": f"http://me:${{CRAWLER_ACCESS}}@127.0.0.1:{servers.free_port()}/a?x=${{TOKEN}}", "retries": 1},
            crashing={"python": "crawler.py:failing"},
            unset={"url": "${NOT_SET_ANYWHERE}"},
            partner={"url": "${SITE}/${TOKEN}"},
            api={"url": "${SITE}/api", "headers": {"X-Key": "${TOKEN}"}, "records": "data", "mapping": "list.yml"},
            feed={"url": "${SITE}/feed?key=${TOKEN}", "records": "//person", "mapping": "list.yml"},
            packed={"url": "${SITE}/all.zip", "member": "*.csv", "mapping": "list.yml"},
            sheets={"path": "in/*.csv", "mapping": "list.yml"},
            site={"python": "crawler.py:entities"},
            rows={"python": "crawler.py:rows", "mapping": "list.yml"},
        )
        done = lakehouse(lake, "--project", tmp_path / "project.yml", "refresh", "test", check=False)
        assert "X-Key" not in other.requests[0].headers and site.requests[1].headers["X-Key"] == "s3cr3t/+tok"
        with caplog.at_level(logging.DEBUG):
            again = dataset.refresh(check=False)
    errors = [line.partition("refreshed: ")[2] for line in done.stderr.splitlines() if line.startswith("Error")]
    assert done.returncode == 1 and errors[1:] == [
        "crawler.py:failing failed in line 17: ConnectionError: No answer for ${CRAWLER_ACCESS}.",
        "The variable NOT_SET_ANYWHERE is not set: export it where this runs.",
    ]
    assert errors[0].endswith("could not be fetched: no connection could be made.")
    assert sorted(current(dataset)) == ["7", "a", "b", "crawled", "partner", "row", "said", "xml", "zipped"]
    assert not any(each.written for each in again)
    count = len(site.requests)
    assert len(dataset.make().warnings) == 3 and len(site.requests) == count
    assert "s3cr3t" not in done.stderr + caplog.text + str(again) and not holders(lake, "s3cr3t")
    assert not holders(lake, str(tmp_path)) and not dataset.index()["document_count"]


@pytest.mark.parametrize(
    "source, message",
    [
        ({"list": {"mapping": "m.yml"}}, "sources.test.list: a source needs exactly one of"),
        ({"list": {"url": "http://a", "shedule": "@daily"}}, "shedule: there is no such setting"),
        ({"list": {"url": "http://a", "schedule": "monthly"}}, "as for cron"),
        ({"list": {"database": "a.sqlite"}}, "needs a `mapping`"),
        ({"list": {"python": "crawler.py"}}, "FILE:FUNCTION"),
        ({"import": {"path": "a"}}, "would replace all plain imports"),
        ({"ingest": {"path": "a"}}, "is reserved"),
        ({"a-b": {"path": "a"}, "a_b": {"path": "a"}}, "too much like another"),
    ],
)
def test_a_mistake_in_the_project_file_is_named(lake, tmp_path, source, message):
    with pytest.raises(InvalidInput, match=message):
        with_sources(lake, tmp_path, **source)


def test_a_lake_alone_fetches_nothing(lake, listed):
    listed.refresh()
    with pytest.raises(NotFound, match="has no sources"):
        Lake(lake.uri).dataset("test").refresh()


def test_map_with_a_source_takes_over_its_origin_and_then_keeps_imports_out(dataset, tmp_path):
    dataset.import_entities([entity("a", name="Ann"), entity("b", name="Bo")], "list")
    first_seen = dataset.get("a").first_seen
    assert map_table(dataset, tmp_path, "id,name\na,Ann\nc,Cy\n") == {"a": {"name": ["Ann"]}, "c": {"name": ["Cy"]}}
    assert dataset.get("a").first_seen == first_seen
    with pytest.raises(InvalidInput, match="is a named source"):
        dataset.import_entities([entity("d")], "list")
    with pytest.raises(InvalidInput, match="pass --allow-shrink"):
        map_table(dataset, tmp_path, "id,name\n")
    assert map_table(dataset, tmp_path, "id,name\n", allow_shrink=True) == {}


@pytest.mark.parametrize("step", ["statements.translog.Translog.commit", "statements.rejects.Rejects.report"])
def test_a_crash_around_the_commit_is_finished_by_the_next_build(listed, site, monkeypatch, step):
    listed.refresh()
    build(listed, "sourced")
    site.serve("/list.csv", WHOLE)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(f"lakehouse_assets.{step}", lambda *_, **__: 1 / 0)
        listed.refresh()
    assert listed.project.run("sourced", listed.folder).is_stale
    build(listed, "sourced")
    assert "new" in current(listed)
    site.serve("/list.csv", table(PEOPLE))
    listed.refresh()
    assert names(listed) == PEOPLE and len(listed.editions()["list"]) == 3


def test_editions_stay_until_their_source_or_their_history_goes(listed, site):
    listed.refresh()
    site.serve("/list.csv", WHOLE)
    listed.refresh()
    listed.delete("p1")
    assert listed.refresh(force=True)[0].written.added == 0 and "p1" not in current(listed)
    assert listed.gc(grace_days=0) == []
    configure(listed, "history_days: 0")
    listed.gc(delete=True, grace_days=0)
    assert [file.checksum for file in listed.files()] == [listed.editions()["list"][-1].files[0].checksum]

    storage, key = listed.folder.storage, "sources/list/editions.json"
    for damage in (lambda: storage.write(key, b"{"), lambda: storage.delete([key])):
        damage()
        with pytest.raises(Damaged, match=r"editions\.json"):
            listed.gc(delete=True, grace_days=0)
        assert key in checks(build(listed, "sourced"))["editions_read"].summary and key in listed.verify()[0]
        listed.refresh()
        assert not checks(build(listed, "sourced"))["editions_read"].failures and not listed.verify()

    listed.delete_origin("list")
    build(listed, "sourced", force=True)
    listed.gc(delete=True, grace_days=0)
    assert (current(listed), listed.editions(), list(listed.files())) == ({}, {}, [])


@pytest.mark.parametrize("any_lake", ["moto"], indirect=True)
def test_a_purge_finds_the_editions_that_said_it_and_no_refresh_brings_it_back(any_lake, tmp_path):
    (tmp_path / "list.yml").write_text(
        json.dumps({"queries": [query(properties={"name": {"template": "{{a}} {{b}}"}, "country": "c"})]})
    )
    dataset = with_sources(any_lake, tmp_path, list={"path": "list.csv", "mapping": "list.yml"})
    for rows in ("", "x,Quixote,Atlantis,Zebulon\n"):
        (tmp_path / "list.csv").write_text(f"id,b,c,a\nkept,Lee,de,Ann\n{rows}")
        dataset.refresh()
    done = dataset.purge("x", with_sources=True)
    assert len(done.sources) == 1 and not done.traces and not holders(any_lake, "Quixote")
    assert len(list(dataset.files())) == 1 and not dataset.problems()
    version = Translog(dataset.folder).version
    assert dataset.refresh()[0].written is None and Translog(dataset.folder).version == version
    configure(dataset, "lookups: {type.country: {options: [{match: de, value: at}]}}")
    assert "its edition was purged" in checks(build(dataset, "sourced"))["lookups"].summary
    (tmp_path / "list.csv").write_text(f"id,b,c,a\nkept,Li,de,Ann\n{rows}")
    dataset.refresh()
    assert names(dataset) == {"kept": "Ann Li"}
    dataset.delete_origin("list")
    assert len(dataset.purge("kept", with_sources=True).sources) == 2 and not list(dataset.files())
