"""A lake that an earlier release wrote opens whole, and goes on working."""

import json
import tarfile
from pathlib import Path

import pytest

from lakehouse_assets import Lake
from lakehouse_assets_tests.faults import follow, without
from lakehouse_assets_tests.formats import answers
from lakehouse_assets_tests.support import current, entity, exported

pytestmark = pytest.mark.parametrize("kept", sorted(Path(__file__).parent.glob("*.tar.gz")), ids=lambda path: path.name)


@pytest.fixture
def given(kept, tmp_path):
    with tarfile.open(kept) as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "answers.json").read_text())


def test_it_gives_the_same_answers_now_and_at_every_point_in_its_history(given, tmp_path):
    lake = Lake(tmp_path / "lake")
    assert answers.present(lake) == given["present"]
    assert answers.past(lake, given["past"]) == given["past"]


def test_it_is_written_to_and_built_and_keeps_its_past(given, tmp_path):
    lake = Lake(tmp_path / "lake")
    fetched = {name: (exported(lake.dataset(name)), lake.dataset(name).index()["version"]) for name in lake.names()}
    before = {name: current(lake.dataset(name)) for name in lake.names()}
    lake.make()
    # Its documents are read again, and gain only these.
    after = {name: without(current(lake.dataset(name)), "ancestors", "processingAgent") for name in lake.names()}
    assert after == before and all(it.has("processingAgent") for it in lake.dataset("leak").entities("PlainText"))

    people = lake.dataset("people")
    written = people.import_entities([entity("ann", name="Ann Lee"), entity("new", name="Nia")], "survey:2026")
    assert (written.added, written.unchanged) == (2, 2)
    people.import_entities([entity("erased", name="Zoe Quillfeather")], "list")
    people.undo()
    people.decide("acme-1", "acme-2", "negative")
    people.compact()
    lake.make()
    now = exported(people)
    assert sorted(now) == ["acme-1", "acme-2", "ann", "bo", "cy", "di", "made", "new", "nord", "owns"]
    assert now["ann"]["properties"] == {"birthDate": ["1970"], "name": ["Ann Lee"], "nationality": ["se"]}
    assert [hit.id for hit in people.search("Nia")] == ["new"]
    assert "new" in exported(lake.dataset("everything"))
    for dataset in map(lake.dataset, lake.names()):
        assert follow(dataset, *fetched[dataset.name]) == without(exported(dataset), "last_seen")
        assert (dataset.verify(), dataset.gc(grace_days=0), dataset.is_published()) == ([], [], True)
    some = {name: dict(list(points.items())[::3]) for name, points in given["past"].items()}
    assert answers.past(lake, some) == some


def test_a_folder_that_it_built_under_a_new_name_does_not_double_its_statements(given, tmp_path):
    folder = (tmp_path / "lake/people").rename(tmp_path / "lake/renamed")
    index = json.loads((folder / "index.json").read_text())
    (folder / "index.json").write_text(json.dumps(index | {"name": "renamed"}))
    dataset = Lake(tmp_path / "lake").dataset("renamed")
    assert dataset.import_entities([entity("ann", name="Ann Lee")], "survey:2026").added == 0
    assert dataset.get("ann").datasets == {"renamed"}
