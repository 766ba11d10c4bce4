"""Each kind of file in a built lake is damaged in each way. The exports stay the same, or the lake names the file."""

import os
import random
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from lakehouse_assets import Damaged, Lake, LakeError
from lakehouse_assets.exports import catalog
from lakehouse_assets_tests import kills
from lakehouse_assets_tests.faults import follow, without
from lakehouse_assets_tests.support import configure, current, entity, exported, lakehouse, publish

EXPORTS = ["entities.ftm.json", "exports/statements.csv", "exports/statistics.json", "exports/documents.csv"]
# Any change to these is an edit, as far as anyone can tell. A mapping's removal is how it is taken away.
EDITABLE = {"config.yml": {"remove", "empty"}, "mapping.yml": {"empty"}}
INPUTS = re.compile(
    r"entities/(translog/(origin|deletion|_delta_log/\d+\.json)|statements|history|erased)|judgements/|releases"
)
DERIVED = re.compile(r"tags/|hashes/|analysis/|exports/")
THOROUGH = bool(os.environ.get("LAKEHOUSE_TEST_THOROUGH"))


def flip(content, rng):
    place = rng.randrange(len(content))
    return content[:place] + bytes([content[place] ^ 1 << rng.randrange(8)]) + content[place + 1 :]


DAMAGE = {
    "remove": None,
    "empty": lambda content, rng: b"",
    "cut": lambda content, rng: content[: rng.randrange(len(content))],
    "flip": flip,
}


def damage(path, how, rng=None):
    if how == "remove":
        path.unlink()
    else:
        path.write_bytes(DAMAGE[how](path.read_bytes(), rng or random.Random(1)))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """With a checkpoint, a cut log, history, a deletion vector, a merge, an edit, a table, a document and an index."""
    folder = tmp_path_factory.mktemp("built")
    lake = Lake(folder / "lake")
    dataset = lake.dataset("test")
    dataset.import_entities([entity("erased", name="Zed"), entity("a", name="Ann", wings="2"), entity("b", name="Bo")])
    lake.folder.storage.write("config.yml", b"shared_judgements: true")
    configure(dataset, "publish: {catalog: true}\npublic_url: https://example.org/test")
    (folder / "t.csv").write_text("id,name\n1,Firm\n")
    (folder / "m.yml").write_text(kills.MAPPING)
    (folder / "memo.txt").write_text("Angela Merkel wrote to the Firm.")
    dataset.map(folder / "t.csv", folder / "m.yml")
    dataset.add(folder / "memo.txt")
    dataset.purge("erased")
    dataset.decide("a", "b", "positive")
    lake.folder.storage.write("config.yml", b"shared_judgements: false")
    for number in range(18):
        dataset.import_entities([entity(f"p{number}", name=f"N{number}")], "many")
    dataset.decide("p1", "p2", "positive")
    lake.folder.storage.write("config.yml", b"shared_judgements: true")
    dataset.make()
    dataset.compact()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lakehouse_assets.statements.amendments._TINY_PART_ROWS", 2)
        dataset.delete("p3")
    dataset.search("Ann")
    dataset.make()
    assert dataset.verify() == []
    return folder / "lake"


def kinds(root):
    """The first and the last file of each kind."""
    found = {}
    for path in sorted(path for path in root.rglob("*") if path.is_file() and path.stat().st_size):
        key = path.relative_to(root).as_posix()
        if not re.search(r"jobs/runs|versions/\d{4}/", key):
            kind = re.sub(r"origin=[^/]+|(/[0-9a-f]{2}){3}/|[0-9a-f]{16,}|\d{8}[\dT]*(-[a-z]{3})?", "*", key)
            found.setdefault(kind, []).append(key)
    return {kind: sorted({keys[0], keys[-1]}) for kind, keys in found.items()}


def served(dataset):
    return [dataset.folder.storage.read(key) for key in EXPORTS]


def build(lake):
    """As `make`, for the files that only publishing reads."""
    publish(lake.dataset("test"))
    with lake.folder.lock("catalog") as lease:
        catalog.of(lake.folder, lease).publish()


def trial(built, root, key, how, rng, is_changed):
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(built, root)
    dataset = Lake(root).dataset("test")
    before, old, version = served(dataset), exported(dataset), dataset.index()["version"]
    if is_changed:
        dataset.import_entities([entity("new")], "late")
    damage(root / key, how, rng)
    try:
        lake = Lake(root)
        dataset = lake.dataset("test")
        faults = dataset.verify()
        is_staged = re.search("archive|mapping|analy|search|ingested|links|resolver.json|settled", key)
        lake.make() if is_staged or THOROUGH else build(lake)
    except LakeError as error:
        assert key in str(error) or key.removeprefix("test/") in str(error)
        # A mapping that is broken, or lacks its table, keeps its statements, and the rest is published.
        is_mapping = key.endswith(("/blob", "/mapping.yml"))
        assert (is_changed and is_mapping) or [(root / "test" / path).read_bytes() for path in EXPORTS] == before
        assert not is_mapping or old.items() <= exported(dataset).items()
        if INPUTS.search(key) and "manifests" not in key:
            assert any(key in fault for fault in faults)
            with pytest.raises(Damaged):
                dataset.gc(delete=True, grace_days=0)
        return "refused"
    assert not INPUTS.search(key) or "manifests" in key or "stamps" in key
    now = exported(dataset)
    assert now.keys() - old.keys() == ({"new"} if is_changed else set())
    assert {id: now[id] for id in old} == old if is_changed else served(dataset) == before
    assert [(entry["name"], entry["entity_count"]) for entry in lake.catalog()["datasets"]] == [("test", len(now))]
    listed = dataset.folder.storage.read_json("exports/delta.json")["versions"]
    assert follow(dataset, old, version) == without(now, "last_seen") or not listed
    assert all(dataset.folder.storage.read(url.removeprefix("https://example.org/test/")) for url in listed.values())
    assert all("/blob" in fault for fault in dataset.verify())
    assert "search" not in key or [hit.caption for hit in dataset.search("N5")] == ["N5"]
    return "rebuilt"


@pytest.mark.parametrize("how", DAMAGE)
def test_damage_gives_the_same_exports_or_a_refusal_that_names_the_file(built, tmp_path, how):
    rng, outcomes = random.Random(how + os.environ.get("LAKEHOUSE_TEST_THOROUGH", "")), []
    for number, (kind, keys) in enumerate(kinds(built).items(), list(DAMAGE).index(how)):
        # The short form damages a file that the lake can make again in two of the four ways.
        if number % 2 and not THOROUGH and DERIVED.search(kind):
            continue
        if how in EDITABLE.get(kind.rpartition("/")[2], DAMAGE):
            for key in keys if THOROUGH or "_delta_log" in kind else [rng.choice(keys)]:
                for is_changed in (False, True) if THOROUGH else [rng.random() < 0.5]:
                    try:
                        outcomes.append(trial(built, tmp_path / "lake", key, how, rng, is_changed))
                    except BaseException as error:
                        error.add_note(f"{how} {key}, with a change: {is_changed}")
                        raise
    assert outcomes.count("refused") > 10 and outcomes.count("rebuilt") > 20


@pytest.fixture
def two_imports(any_dataset):
    for id in "ab":
        any_dataset.import_entities([entity(id, name=id.upper())], id)
    any_dataset.import_entities([entity("c", name="C")], "a")
    any_dataset.decide("a", "c", "positive")
    publish(any_dataset)
    return any_dataset


@pytest.mark.parametrize(
    "any_lake, lost",
    [
        ("disk", ["entities/translog/_delta_log"]),
        ("disk", ["entities", "versions/manifests"]),
        ("minio", ["entities", "versions/manifests"]),
        ("disk", ["resolver", "versions/manifests"]),
    ],
    indirect=["any_lake"],
)
def test_whole_folders_that_are_gone_are_missed_even_if_their_manifests_went_too(two_imports, lost):
    storage, before = two_imports.folder.storage, served(two_imports)
    storage.delete([key for folder in lost for key in storage.keys(folder)])
    name = r"\.ijson is missing" if "resolver" in lost else r"00003\.json is missing"
    assert re.search(name, " ".join(two_imports.verify()))
    for refused in (lambda: publish(two_imports), lambda: two_imports.gc(delete=True, grace_days=0)):
        with pytest.raises(Damaged, match="json is missing"):
            refused()
    assert served(two_imports) == before


def test_a_lost_commit_that_was_never_released_is_not_written_over(dataset):
    for id in "ab":
        dataset.import_entities([entity(id)])
    dataset.folder.storage.delete(["entities/translog/_delta_log/00000000000000000002.json"])
    with pytest.raises(Damaged, match=r"00002\.json is missing"):
        dataset.import_entities([entity("c")])


def test_a_bit_that_rots_in_silence_is_found_when_its_file_is_read(dataset):
    dataset.import_entities([entity("a", name="Ann")])
    [path] = Path(dataset.folder.storage.uri).glob("entities/statements/*/*")
    stat = path.stat()
    damage(path, "flip")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    for reading in (lambda: dataset.get("a"), lambda: publish(dataset)):
        with pytest.raises(Damaged, match=f"{path.name} is not as it was written"):
            reading()


@pytest.mark.parametrize(
    "pattern", ["entities/translog/_delta_log/*.json", "resolver/judgements/*", "entities/statements/*/*"]
)
@pytest.mark.parametrize("how", ["remove", "empty"])
def test_damage_to_a_lake_of_format_1_is_not_recorded_as_its_content(tmp_path, pattern, how):
    with tarfile.open(Path(__file__).parent.parent / "formats/1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    dataset = Lake(tmp_path / "lake").dataset("people")
    damage(path := max((tmp_path / "lake/people").glob(pattern)), how)
    assert path.name in " ".join(dataset.verify())
    with pytest.raises(Damaged, match=path.name):
        publish(dataset)


@pytest.mark.parametrize(
    "any_lake, pattern, left",
    [
        ("disk", "entities/translog/_delta_log/*3.json", [["A"], ["B"]]),
        ("minio", "entities/translog/_delta_log/*3.json", [["A"], ["B"]]),
        ("disk", "entities/translog/_delta_log/*", []),
        ("disk", "entities/translog/origin=b/*", [["A", "C"]]),
        ("disk", "entities/statements/origin=b/*", [["A", "C"]]),
        ("disk", "resolver/judgements/*", [["A"], ["B"], ["C"]]),
        ("disk", "versions/releases.json", [["A", "C"], ["B"]]),
    ],
    indirect=["any_lake"],
)
def test_repair_keeps_what_is_whole_and_publishes_nothing_until_told(two_imports, pattern, left):
    dataset, storage = two_imports, two_imports.folder.storage
    before, old, version = served(dataset), exported(dataset), dataset.index()["version"]
    for key in [key for key in storage.keys("") if Path(key).match(pattern)]:
        storage.write(key, b"damaged")
    assert dataset.repair(dry_run=True).losses == (losses := dataset.repair().losses) != []
    assert (dataset.verify(), dataset.repair().faults) == ([], []), losses
    assert sorted(properties["name"] for properties in current(dataset).values()) == left
    with pytest.raises(LakeError, match="it was repaired"):
        dataset.make()
    assert served(dataset) == before
    dataset.import_entities([entity("b", name="B")], "b")
    dataset.import_entities([entity(id, name=id.upper()) for id in "ac"], "a")
    dataset.decide("a", "c", "positive")
    publish(dataset, force=True)
    assert sorted(data["properties"]["name"] for data in exported(dataset).values()) == [["A", "C"], ["B"]]
    assert follow(dataset, old, version) == without(exported(dataset), "last_seen")
    assert (dataset.verify(), dataset.gc(grace_days=0)) == ([], [])


def test_the_commands_name_the_damage_and_the_way_on(lake, dataset):
    for id in "ab":
        dataset.import_entities([entity(id)])
    dataset.make()
    dataset.folder.storage.write(key := "entities/translog/_delta_log/00000000000000000002.json", b"")
    for command in ("verify", "make", "gc"):
        failed = lakehouse(lake, command, "test", check=False)
        assert (failed.returncode, key in failed.stderr, "lakehouse repair" in failed.stderr) == (1, True, True)
    assert "The commits after version 1 of the translog are lost" in lakehouse(lake, "repair", "test").stderr
    assert "1 entity" in lakehouse(lake, "make", "test", "--force").stderr


def test_repair_names_the_loss_of_the_whole_store_and_its_versions(dataset):
    dataset.import_entities([entity("a")])
    publish(dataset)
    dataset.folder.storage.delete(
        [key for name in ("entities", "versions") for key in dataset.folder.storage.keys(name)]
    )
    assert "All commits of the translog are lost" in " ".join(dataset.repair().losses)


def test_what_a_lost_edit_kept_out_comes_back_at_the_repair(dataset):
    dataset.import_entities([entity("a"), entity("b")])
    dataset.delete("b", user="nora")
    dataset.folder.storage.delete(dataset.folder.storage.keys("entities/statements/origin=edit-nora"))
    dataset.repair()
    assert (list(current(dataset)), dataset.edits(), dataset.verify()) == (["a", "b"], [], [])


def test_shared_judgements_that_are_copied_in_from_another_lake_are_no_damage(tmp_path):
    for name in ("old", "new"):
        dataset = Lake(tmp_path / name).dataset(name)
        dataset.import_entities([entity(f"{name}-{id}") for id in "ab"])
        (tmp_path / name / "config.yml").write_text("shared_judgements: true")
        dataset.decide(f"{name}-a", f"{name}-b", "positive")
        publish(dataset)
    for folder in ("old", "resolver"):
        shutil.copytree(tmp_path / "old" / folder, tmp_path / "new" / folder, dirs_exist_ok=True)
    for dataset in map(Lake(tmp_path / "new").dataset, ["old", "new"]):
        publish(dataset)
        assert (len(exported(dataset)), dataset.verify()) == (1, [])


def test_repair_works_out_a_lost_deletion_vector(dataset):
    people = [entity(f"p{number:02}", name="N") for number in range(30)]
    for given in (people, people[:8], [people[0], people[20]]):
        dataset.import_entities(given)
    dataset.delete("p01", "p25")
    before, storage = dataset.statements().collect(), dataset.folder.storage
    storage.delete(key for key in storage.keys("entities/translog") if "deletion_vector" in key)
    assert not [loss for loss in dataset.repair().losses if "loses" in loss]
    assert dataset.statements().collect().equals(before) and dataset.verify() == []


def test_repair_lets_go_of_a_lost_file_that_only_rows_under_a_vector_name(dataset):
    storage, batches = dataset.folder.storage, [[entity(f"p{n}{end}") for end in "ab"] for n in range(7)]
    dataset.import_entities(batches[0])
    [first] = storage.keys("entities/statements")
    for given in [*batches[1:], batches[0]]:
        dataset.import_entities(given)
    storage.write(first, b"cut")
    assert "loses 2 statements" in dataset.repair().losses[0]
    assert dataset.verify() == [] and len(current(dataset)) == 12
    with pytest.raises(LakeError, match="if a repair lost it"):
        dataset.purge("p0a")
