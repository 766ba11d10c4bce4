import hashlib
import json
import os
import random
import shutil
import tempfile
import zlib
from datetime import datetime

import pyarrow as pa
import pytest
from followthemoney import Statement

from lakehouse_assets import Exporter, Lake, Project
from lakehouse_assets.entities import name_choice
from lakehouse_assets_tests.faults import failing_after
from lakehouse_assets_tests.support import configure, current, entity, exported, publish

IDS = ["a", 'b"', "c,1", "d\\", "e\ne", "Q5", "f", "ü", "z"]
TEXTS = ["Ann", "Bo", 'say "hi"\n"\nz,z,name', "x\n" * 200, "Ива́н"]
START = [entity(f"{letter}{number}", name="Old", birthDate="1970") for letter in "bk" for number in range(9)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("lakehouse_assets.exports.blocks.BLOCK_BYTES", 500)
    monkeypatch.setattr("lakehouse_assets.exports.reuse._CHUNK_BYTES", 300)
    monkeypatch.setattr("lakehouse_assets.statements.files._SPARSE_ROWS", 0)


def content(dataset, item):
    packed = {"gz": "gzip", "zst": "zstd"}.get(item["path"].rpartition(".")[2])
    stored = dataset.folder.storage.read(item["path"])
    assert hashlib.sha1(stored).hexdigest() == item["checksum"]
    data = pa.input_stream(pa.py_buffer(stored), packed).read()
    return graph_rows(data.decode()) if "graph" in item["name"] else data


def graph_rows(text):
    """Batches follow the blocks, so only the rows are compared, and that the nodes come first."""
    batches = [line.removeprefix("UNWIND [").rpartition("] AS row ") for line in text.split("\n")[1:-1]]
    is_node = [clause.startswith("MERGE (n:Entity {id: row.id})") for *_, clause in batches]
    assert is_node == sorted(is_node, reverse=True)
    whole = (batch for batch in batches if "ON CREATE" not in batch[2])
    return sorted((clause, row) for rows, _, clause in whole for row in rows[1:-1].split("}, {"))


def outcome(dataset, build):
    counts = {facet: +counts for facet, counts in build.counts.facets.items() if facet not in ("blocks", "changes")}
    return (
        {item["name"]: content(dataset, item) for item in dataset.index()["resources"]},
        {facet: found for facet, found in counts.items() if found},
        {kind: found for kind, found in build.counts.examples.items() if found},
        dataset.index()["version"],
    )


def is_reused(dataset):
    """Publish, and make sure that rendering everything, in a copy of the lake, gives the same."""
    build = publish(dataset)
    with tempfile.TemporaryDirectory() as folder:
        twin = Lake(shutil.copytree(dataset.folder.lake.storage.uri, f"{folder}/lake"), dataset.project)
        twin = twin.dataset(dataset.name)
        assert outcome(dataset, build) == outcome(twin, publish(twin, force=True))
    return build.swept is None or build.swept.rendered < build.counts.entity_count


class Names(Exporter):
    name, path, header = "names", "exports/names.txt", b"names\n"

    def render(self, entities):
        assert {each["id"] for each in entities if each["properties"]} == set(entities.values["canonical_id"])
        return "".join(f"{each['caption']}\n" for each in entities)

    def finish(self, summary):
        return [b"%d in all" % summary.counts.entity_count]


def something(rng):
    id_, text, other = rng.choice(IDS), rng.choice(TEXTS), rng.choice(IDS)
    return rng.choice(
        [
            entity(
                id_, name=text, birthDate=rng.choice(["1960", "1970", "1980"]), nationality=rng.choice(["de", "fr"])
            ),
            entity(id_, "Company", name=text, parent=other),
            entity(id_, "Ownership", owner=other, asset=rng.choice(IDS)),
            entity(id_, rng.choice(["Folder", "Pages"]), fileName=text, parent=other),
            Statement(id_, "name", "Person", text, "test", external=True),
            Statement(id_, "alias", "Person", text, "test", canonical_id=f"NK-{other}"),
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("BLOCK_SEEDS", "3"))))
def test_reused_blocks_give_the_exports_of_a_full_build(tmp_path, monkeypatch, seed):
    rng, dataset = random.Random(seed), Lake(tmp_path, Project(exporters=[Names()])).dataset("test")
    monkeypatch.setattr("lakehouse_assets.exports.changed.MOST_CHANGED", 0.9)
    if seed % 2:
        monkeypatch.setattr("lakehouse_assets.statements.ranges.RANGE_BYTES", 2000)
    configure(dataset, f"publish: {{graph: true, compression: {['null', 'zstd', 'gzip'][seed % 3]}}}")
    dataset.import_entities(START)
    before, reused = {}, []
    for _ in range(10):
        one, other = rng.sample(IDS, 2)
        action = rng.choice(["add", "add", "replace", "delete", "merge"])
        if action == "delete" and dataset.get(one):
            dataset.delete(one)
        elif action == "merge" and dataset.get(one) and dataset.get(other) and dataset.get(one) != dataset.get(other):
            dataset.decide(one, other, "positive")
        else:
            given = [something(rng) for _ in range(3)]
            dataset.import_entities(given, rng.choice("xy"), replace=action == "replace", allow_shrink=True)
        version = (dataset.index() or {}).get("version")
        reused.append(is_reused(dataset))
        found = map(json.loads, content(dataset, dataset.index()["resources"][0]).splitlines())
        now = {data["id"]: data | {"last_seen": ""} for data in found}
        assert (dataset.index()["version"] != version) == (now != before)
        if now != before:
            assert dataset.versions()[-1].changes == {
                "ADD": len(now.keys() - before.keys()),
                "MOD": sum(before[id_] != now[id_] for id_ in now.keys() & before.keys()),
                "DEL": len(before.keys() - now.keys()),
            }
        before = now
    assert sum(reused) >= 7


def test_entities_that_refer_to_a_changed_one_are_rendered_too(dataset):
    dataset.import_entities([*START, entity("o", "Ownership", owner="b0", asset="late")])
    assert publish(dataset).counts["findings"]["dangling_references"] == 1
    dataset.import_entities([entity("late", "Company")])
    assert is_reused(dataset)
    assert publish(dataset).counts["findings"]["dangling_references"] == 0
    dataset.decide("b0", "k0", "positive")
    assert is_reused(dataset)
    assert exported(dataset)["o"]["properties"]["owner"] == [dataset.get("k0").id]
    dataset.decide("b0", "k0", "negative")
    is_reused(dataset)
    assert exported(dataset)["o"]["properties"]["owner"] == ["b0"]


def test_a_lost_extreme_or_example_gives_way_to_the_next(dataset):
    loose = [entity(f"o{number:02}", "Ownership", owner="gone") for number in range(12)]
    dataset.import_entities([*START, *loose, entity("eldest", birthDate="1900")])
    publish(dataset)
    for id_ in ("o11", "o00", "eldest", "b0"):
        dataset.delete(id_)
        assert is_reused(dataset)


@pytest.mark.parametrize("key", ["entities.ftm.json", "exports/statements.csv", "entities/hashes/last.counts.parquet"])
def test_silent_damage_is_not_carried_into_the_next_version(dataset, key):
    dataset.import_entities(START)
    publish(dataset)
    path = dataset.folder.storage.locate(key)
    stat, content = os.stat(path), dataset.folder.storage.read(key)
    with open(path, "r+b") as file:
        file.write(content.replace(b"Person", b"Parson"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    dataset.import_entities([entity("new")])
    assert not is_reused(dataset)


def test_the_last_build_may_be_gone(dataset, monkeypatch):
    dataset.import_entities(START)
    publish(dataset)
    losses = [
        lambda: dataset.folder.storage.delete(["tags/lakehouse/exports/report.json"]),
        lambda: dataset.folder.storage.delete(["exports/statements.csv"]),
        lambda: dataset.folder.storage.write(f"entities/hashes/{dataset.index()['version']}.documents.parquet", b"?"),
        lambda: dataset.folder.storage.delete(["entities/hashes/last.pieces.parquet"]),
        lambda: configure(dataset, "publish: {graph: true}"),
        lambda: configure(dataset, "{}") or monkeypatch.setattr("lakehouse_assets.exports.plan.renderer", list),
    ]
    for number, lose in enumerate(losses):
        dataset.import_entities([entity(f"new{number}")])
        lose()
        assert not is_reused(dataset)


def test_a_build_that_stopped_at_any_write_does_not_spoil_the_next(dataset):
    dataset.import_entities(START)
    publish(dataset)
    for writes in range(1, 28, 3):
        dataset.import_entities([entity(f"cut{writes}")])
        with failing_after(writes):
            publish(dataset)
        dataset.import_entities([entity(f"next{writes}")])
        is_reused(dataset)
        assert {f"cut{writes}", f"next{writes}"} <= exported(dataset).keys()


@pytest.mark.parametrize("any_lake", ["disk", "moto"], indirect=True)
def test_a_small_change_renders_a_small_share_of_the_entities(any_dataset, monkeypatch):
    dataset = any_dataset
    monkeypatch.setattr("lakehouse_assets.exports.blocks.BLOCK_BYTES", 5000)
    monkeypatch.setattr("lakehouse_assets.exports.reuse._CHUNK_BYTES", 100_000)
    configure(dataset, "publish: {graph: true, compression: zstd}")
    many = [entity(f"{number:04}", name="Old") for number in range(4000)]
    dataset.import_entities(many)
    assert publish(dataset).swept.rendered == 4000
    dataset.import_entities([entity(f"{number}000a", name="New") for number in range(5)])
    assert 5 < (build := publish(dataset)).swept.rendered < 200
    assert outcome(dataset, build) == outcome(dataset, publish(dataset, force=True))
    dataset.import_entities(many)
    assert publish(dataset).swept.rendered == 4005


def test_entities_that_are_only_seen_again_keep_their_version(dataset, monkeypatch):
    dataset.import_entities(START)
    publish(dataset)
    monkeypatch.setattr("lakehouse_assets.clock.now", lambda: datetime(2100, 1, 1))
    dataset.import_entities(START, replace=True)
    publish(dataset)
    assert len(dataset.versions()) == 1
    assert {found["last_seen"] for found in exported(dataset).values()} == {"2100-01-01T00:00:00"}
    dataset.compact(history_days=0)
    assert len(current(dataset, at=dataset.index()["version"])) == len(START)
    dataset.folder.storage.delete(dataset.folder.storage.keys("entities/hashes"))
    dataset.import_entities([entity("new")])
    publish(dataset)
    assert dataset.versions()[-1].changes == {"ADD": 1, "MOD": 0, "DEL": 0}


def test_a_collection_reuses_its_blocks_after_a_change_in_a_child(tmp_path):
    lake = Lake(tmp_path)
    lake.dataset("one").import_entities(START)
    lake.dataset("two").import_entities(START[:1])
    configure(everything := lake.dataset("all"), "children: [one, two]")
    lake.make()
    lake.dataset("two").import_entities([entity("k1", alias="New")])
    publish(lake.dataset("two"))
    assert is_reused(everything)
    assert exported(everything)["k1"]["datasets"] == ["one", "two"]


def test_a_caption_is_chosen_again_only_if_its_names_have_changed(dataset, monkeypatch):
    asked, pick = [], name_choice.pick
    monkeypatch.setattr(name_choice, "pick", lambda names: asked.extend(names) or pick(names))
    people = [entity(id, name=["Iwan Petrow", "Ivan Petrov", "Иван Петров"]) for id in "ab"]
    dataset.import_entities(people)
    publish(dataset)
    dataset.import_entities([people[0], entity("b", name=["Bo Ek", "BO EK"])], replace=True)
    assert publish(dataset).swept.rendered == 2
    assert [sorted(values) for values, _ in asked[2:]] == [["BO EK", "Bo Ek"]]
    assert [found["caption"] for found in exported(dataset).values()] == [dataset.get(id).caption for id in "ab"]


def test_a_compressed_export_stays_valid_when_it_is_emptied_and_filled_again(dataset):
    configure(dataset, "publish: {compression: gzip}")
    for given in ([], START[:1], [], START[:1]):
        dataset.import_entities(given, replace=True, allow_shrink=True)
        publish(dataset)
        stored = dataset.folder.storage.read("entities.ftm.json.gz")
        # zlib stops after the first member.
        assert len(zlib.decompress(stored, wbits=31).splitlines()) == len(given)
