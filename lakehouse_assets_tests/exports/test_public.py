"""Nothing but what the allow-list lets through is in any file that is served."""

import io
import json
import shutil

import pytest

from lakehouse_assets import Damaged, LakeError
from lakehouse_assets.lake.logins import without_logins
from lakehouse_assets.resolver import judgements
from lakehouse_assets_tests.support import configure, entity, exported, publish


def served(lake, *names):
    keys = [key for name in names for key in lake.folder.storage.keys(f"{name}/exports")]
    keys += ["index.json", *(f"{name}/{file}" for name in names for file in ("index.json", "entities.ftm.json"))]
    return b"".join(lake.folder.storage.read(key) or b"" for key in keys).decode()


def listed(lake):
    return [entry["name"] for entry in lake.catalog()["datasets"]]


def test_only_known_metadata_is_published_and_never_with_a_login(lake, dataset):
    dataset.import_entities([entity("a")])
    lake.folder.storage.write("config.yml", b"title: Ours\ntoken: SECRET1\nurl: https://u:SECRET2@example.org/")
    configure(
        dataset,
        """
        title: Register
        config: {api_key: SECRET3}
        description: From ftp://SECRET4@example.org/a and https://example.org/b?api_key=SECRET5&page=2
        publisher: {name: Us, url: "https://u:SECRET6@example.org/", password: SECRET7}
        data: {url: "postgresql://u:SECRET8@db/x", format: SQL, headers: {Authorization: SECRET9}}
        resources: [{name: more.csv, url: "https://u:SECRET0@example.org/more.csv", path: SECRET}]
        delta_url: https://example.org/SECRET
        """,
    )
    made = dataset.make()
    assert "SECRET" not in served(lake, "test")
    index = dataset.index()
    assert index["description"] == "From ftp://example.org/a and https://example.org/b?page=2"
    assert (index["publisher"], index["data"]["format"]) == ({"name": "Us", "url": "https://example.org/"}, "SQL")
    assert index["resources"][-1] == {"name": "more.csv", "url": "https://example.org/more.csv"}
    assert "not published: config, publisher.password, data.headers, resources.path." in made.warnings[0]
    assert dataset.verify() == []


@pytest.mark.parametrize(
    "text, expected",
    [
        ("https://me@x.org:p@ss@example.org/", "https://example.org/"),
        ("https://user:pa/ss@example.org/a", "https://example.org/a"),
        ("https://example.org/a?X-Amz-Signature=abc", "https://example.org/a"),
        ("https://jo@corp.com:pa/ss@example.org/f", "https://example.org/f"),
        ("[It](https://example.org/?token=a). More.", "[It](https://example.org/). More."),
        ("http://intranet:8080/people/@jane", None),
        ("https://u@example.org:8080/?to=ann@example.org", "https://example.org:8080/?to=ann@example.org"),
        ("https://u:123/ss@example.org/", "https://example.org/"),
        ("https://example.org/?clientSecret=a&AWSAccessKeyId=b&apikey=c&q=1", "https://example.org/?q=1"),
        ("https://example.org/?q=1&amp;authToken=a#access_token=b", "https://example.org/?q=1"),
        ("https://example.org/?user=u&pass=p", "https://example.org/"),
        ("jdbc:sqlserver://db;user=u;password=p;encrypt=true", "jdbc:sqlserver://db;encrypt=true"),
        ("https://example.org/citations?user=7&author=Ann&bypass=1", None),
        ("https://example.org:8080/@ann?monkey=1&keys=2 or ann@example.org", None),
    ],
)
def test_a_url_loses_its_login_and_nothing_else(text, expected):
    assert without_logins(text) == (expected or text)


def test_an_index_that_is_older_than_the_allow_list_passes_through_it(lake):
    lake.dataset("old").folder.storage.write_json("index.json", {"name": "old", "title": "Old", "config": "SECRET"})
    lake.dataset("new").import_entities([entity("a")])
    lake.make("new")
    assert lake.catalog()["datasets"][1] == {"name": "old", "title": "Old"}


def test_a_published_index_works_as_a_config(lake, dataset):
    (source := lake.dataset("source")).import_entities([entity("a"), entity("b")])
    configure(source, "title: Members\npublic_url: https://example.org/source")
    source.make()
    dataset.import_entities([entity("c")])
    dataset.folder.storage.write("config.yml", source.folder.storage.read("index.json"))
    for _ in range(2):
        dataset.make()
    index = dataset.index()
    assert (index["name"], index["title"], index["entity_count"]) == ("test", "Members", 1)
    assert "example.org" not in str(index)


def test_a_public_catalog_lists_documents_only_when_told_to(lake, dataset, tmp_path):
    (tmp_path / "memo.txt").write_text("A leak.")
    dataset.add(tmp_path / "memo.txt")
    configure(dataset, quiet := "analyze: {enabled: false}\ningest: {extract: false}\n")
    configure(everything := lake.dataset("all"), "children: [test]")
    lake.dataset("hidden").import_entities([entity("a")])
    configure(lake.dataset("hidden"), "hidden: true\npublish: {catalog: true}")
    lake.make()
    assert listed(lake) == ["all", "test"]
    lake.folder.storage.write("config.yml", b"public_url: https://data.example.org")
    assert "test: It has documents, and so is kept out" in " ".join(lake.make().warnings)
    assert listed(lake) == []
    configure(everything, "children: [test]\npublish: {catalog: true}")
    with pytest.raises(LakeError, match='the child "test" is kept out'):
        everything.make()
    assert listed(lake) == []
    configure(dataset, quiet + "publish: {catalog: true}")
    assert lake.make().warnings == []
    assert listed(lake) == ["all", "test"]


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("secret", ["secret-1", "Q4242"])
def test_a_merge_publishes_no_id_of_a_private_dataset(lake, is_shared, secret):
    public, other, private = map(lake.dataset, ["public", "other", "private"])
    public.import_entities([entity("y", name="Ann"), entity("o", "Ownership", owner="y")])
    other.import_entities([entity("z")])
    private.import_entities([entity(secret, name="Ann")])
    lake.folder.storage.write("config.yml", f"shared_judgements: {is_shared}".encode())
    configure(private, "publish: {catalog: false}")
    configure(public, "publish: {graph: true}")
    for id in (secret, "z"):
        public.decide("y", id, "positive")
    lake.make()
    [person] = [data for data in exported(public).values() if data["schema"] == "Person"]
    assert {"y", "z"} <= {person["id"], *person["referents"]}
    assert exported(public)["o"]["properties"]["owner"] == [person["id"]]
    assert secret in public.get("y").to_dict()["referents"] + [public.get("y").id]
    shutil.rmtree(private.folder.storage.uri)
    public.import_entities([entity("new")])
    lake.make()
    assert secret not in served(lake, "public", "other")


def test_the_ids_of_a_dataset_follow_whether_it_is_private(lake):
    first, last = lake.dataset("first"), lake.dataset("last")
    first.import_entities([entity("a")])
    last.import_entities([entity("z")])
    lake.folder.storage.write("config.yml", b"public_url: https://data.example.org")
    first.decide("a", "z", "positive")
    lake.make()
    assert [data["referents"] for data in exported(first).values()] == [["a", "z"]]
    configure(last, "hidden: true")
    assert not first.is_published()
    first.make()
    assert [data["referents"] for data in exported(first).values()] == [["a"]]


def test_the_analyzer_links_a_public_dataset_to_no_private_one(lake, dataset):
    (watched := lake.dataset("watched")).import_entities([entity("secret-1", name="Nora Ejemplo")])
    configure(watched, "publish: {catalog: false}")
    dataset.import_entities([entity("memo", "PlainText", bodyText="We have paid Nora Ejemplo in full.")])
    configure(dataset, "analyze: {known_from: [watched]}")
    assert 'passes over "watched", which is private' in " ".join(dataset.make().warnings)
    assert "secret-1" not in served(lake, "test")
    configure(dataset, "analyze: {known_from: [watched]}\npublish: {catalog: false}")
    dataset.make()
    assert "secret-1" in exported(dataset)


def test_exports_do_not_say_who_edited(lake, dataset):
    dataset.import_entities([entity("a", name="Ann")])
    dataset.import_entities(
        [{"entity_id": "a", "schema": "Person", "prop": "alias", "value": "A", "origin": "https://u:SECRET@x.org/f"}]
    )
    for user, year in (("nora", "1970"), ("omar", "1971")):
        with dataset.edit(user) as session:
            session.get("a").add("birthDate", year)
        publish(dataset)
    assert exported(dataset)["a"]["origin"] == ["edit", "https://x.org/f", "import"]
    assert not [word for word in ("nora", "omar", "SECRET") if word in served(lake, "test")]
    assert "edit-nora" in dataset.history("a")["origin"]


@pytest.mark.parametrize("case", ["leak", "earlier leak", "hidden", "child", "removed child"])
def test_what_was_taken_out_to_make_a_dataset_public_is_in_no_delta(lake, dataset, case):
    lake.folder.create()
    url = b"public_url: https://data.example.org"
    lake.folder.storage.write("config.yml", b"title: Ours" if case == "earlier leak" else url)
    holder = lake.dataset("child") if "child" in case else dataset
    dataset.import_entities([entity("a")])
    holder.import_entities([entity("informant", "PlainText" if "leak" in case else "Person")])
    configure(dataset, "children: [child]" if "child" in case else f"hidden: {case == 'hidden'}")
    publish(holder)
    publish(dataset)
    if case == "child":
        configure(holder, "hidden: true")
    elif case == "removed child":
        shutil.rmtree(holder.folder.storage.uri)
    else:
        dataset.delete("informant")
        if case == "earlier leak":
            publish(dataset)
    lake.folder.storage.write("config.yml", url)
    configure(dataset, "title: Any")
    lake.make("test")
    assert listed(lake) == ["test"] and "informant" not in served(lake, "test")
    dataset.import_entities([entity("b")])
    publish(dataset)
    assert list(dataset.folder.storage.read_json("exports/delta.json")["versions"]) == [dataset.index()["version"]]


def test_a_version_that_is_held_back_follows_its_metadata_but_does_not_turn_public(lake, dataset):
    minimum = "assertions: {min: {entity_count: 2}}\n"
    dataset.import_entities([entity("a"), entity("informant")])
    configure(dataset, minimum + "hidden: true\ndescription: SECRET")
    publish(dataset)
    dataset.delete("informant")
    configure(dataset, minimum)
    assert "its last version was private" in " ".join(lake.make(check=False).warnings)
    assert (listed(lake), "SECRET" in served(lake, "test"), dataset.index()["entity_count"]) == ([], False, 2)


def test_a_collection_stays_unlisted_when_its_private_child_is_renamed_or_removed(lake, dataset, tmp_path):
    dataset.import_entities([entity("a")])
    configure(lake.dataset("all"), "children: [test]")
    lake.make()
    configure(dataset, "hidden: true")
    for old, new in ((f"{lake.uri}/test", f"{lake.uri}/renamed"), (f"{lake.uri}/renamed", tmp_path / "gone")):
        shutil.move(old, new)
        assert "all is left out" in " ".join(lake.make(check=False).warnings)
        assert listed(lake) == []


def test_a_copy_is_not_listed_with_the_urls_of_its_original(lake, dataset):
    dataset.import_entities([entity("a")])
    configure(dataset, "public_url: https://example.org/test")
    lake.make()
    shutil.copytree(dataset.folder.storage.uri, f"{lake.uri}/copy")
    assert "copy is left out, since it has the `public_url` of test" in " ".join(lake.make("copy").warnings)
    assert listed(lake) == ["test"]
    configure(dataset, "public_url: https://example.org/test\nhidden: true")
    lake.make()
    assert listed(lake) == []


def test_a_collection_does_not_publish_a_childs_last_private_version(lake, dataset):
    dataset.import_entities([entity("a"), entity("informant")])
    configure(dataset, "hidden: true")
    publish(dataset)
    dataset.delete("informant")
    configure(dataset, "title: Any")
    configure(everything := lake.dataset("all"), "children: [test]")
    with pytest.raises(LakeError, match="whose last version was private"):
        publish(everything)
    assert (everything.make().published, list(exported(everything))) == (["test", "all"], ["a"])


def test_a_collection_that_is_held_back_stays_unlisted_for_the_private_child_that_it_has_dropped(lake, dataset):
    minimum = "assertions: {min: {entity_count: 1}}\n"
    dataset.import_entities([entity("informant")])
    configure(everything := lake.dataset("all"), minimum + "children: [test]")
    lake.make()
    configure(dataset, "hidden: true")
    configure(everything, minimum)
    assert (lake.make(check=False).published, listed(lake)) == (["test"], [])


@pytest.mark.parametrize("how", ["decided", "loaded"])
def test_a_private_id_stays_private_when_its_dataset_and_a_record_of_it_are_lost(lake, dataset, how):
    (private := lake.dataset("private")).import_entities([entity("secret-1")])
    dataset.import_entities([entity("y")])
    lake.folder.storage.write("config.yml", b"shared_judgements: true")
    configure(private, "hidden: true")
    if how == "decided":
        private.decide("secret-1", "y", "positive")
    else:
        line = json.dumps(["y", "secret-1", "positive", None, "nora", "2026-01-01T00:00:00"])
        judgements.load(private.folder, io.BytesIO(line.encode()), "dump")
    shutil.rmtree(private.folder.storage.uri)
    records = ["resolver/private.json", "tags/lakehouse/private_ids.json"]
    for key in records:
        lake.folder.storage.write(key, b"")
        publish(dataset, force=True)
        assert "secret-1" not in served(lake, "test")
    for key in records:
        lake.folder.storage.write(key, b"")
    with pytest.raises(Damaged, match=r"private\.json is not as it was written"):
        publish(dataset, force=True)
