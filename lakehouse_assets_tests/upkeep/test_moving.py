"""Renaming and removing datasets, with all that refers to them."""

import dagster as dg
import pytest

from lakehouse_assets import InvalidInput
from lakehouse_assets.lake.storage.s3 import S3Storage
from lakehouse_assets.orchestration import partitions, ui
from lakehouse_assets.upkeep import mentions
from lakehouse_assets_tests.support import configure, current, entity, exported, lakehouse, map_table, publish


def listed(lake):
    return [entry["name"] for entry in lake.catalog()["datasets"]]


@pytest.mark.parametrize(
    "text, renamed, removed",
    [
        ("children: [a, old] # both\n", 'children: [a, "010"] # both\n', "children: [a] # both\n"),
        ("# old\nscopes:\n- old # x\n- a # y\n", '# old\nscopes:\n- "010" # x\n- a # y\n', "# old\nscopes:\n- a # y\n"),
        (
            "analyze:\n  known_from:\n    - 'old'\n# z\n",
            'analyze:\n  known_from:\n    - "010"\n# z\n',
            "analyze:\n  known_from: []\n# z\n",
        ),
        ("title: old\ntags: [old]\nchildren: [older]\n", None, None),
    ],
)
def test_only_the_name_changes_in_a_config(lake, dataset, text, renamed, removed):
    configure(dataset, text)
    found = (mentions.planned(lake.folder, "old", new).get("test") for new in ("010", None))
    assert [content and content.decode() for content in found] == [renamed, removed]


def test_rename_and_rm_take_care_of_collections_the_catalog_and_dagster(lake, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    old, other, both = map(lake.dataset, ("old", "other", "both"))
    map_table(old, tmp_path, "id,name\na,Ann\n")
    other.import_entities([entity("b", name="Bo")])
    configure(both, "children: [old, other]")
    lake.make()
    first_seen, _ = exported(old)["a"]["first_seen"], old.search("ann")
    ui.home_of(lake.folder).mkdir(parents=True)
    with dg.DagsterInstance.from_config(str(ui.home_of(lake.folder))) as instance:
        instance.add_dynamic_partitions(partitions.NAME, ["old"])
        with pytest.raises(InvalidInput, match='There is a dataset "other" already'):
            lake.rename("old", "other")

        assert lake.rename("old", "new").rebuild == ["new", "both"]
        new = lake.dataset("new")
        assert lake.names() == listed(lake) == ["both", "new", "other"] and new.index()["title"] == "new"
        assert [(it["datasets"], it["first_seen"]) for it in (exported(new)["a"], exported(both)["a"])] == 2 * [
            (["new"], first_seen)
        ]
        assert [hit.id for hit in new.search("ann")] == ["a"] and new.verify() == []
        assert instance.get_dynamic_partitions(partitions.NAME) == ["new"]
        assert len(map_table(new, tmp_path, "id,name\na,Ann\nc,Cy\n")) == len(new.editions()["list"]) == 2

        declined = lakehouse(lake, "rm", "new", input="", check=False)
        assert declined.returncode == 1 and "both/config.yml" in declined.stderr and "new" in lake.names()
        lakehouse(lake, "rm", "new", input="y\n")
        assert lake.names() == listed(lake) == ["both", "other"] and list(exported(both)) == ["b"]
        assert not instance.get_dynamic_partitions(partitions.NAME) and not list(
            lake.folder.storage.keys(".staging/new")
        )


def test_the_ids_of_a_removed_private_dataset_stay_private(lake):
    lake.folder.storage.write("config.yml", b"shared_judgements: true")
    public, private = lake.dataset("public"), lake.dataset("private")
    public.import_entities([entity("a", name="Ann")])
    private.import_entities([entity("informant-1", name="Ann")])
    configure(private, "publish: {catalog: false}")
    private.decide("a", "informant-1", "positive")
    lake.remove("private")
    publish(public)
    assert "informant" not in str(exported(public)) and exported(public)


@pytest.mark.parametrize("any_lake", ["moto"], indirect=True)
def test_a_rename_on_s3_that_broke_off_is_taken_up_again(any_lake, monkeypatch):
    (old := any_lake.dataset("old")).import_entities([entity("a", name="Ann")])
    configure(old, "publish: {catalog: false}")
    copy, delete = S3Storage.copy, S3Storage.delete

    def copy_some(self, key, target):
        copy(self, key, target) if ".parquet" not in key else 1 / 0

    def delete_some(self, keys):
        delete(self, keys := list(keys))
        assert "format.json" not in keys

    for name, broken in (("copy", copy_some), ("delete", delete_some)):
        with monkeypatch.context() as patch, pytest.raises((ZeroDivisionError, AssertionError)):
            patch.setattr(S3Storage, name, broken)
            any_lake.rename("old", "new")
        assert any_lake.dataset("new").folder.config().publish.catalog is False
    any_lake.rename("old", "new")
    assert any_lake.names() == ["new"] and current(any_lake.dataset("new")) == {"a": {"name": ["Ann"]}}
    any_lake.remove("new")
    assert any_lake.names() == []
