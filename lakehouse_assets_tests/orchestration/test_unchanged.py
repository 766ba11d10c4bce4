"""`make` starts no run for a dataset in which nothing has changed, and misses nothing by that."""

import pytest

from lakehouse_assets import Check, Lake, LakeError, Project, Stage
from lakehouse_assets.orchestration import make
from lakehouse_assets_tests.support import configure, entity, exported


@pytest.fixture
def runs(monkeypatch):
    """Builds all, and gives the datasets that got a run."""
    started, run = [], make._Runner.run
    monkeypatch.setattr(
        make._Runner, "run", lambda self, label, *more: started.append(label) or run(self, label, *more)
    )

    def build(lake, **options):
        started.clear()
        build.made = lake.make(**options)
        return [label for label in started if label != "catalog"]

    return build


@pytest.mark.parametrize("any_lake", ["disk", "moto"], indirect=True)
def test_only_a_dataset_that_has_changed_gets_a_run_and_warnings_are_given_again(any_lake, runs):
    one, two = any_lake.dataset("one"), any_lake.dataset("two")
    one.import_entities([entity("o", "Ownership", owner="gone")])
    two.import_entities([entity("a")])
    assert runs(any_lake) == ["one", "two"]
    first = runs.made
    assert runs(any_lake) == [] and runs.made == first and "gone" in first.warnings[0]
    two.import_entities([entity("b")])
    any_lake.folder.storage.delete(["index.json"])
    assert runs(any_lake) == ["two"]
    assert [entry["entity_count"] for entry in any_lake.catalog()["datasets"]] == [1, 2]


def test_a_change_by_any_other_hand_gets_a_run(lake, dataset, runs):
    storage = dataset.folder.storage
    dataset.import_entities([entity("a"), entity("b")])
    lake.folder.storage.write("config.yml", b"shared_judgements: true")
    lake.dataset("other").import_entities([entity("c")])
    configure(dataset, "ingest: {extract: false}")
    runs(lake)
    blob = "archive/86/f7/e4/86f7e437faa5a7fce15d1ddcb9eaeaea377667b8/blob"
    for change in (
        lambda: storage.delete(["exports/statistics.json"]),
        lambda: storage.write("entities/statements/origin=x/new.json", b'{"id": "d", "schema": "Person"}'),
        lambda: storage.write(blob, b"a"),
        lambda: lake.dataset("other").decide("a", "c", "positive"),
    ):
        change()
        assert "test" in runs(lake)
        assert runs(lake) == []
    assert len(exported(dataset)) == 4 and storage.stat("exports/statistics.json")

    storage.write("exports/statistics.json", b"mine")
    assert runs(lake) == ["test"] and "is now" in str(runs.made.warnings)
    assert runs(lake) == ["test"] and runs(lake) == [] and "is now" not in str(runs.made.warnings)
    assert runs(lake, force=True) == ["other", "test"]

    lake.folder.storage.write(judged := next(lake.folder.storage.keys("resolver/judgements")), b"")
    for _ in range(2):
        with pytest.raises(LakeError, match=judged):
            lake.make("test")


def test_a_stage_with_checks_of_its_own_is_asked_each_time(tmp_path, runs):
    class Late(Stage):
        name, writes_statements, checks, examples = "late", False, {"age": "The list is recent."}, []

        def work(self, run, task):
            return None

        def evaluate(self, run):
            yield Check("age", self.examples, "The list is old.")

    lake = Lake(tmp_path, Project([stage := Late()]))
    lake.dataset("test").import_entities([entity("a")])
    assert not lake.make().warnings
    stage.examples = ["list"]
    assert lake.make().warnings == ["test: The list is old."]
