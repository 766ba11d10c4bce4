"""The indexer against a real OpenSearch."""

import base64
import json
import shutil
from pathlib import Path
from uuid import uuid4

import pytest

from lakehouse_assets.errors import LakeError
from lakehouse_assets.search import bulk, indexer
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.exports.consumers import opensearch
from lakehouse_assets_tests.support import configure, entity, exported, lakehouse, publish

ODD_IDS = ["a/b?c=d#e", "../_all", "_search", "with space", "Путин", "x" * 600]


@pytest.fixture(scope="module")
def server():
    with opensearch.started() as started:
        yield started


@pytest.fixture
def dataset(lake, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH_ITEMS", 10)
    dataset = lake.dataset(f"d{uuid4().hex}")
    release(dataset, range(30))
    return dataset


def release(dataset, numbers, name="Person"):
    people = [entity(f"p{number}", name=f"{name} {number}", birthDate="1970") for number in numbers]
    dataset.import_entities(people, replace=True, allow_shrink=True)
    publish(dataset)


def alias(dataset):
    return f"lakehouse-{dataset.name}"


def assert_mirrors(server, dataset):
    expected = {id: {k: v for k, v in found.items() if k != "last_seen"} for id, found in exported(dataset).items()}
    assert server.documents(alias(dataset)) == expected
    assert len(server.indexes(alias(dataset))) == 1


def test_a_server_killed_and_restarted_mid_load_ends_with_exactly_the_export(server, dataset, monkeypatch):
    release(dataset, range(100))
    sent, send = [], bulk.send

    def crash_on_the_fifth(*arguments):
        sent.append(arguments)
        if len(sent) == 5:
            server.kill()
            server.start(wait=False)
        send(*arguments)

    monkeypatch.setattr(bulk, "send", crash_on_the_fifth)
    assert indexer.update(dataset.folder, server.url).is_full_load
    assert len(sent) == 10
    assert_mirrors(server, dataset)


def test_a_full_load_is_followed_by_deltas_with_deletes_whatever_the_ids(server, dataset):
    dataset.import_entities([entity(id, name="Odd") for id in ODD_IDS])
    publish(dataset)
    assert indexer.update(dataset.folder, server.url).is_full_load
    assert_mirrors(server, dataset)
    release(dataset, range(10, 40))
    release(dataset, range(10, 35), "Renamed")
    indexed = indexer.update(dataset.folder, server.url)
    assert (indexed.is_full_load, indexed.changes) == (False, 26 + 30)
    assert_mirrors(server, dataset)
    assert not indexer.update(dataset.folder, server.url).is_changed


def test_the_server_finds_names_across_scripts_and_by_parent_schema(server, dataset):
    dataset.import_entities([entity("v", name="Владимир Путин"), entity("d", "Pages", bodyText="Herr Müller zahlt")])
    publish(dataset)
    indexer.update(dataset.folder, server.url)
    for query, id in (("putin", "v"), ("muller", "d"), ("schemata:Document", "d")):
        assert list(server.documents(alias(dataset), {"query_string": {"query": query}})) == [id]


def test_requests_and_items_that_are_turned_away_are_sent_again(server, dataset):
    bulks = []

    def busy(request, body, forward):
        if not request.path.endswith("_bulk"):
            return forward(body)
        lines = body.splitlines(keepends=True)
        bulks.append(len(lines) // 2)
        if len(bulks) <= 2 or len(lines) > 10:
            return (429 if len(bulks) <= 2 else 413), {}
        if len(lines) == 2:
            return forward(body)
        status, reply = forward(b"".join(lines[2:]))
        return status, {"items": [{"index": {"status": 429, "error": {"type": "rejected"}}}, *reply["items"]]}

    with opensearch.proxy(server.url, busy) as url:
        indexer.update(dataset.folder, url)
    assert bulks[:7] == [10, 10, 10, 5, 1, 5, 1]
    assert_mirrors(server, dataset)


def test_a_refused_entity_fails_the_update_until_the_server_takes_it(server, dataset):
    configure(dataset, f"search: {{url: '{server.url}'}}")
    indexer.keep_up(dataset.folder)
    release(dataset, range(31))
    server.ask("PUT", f"{alias(dataset)}/_settings", {"index.blocks.write": True})
    with pytest.raises(LakeError, match=r'refused the entity "p30" \(cluster_block'):
        indexer.keep_up(dataset.folder)
    server.ask("PUT", f"{alias(dataset)}/_settings", {"index.blocks.write": False})
    dataset.make()
    assert_mirrors(server, dataset)


def test_readers_keep_the_old_index_until_a_full_load_is_whole(server, dataset):
    indexer.update(dataset.folder, server.url)
    before, bulks = server.documents(alias(dataset)), []
    release(dataset, range(50), "Renamed")
    dataset.folder.storage.delete(dataset.folder.storage.keys("exports/deltas"))

    def fail_the_second(request, body, forward):
        bulks.extend([body] * request.path.endswith("_bulk"))
        return (200, {"items": []}) if len(bulks) == 2 else forward(body)

    with opensearch.proxy(server.url, fail_the_second) as url, pytest.raises(LakeError, match="0 of 10"):
        indexer.update(dataset.folder, url)
    assert server.documents(alias(dataset)) == before
    assert indexer.update(dataset.folder, server.url).is_full_load
    assert_mirrors(server, dataset)


def test_an_index_that_lost_documents_is_loaded_again(server, dataset):
    indexer.update(dataset.folder, server.url)
    server.ask("DELETE", f"{alias(dataset)}/_doc/p1")
    assert indexer.update(dataset.folder, server.url).is_full_load
    assert_mirrors(server, dataset)


def test_an_index_that_is_not_ours_is_left_alone(server, dataset):
    server.ask("PUT", f"{alias(dataset)}/_doc/1?refresh", {"id": "theirs"})
    with pytest.raises(LakeError, match="left alone"):
        indexer.update(dataset.folder, server.url)
    indexer.erase(dataset.folder)
    assert list(server.documents(alias(dataset))) == ["theirs"]


def test_erase_replaces_the_index_but_not_from_a_renamed_copy(server, lake, dataset):
    indexer.update(dataset.folder, server.url)
    old = server.indexes(alias(dataset))
    shutil.copytree(dataset.folder.storage.uri, Path(lake.uri) / "copy")
    indexer.erase(lake.dataset("copy").folder)
    assert server.indexes(alias(dataset)) == old
    release(dataset, range(20))
    indexer.erase(dataset.folder)
    assert server.indexes(alias(dataset)) != old
    assert_mirrors(server, dataset)


def test_erase_drops_the_index_if_there_is_no_export_to_load(server, dataset):
    indexer.update(dataset.folder, server.url)
    dataset.folder.storage.delete(["entities.ftm.json"])
    indexer.erase(dataset.folder)
    assert server.indexes(alias(dataset)) == []


def test_a_purged_entity_is_in_no_index(server, dataset):
    indexer.update(dataset.folder, server.url)
    assert [hit.id for hit in dataset.search("person 17")] == ["p17"]
    dataset.purge("p17")
    assert "p17" not in server.documents(alias(dataset))
    assert_mirrors(server, dataset)
    assert dataset.search("person 17") == []


def test_erase_fails_while_a_server_is_away_and_its_next_update_is_a_full_load(server, dataset, monkeypatch):
    monkeypatch.setenv("LAKEHOUSE_SEARCH_PATIENCE", "2")
    with opensearch.proxy(server.url, lambda _, body, forward: forward(body)) as url:
        indexer.update(dataset.folder, url)
    with pytest.raises(LakeError, match=r"may still hold erased text.*can't be reached"):
        indexer.erase(dataset.folder)
    assert indexer.update(dataset.folder, server.url).is_full_load


def test_credentials_reach_the_server_and_nothing_else(server, lake, dataset, monkeypatch):
    def guard(request, body, forward):
        is_known = request.headers["Authorization"] == "Basic " + base64.b64encode(b"ann:s3cret/x").decode()
        return forward(body) if is_known else (401, {})

    with opensearch.proxy(server.url, guard) as url:
        login = url.replace("//", "//ann:s3cret%2Fx@")
        done = lakehouse(lake, "index", dataset.name, "--url", login)
        assert "loaded in full" in done.stderr
        assert "s3cret" not in done.stdout + done.stderr
        monkeypatch.setenv("LAKEHOUSE_SEARCH_AUTH", login.replace(url.rpartition(":")[2], "9"))
        with pytest.raises(LakeError, match="refused the login"):
            indexer.update(dataset.folder, url)
        monkeypatch.setenv("LAKEHOUSE_SEARCH_AUTH", login)
        indexer.erase(dataset.folder)
    assert not [path for path in Path(lake.uri).rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]
    assert_mirrors(server, dataset)


@pytest.mark.parametrize("form", ["http://a:s3cret@{}", "http://a:s3cret/x@{}", "a:s3cret@{}", "http://a:1#s3cret@{}"])
def test_an_error_about_the_url_never_shows_the_password(dataset, monkeypatch, caplog, form):
    monkeypatch.setenv("LAKEHOUSE_SEARCH_PATIENCE", "0")
    with pytest.raises(LakeError) as raised:
        indexer.update(dataset.folder, form.format(f"127.0.0.1:{servers.free_port()}"))
    assert "s3cret" not in json.dumps([str(raised.value), caplog.text])


def test_an_index_follows_a_rename_and_goes_with_its_dataset(server, lake, dataset):
    indexer.update(dataset.folder, server.url)
    lake.rename(dataset.name, f"{dataset.name}_new")
    renamed = lake.dataset(f"{dataset.name}_new")
    assert_mirrors(server, renamed)
    assert not server.indexes(alias(dataset))
    lake.remove(renamed.name)
    assert not server.indexes(alias(renamed))
