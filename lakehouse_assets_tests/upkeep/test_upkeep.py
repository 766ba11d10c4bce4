import io
import shutil

import polars as pl
import pytest

from lakehouse_assets import Lake, NotFound, clock
from lakehouse_assets_tests import kills
from lakehouse_assets_tests.support import configure, current, entity, exported, lakehouse, lines, publish

NAME = "Zoë Quillfeather"
MAPPING = """queries: [{entities: {
  p: {schema: Person, id_column: id, properties: {name: {column: name}, birthDate: {column: born}}},
  pay: {schema: Payment, key: id, properties: {payer: {entity: p}}}}}]"""


def holders(lake, word):
    """The files that have the word in them, parquet decoded."""
    found = []
    for key in lake.folder.storage.keys(""):
        content = lake.folder.storage.read(key)
        if key.endswith(".parquet"):
            content += str(pl.read_parquet(io.BytesIO(content)).rows()).encode()
        found += [key] if word.lower().encode() in content.lower() else []
    return found


def test_compaction_leaves_a_self_contained_snapshot_and_the_same_exports(dataset):
    for number in range(5):
        dataset.import_entities([entity(f"p{number}", name=f"N{number}")])
    dataset.delete("p0")
    publish(dataset)
    before = exported(dataset)
    done = dataset.compact()
    assert (done.files_before, done.files_after) == (6, 1)
    rows = pl.read_parquet(dataset.folder.storage.locate("entities/statements/*/*.parquet"))
    assert rows.select("id", "first_seen").rows() == dataset.statements().select("id", "first_seen").collect().rows()
    publish(dataset)
    assert exported(dataset) == before
    assert dataset.history("p0").filter(prop="name")["status"].item() == "withheld"


def test_a_retention_forgets_old_history_and_changes_no_entity(any_lake, any_dataset, monkeypatch):
    any_dataset.import_entities([entity("a", name=["Ann", "Forgotten"])])
    early = clock.now()
    any_dataset.import_entities([entity("a", name="Ann")], replace=True)
    before = any_dataset.get("a").last_change
    any_dataset.compact(history_days=1)
    assert current(any_dataset, early) == {"a": {"name": ["Ann", "Forgotten"]}}
    any_dataset.compact(history_days=0)
    assert (holders(any_lake, "Forgotten"), any_dataset.get("a").last_change) == ([], before)
    with pytest.raises(NotFound, match="removed by `compact`"):
        any_dataset.get("a", at=early)
    any_dataset.import_entities([entity("b")])
    assert (list(current(any_dataset)), any_dataset.gc(grace_days=0)) == (["a", "b"], [])


def test_a_shared_blob_goes_with_its_last_document_and_only_when_told(any_dataset, tmp_path):
    for name in ("one.txt", "two.txt"):
        (tmp_path / name).write_text("The same text.")
        any_dataset.add(tmp_path / name)
    configure(any_dataset, "analyze: {enabled: false}")
    assert any_dataset.gc(delete=True, grace_days=0) == []
    any_dataset.make()
    one, two = any_dataset.files()
    any_dataset.delete(one.id)
    assert any_dataset.gc(delete=True, grace_days=0) == []
    any_dataset.delete(two.id)
    assert any_dataset.gc(delete=True) == []
    assert len(any_dataset.gc(grace_days=0)) == 4
    assert any_dataset.text(one.checksum) == "The same text."
    any_dataset.gc(delete=True, grace_days=0)
    assert list(any_dataset.folder.storage.keys("archive")) == []


def test_gc_takes_our_orphans_and_no_one_elses_file(dataset, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.import_entities([entity("a", name="Old")])
    early = clock.now()
    dataset.import_entities([entity("a", name="New")], replace=True)
    orphans = [
        f"entities/statements/origin=import/lakehouse-{'0' * 32}.parquet",
        "entities/translog/origin=import/part-0.parquet",
    ]
    for key in [*orphans, "entities/statements/origin=import/theirs.parquet"]:
        dataset.folder.storage.write(key, b"x")
    assert dataset.gc() == []
    assert sorted(item.path for item in dataset.gc(delete=True, grace_days=0)) == orphans
    assert current(dataset, early) == {"a": {"name": ["Old"]}}


def test_after_a_purge_the_name_is_in_no_file(any_lake, any_dataset, tmp_path):
    dataset, storage = any_dataset, any_dataset.folder.storage
    (tmp_path / "t.csv").write_text(f"id,name,born\nsrc-7,{NAME},never\nkeep,Kim Keeper,1970\n")
    (tmp_path / "m.yml").write_text(MAPPING)
    (tmp_path / "memo.txt").write_text(f"We met {NAME} in Berlin last week, and talked about the accounts.")
    (tmp_path / "other.txt").write_text("Kim Keeper has nothing to hide from anyone.")
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.add(tmp_path / "memo.txt", tmp_path / "other.txt")
    storage.write(
        "entities/statements/origin=drop/a.json", lines(entity("twin", name=NAME, wings="2"), entity("z")).encode()
    )
    configure(dataset, "publish: {graph: true}")
    configure(any_lake.dataset("all"), "children: [test]")
    dataset.make()
    dataset.decide("src-7", "twin", "positive")
    any_lake.make()
    assert dataset.search("quillfeather")

    done = dataset.purge("twin", with_sources=True)
    assert [source.split("/")[0].split()[0] for source in done.sources] == ["document", "archive", "entities"]
    assert holders(any_lake, "Quillfeather") == holders(any_lake, "src-7") == []
    assert {"keep", "z"} <= set(exported(any_lake.dataset("all")))
    assert [file.name for file in dataset.files()] == ["other.txt"]
    assert dataset.verify() == []


def test_a_source_that_still_holds_the_purged_is_named_and_can_be_removed_later(lake, dataset, tmp_path):
    (tmp_path / "t.csv").write_text(f"id,name,born\nsrc-7,{NAME},\nkeep,Kim Keeper,1970\n")
    (tmp_path / "m.yml").write_text(MAPPING)
    checksum = dataset.map(tmp_path / "t.csv", tmp_path / "m.yml").checksum
    dataset.import_entities([entity("memo", "PlainText", bodyText=f"{NAME} called.")])
    dataset.import_entities([entity("friend", notes=f"Knows {NAME}")])
    dataset.make()
    told = lakehouse(lake, "purge", "test", "src-7").stderr
    assert f"{checksum}/blob: --with-sources" in told
    assert "the entity friend" in told
    dataset.make(force=True)
    assert dataset.get("src-7") is None
    dataset.purge("src-7", "friend", with_sources=True)
    assert holders(lake, "Quillfeather") == []
    assert dataset.get("keep")
    with pytest.raises(NotFound, match="never had"):
        dataset.purge("typo")


def test_a_short_name_erases_only_documents_that_have_it_as_a_word(dataset):
    texts = {"also": "Also, all is well.", "word": "Ask Al.", "wrapped": "J. (Al)\nO'Neil <x> wrote"}
    dataset.import_entities(entity(id, "PlainText", bodyText=text) for id, text in texts.items())
    dataset.import_entities([entity("p", name="Al"), entity("q", name="J. (Al) O'Neil <x>")])
    configure(dataset, "analyze: {enabled: false}")
    assert dataset.purge("q", with_sources=True).sources == ["document wrapped"]
    assert dataset.purge("p", with_sources=True).sources == ["document word"]
    assert list(current(dataset)) == ["also"]


def test_verify_finds_each_kind_of_damage(any_dataset, tmp_path):
    (tmp_path / "a.txt").write_text("text")
    any_dataset.add(tmp_path / "a.txt")
    for origin in ("one", "two", "three"):
        any_dataset.import_entities([entity("a", name="Ann")], origin)
    publish(any_dataset)
    assert any_dataset.verify() == []
    storage = any_dataset.folder.storage
    storage.write(next(key for key in storage.keys("archive") if key.endswith("blob")), b"texT")
    storage.write("entities.ftm.json", storage.read("entities.ftm.json").replace(b"Ann", b"Amy"))
    storage.delete([*storage.keys("entities/translog/origin=one"), *storage.keys("entities/statements/origin=two")])
    [key] = storage.keys("entities/statements/origin=three")
    pl.read_parquet(storage.read(key)).with_columns(value=pl.lit("Amy")).write_parquet(forged := io.BytesIO())
    storage.write(key, forged.getvalue())
    faults = "\n".join(any_dataset.verify())
    for expected in ("blob does not match", "entities.ftm.json is not", "origin=one", "origin=two", "origin=three"):
        assert expected in faults


def test_a_copied_dataset_folder_builds_with_nothing_reprocessed(dataset, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,Firm\n")
    (tmp_path / "m.yml").write_text(kills.MAPPING)
    (tmp_path / "a.txt").write_text("Angela Merkel wrote to the Firm.")
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    dataset.add(tmp_path / "a.txt")
    dataset.make()
    assert holders(Lake(dataset.folder.lake.storage.uri), str(tmp_path)) == []
    shutil.copytree(dataset.folder.storage.uri, tmp_path / "other/test", copy_function=shutil.copy)
    copy = Lake(tmp_path / "other").dataset("test")

    def files():
        return {
            entry.key: entry.stamp for entry in copy.folder.storage.entries("") if not entry.key.startswith("tags/")
        }

    before = files()
    copy.make()
    assert (files(), copy.index()) == (before, dataset.index())
