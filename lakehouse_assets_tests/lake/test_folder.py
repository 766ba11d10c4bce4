import pytest

from lakehouse_assets import InvalidInput, Lake, NotFound
from lakehouse_assets_tests.support import configure, entity


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "Upper", "a-b", "a__b", "versions", "tags", ".LOCK", "a\n"])
def test_a_dataset_name_cannot_escape_or_be_reserved(lake, name):
    with pytest.raises(InvalidInput):
        lake.dataset(name)


@pytest.mark.parametrize("origin", ["", "..", "a/b", "a=b", "%2e", "analyze", "Ingest", "mapping-x", "edit-me", "a\n"])
def test_an_origin_cannot_escape_or_be_reserved(dataset, origin):
    with pytest.raises(InvalidInput):
        dataset.import_entities([entity("a")], origin)
    assert not dataset.folder.exists()


@pytest.mark.parametrize("key", ["format.json", "test/format.json"])
def test_a_newer_format_is_refused(lake, dataset, key):
    dataset.import_entities([entity("a")])
    assert lake.folder.storage.read_json(key) == {"version": 2}
    lake.folder.storage.write_json(key, {"version": 3})
    with pytest.raises(InvalidInput, match=r"format version 3.*upgrade"):
        Lake(lake.uri).dataset("test")


def test_a_missing_dataset_names_those_that_exist(lake, dataset):
    dataset.import_entities([entity("a")])
    with pytest.raises(NotFound, match="it has test"):
        lake.dataset("tset").get("a")


def test_a_lake_works_under_any_folder_name(tmp_path):
    dataset = Lake(tmp_path / "my lake [1] 100% ü's #?*").dataset("test")
    dataset.import_entities([entity("a")], "crawl:1")
    dataset.make()
    assert dataset.sql("SELECT id, origin FROM entities").rows() == [("a", ["crawl:1"])]


@pytest.mark.parametrize(
    "text, message",
    [
        ("title: [", "line 1: this is not valid YAML"),
        ("- a", "key: value"),
        ("title: A\ntitle: B", "line 2.*given twice"),
        ("asertions: {}", 'write "assertions"'),
        ("publihs: {catalog: false}", 'write "publish"'),
        ("hiden: true", 'write "hidden"'),
        ("catalog: false", '"catalog" has no effect here: write `publish: {catalog'),
        ("private: true", '"private" has no effect here'),
        ("min: {entity_count: 4}", "write `assertions: {min"),
        ("shared_judgements: true", "the lake's config.yml"),
        ("publisher: {name: Us, catalog: false}", '"catalog" has no effect under "publisher"'),
        ("config: {publish: {graph: true}}", '"publish" has no effect under "config"'),
        ("publish: {catalogue: false}", "publish.catalogue: there is no such setting"),
        ("a: " + "[" * 100 + "]" * 100, "nests deeper"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "expands"),
        ("a: &a [*a]", "expands"),
        ("#" * 3_000_000, "larger than"),
        ("a: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
    ids=lambda value: "",
)
def test_a_bad_config_is_refused_with_its_cause(dataset, text, message):
    configure(dataset, text)
    with pytest.raises(InvalidInput, match=f"test/config.yml.*{message}"):
        dataset.folder.config()
