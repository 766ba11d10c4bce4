import os
import random

import pytest
from followthemoney import Statement

from lakehouse_assets import Lake
from lakehouse_assets_tests.faults import failing_after
from lakehouse_assets_tests.support import configure, entity, exported, publish

IDS = ["a", 'b"', "c,1", "d\\", "e\ne", "Q5", "f", "ü", "z"]
TEXTS = ["Ann", "Bo", 'say "hi"\n"\nz,z,name', "x\n" * 200, "Ива́н"]
FILES = ["entities.ftm.json", "exports/statements.csv", "exports/statistics.json", "exports/documents.csv"]
START = [entity(f"{letter}{number}", name="Old", birthDate="1970") for letter in "bk" for number in range(3)]


@pytest.fixture(autouse=True)
def patch_small_datasets(monkeypatch):
    monkeypatch.setattr("lakehouse_assets.exports.affected.ROWS_PER_ENTITY", 1)
    monkeypatch.setattr("lakehouse_assets.exports.splice.BLOCK_BYTES", 300)
    monkeypatch.setattr("lakehouse_assets.statements.files._SPARSE_ROWS", 0)


def outcome(dataset, build):
    counts = {facet: +counts for facet, counts in build.counts.facets.items() if facet not in ("holders", "changes")}
    return (
        [dataset.folder.storage.read(key) for key in FILES],
        {facet: found for facet, found in counts.items() if found},
        {kind: found for kind, found in build.counts.examples.items() if found},
        dataset.index()["version"],
    )


def is_patched(dataset):
    """Publish, and make sure that a sweep gives the same."""
    build = publish(dataset)
    assert outcome(dataset, build) == outcome(dataset, publish(dataset, force=True))
    return build.swept is None or build.swept.is_patch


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


@pytest.mark.parametrize("seed", range(int(os.environ.get("PATCH_SEEDS", "3"))))
def test_patched_exports_are_those_of_a_sweep(dataset, seed):
    rng = random.Random(seed)
    dataset.import_entities(START)
    before, patched = {}, []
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
        patched.append(is_patched(dataset))
        now = {id_: data | {"last_seen": ""} for id_, data in exported(dataset).items()}
        if dataset.index()["version"] != version:
            assert dataset.versions()[-1].changes == {
                "ADD": len(now.keys() - before.keys()),
                "MOD": sum(before[id_] != now[id_] for id_ in now.keys() & before.keys()),
                "DEL": len(before.keys() - now.keys()),
            }
        before = now
    assert sum(patched) >= 3


def test_entities_that_refer_to_a_changed_one_are_patched_too(dataset):
    dataset.import_entities([*START, entity("o", "Ownership", owner="b0", asset="late")])
    assert publish(dataset).counts["findings"]["dangling_references"] == 1
    dataset.import_entities([entity("late", "Company")])
    assert is_patched(dataset)
    assert publish(dataset).counts["findings"]["dangling_references"] == 0
    dataset.decide("b0", "k0", "positive")
    assert is_patched(dataset)
    assert exported(dataset)["o"]["properties"]["owner"] == [dataset.get("k0").id]
    dataset.decide("b0", "k0", "negative")
    is_patched(dataset)
    assert exported(dataset)["o"]["properties"]["owner"] == ["b0"]


def test_a_lost_extreme_or_example_takes_a_sweep(dataset):
    loose = [entity(f"o{number:02}", "Ownership", owner="gone") for number in range(12)]
    dataset.import_entities([*START, *loose, entity("eldest", birthDate="1900")])
    publish(dataset)
    for id_, expected in (("o11", True), ("o00", False), ("eldest", False), ("b0", True)):
        dataset.delete(id_)
        assert is_patched(dataset) == expected


@pytest.mark.parametrize("key", FILES[:2])
def test_silent_damage_is_not_carried_into_the_next_version(dataset, key):
    dataset.import_entities(START)
    publish(dataset)
    path = dataset.folder.storage.locate(key)
    stat, content = os.stat(path), dataset.folder.storage.read(key)
    with open(path, "r+b") as file:
        file.write(content.replace(b"Old", b"Odd", 1))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    dataset.import_entities([entity("new")])
    assert not is_patched(dataset)


def test_what_a_patch_starts_from_may_be_gone(dataset, monkeypatch):
    dataset.import_entities(START)
    publish(dataset)
    losses = [
        lambda: dataset.folder.storage.delete(["tags/lakehouse/exports/report.json"]),
        lambda: dataset.folder.storage.delete(["exports/statements.csv"]),
        lambda: dataset.folder.storage.write(f"entities/hashes/{dataset.index()['version']}.documents.parquet", b"?"),
        lambda: configure(dataset, "publish: {graph: true}"),
        lambda: configure(dataset, "{}") or monkeypatch.setattr("lakehouse_assets.exports.plan.renderer", list),
    ]
    for number, lose in enumerate(losses):
        dataset.import_entities([entity(f"new{number}")])
        lose()
        assert not is_patched(dataset)


def test_a_patch_that_stopped_at_any_write_does_not_spoil_the_next(dataset):
    dataset.import_entities(START)
    publish(dataset)
    for writes in range(1, 18, 2):
        dataset.import_entities([entity(f"cut{writes}")])
        with failing_after(writes):
            publish(dataset)
        dataset.import_entities([entity(f"next{writes}")])
        is_patched(dataset)
        assert {f"cut{writes}", f"next{writes}"} <= exported(dataset).keys()


def test_a_large_change_takes_a_sweep(dataset, monkeypatch):
    monkeypatch.setattr("lakehouse_assets.exports.affected.MOST_ENTITIES", 5)
    monkeypatch.setattr("lakehouse_assets.statements.ranges.RANGE_BYTES", 2000)
    dataset.import_entities(START)
    publish(dataset)
    for given, expected in ((START[:5], True), (START, False), ([entity("long", notes="x" * 9000)], False)):
        dataset.import_entities(given)
        assert is_patched(dataset) == expected


def test_a_collection_is_patched_for_a_change_in_a_child(tmp_path):
    lake = Lake(tmp_path)
    lake.dataset("one").import_entities(START)
    lake.dataset("two").import_entities(START[:1])
    configure(everything := lake.dataset("all"), "children: [one, two]")
    lake.make()
    lake.dataset("two").import_entities([entity("k1", alias="New")])
    publish(lake.dataset("two"))
    assert is_patched(everything)
    assert exported(everything)["k1"]["datasets"] == ["one", "two"]
