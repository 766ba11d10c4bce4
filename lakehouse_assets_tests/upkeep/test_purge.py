import base64
import io
import itertools
import shutil
import tarfile
import zipfile

import pytest

from lakehouse_assets import Conflict, InvalidInput, Lake, LakeError, NotFound
from lakehouse_assets.upkeep.purge import erase, plan, scan
from lakehouse_assets.upkeep.purge.terms import Terms
from lakehouse_assets_tests.faults import failing_after
from lakehouse_assets_tests.support import configure, current, entity, exported, holders, lakehouse, lines, publish

NAME = "Zoë Quillfeather"
MAPPING = """queries: [{entities: {
  p: {schema: Person, id_column: id, properties: {name: {column: name}, birthDate: {column: born}}},
  pay: {schema: Payment, key: id, properties: {payer: {entity: p}}}}}]"""
QUIET = "analyze: {enabled: false}\n"
HER = entity("src-7", name=NAME, email="zq77@example.org", passportNumber="X1234567")


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        for name, data in members.items():
            package.writestr(name.replace("_", "."), data)
    return content.getvalue()


def mail(text, subject="Hello"):
    head = f"From: a@example.org\nSubject: {subject}\nContent-Type: text/plain; charset=utf-8\n"
    return f"{head}Content-Transfer-Encoding: base64\n\n{base64.encodebytes(text.encode()).decode()}\n".encode()


def add(dataset, folder, files):
    for path, content in files.items():
        (folder / "leak" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "leak" / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset.add(folder / "leak")


def stamps(lake):
    return {entry.key: entry.stamp for entry in lake.folder.storage.entries("")}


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
    assert [source.split()[0] for source in done.sources] == ["document", "table", "file"]
    assert done.traces == []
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
    assert f"table t.csv ({checksum}): --with-sources" in told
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


def test_only_the_judgements_on_the_purged_ids_go(dataset):
    people = [entity("acme-1", name="Acme"), entity("p", name="Positive"), entity("t", name="Tester")]
    dataset.import_entities([*people, entity("acme-2"), entity("acme-3"), entity("other")])
    dataset.decide("acme-2", "acme-3", "positive")
    dataset.decide("acme-2", "other", "negative")
    kept = list(dataset.judgements())
    dataset.decide("acme-1", "other", "negative")
    dataset.purge("acme-1", "p", "t")
    assert list(dataset.judgements()) == kept
    assert (len(exported(dataset)), dataset.verify()) == (2, [])


@pytest.mark.parametrize("is_shared", [False, True])
def test_her_id_goes_from_the_judgements_of_others_whose_other_merges_stay(lake, dataset, is_shared):
    dataset.import_entities([HER, entity("k")])
    (other := lake.dataset("other")).import_entities([entity("x", name="X"), entity("y", name="Y")])
    lake.folder.storage.write("config.yml", f"shared_judgements: {is_shared}".encode())
    configure(everything := lake.dataset("all"), "children: [test, other]")
    configure(top := lake.dataset("top"), "children: [all]")
    for id in "xy":
        everything.decide("src-7", id, "positive")
    lake.make()
    done = dataset.purge("src-7")
    assert done.rebuild == (["test", "all", "other", "top"] if is_shared else ["test", "all", "top"])
    assert holders(lake, "src-7") == holders(lake, "Quillfeather") == done.traces == []
    assert [data["referents"] for data in exported(everything).values()] == [["x", "y"], []]
    assert [each.verify() for each in (dataset, other, everything, top)] == [[]] * 4


@pytest.mark.parametrize("with_sources", [False, True])
def test_a_container_of_the_purged_goes_too_or_is_reported(lake, dataset, tmp_path, with_sources):
    box = b"".join(b"From a@example.org Mon Jan  4 10:00:00 2027\n" + mail(text) for text in ("Umbra", "Harmless"))
    add(dataset, tmp_path, {"a.zip": zipped(inner_zip=zipped(secret_txt="Penumbra", keep_txt="Stays")), "b.mbox": box})
    configure(dataset, QUIET)
    dataset.make()
    secrets = [found.id for found in dataset.entities() if found.get("bodyText") in (["Umbra"], ["Penumbra"])]
    containers = {file.name: file.checksum for file in dataset.files() if file.name.endswith(("zip", "mbox"))}
    done = dataset.purge(*secrets, with_sources=with_sources)
    assert sorted(source.split(" (")[0] for source in done.sources) == [
        f"container leak/{path}" for path in ("a.zip", "a.zip/inner.zip", "b.mbox")
    ]
    if not with_sources:
        assert [checksum for checksum in containers.values() if checksum not in " ".join(done.traces)] == []
        done = dataset.purge(*secrets, with_sources=True)
    assert done.traces == dataset.verify() == []
    for checksum in containers.values():
        with pytest.raises(NotFound):
            dataset.open(checksum)
    dataset.make(force=True)
    assert sorted(text for found in dataset.entities() for text in found.get("bodyText")) == ["Harmless", "Stays"]
    assert len(list(dataset.files())) == 2


def test_the_plan_is_shown_by_path_and_each_trace_that_is_left_is_reported(lake, dataset, tmp_path):
    dataset.import_entities([HER])
    files = {
        "staff.txt": "Staff: Kim Keeper; QUILLFEATHER, Zoe; Bo Ek.",
        "notes/contact.txt": "Write to ZQ77@example.org today.",
        "Zoe_Quillfeather/agenda.txt": "Nothing of note.",
        "border.txt": "Passport X 123 4567 was shown.",
        "other.txt": "Chloe Quillfeather is someone else.",
    }
    add(dataset, tmp_path, files)
    dataset.make()
    before = stamps(lake)
    told = lakehouse(lake, "purge", "test", "--text", "quillfeather, zoe", "--with-sources", "--dry-run").stderr
    assert stamps(lake) == before
    assert [line.partition(" (")[0] for line in told.splitlines() if line.startswith(("Erase", "Also"))] == [
        f"Erase: Person {NAME}",
        "Erase too: document leak/notes/contact.txt",
        "Erase too: document leak/staff.txt",
        "Also named by the folder leak/Zoe_Quillfeather",
    ]
    with pytest.raises(InvalidInput, match="Nothing was erased"):
        dataset.purge("src-7", confirm=lambda shown: not shown.sources)
    assert stamps(lake) == before
    left = " ".join(dataset.purge("src-7").traces)
    assert [path for path in files if f"(leak/{path})" not in left] == ["other.txt"]
    assert "test/entities.ftm.json has" in left
    assert not any(found.get("emailMentioned", quiet=True) for found in dataset.entities())
    dataset.purge("src-7", with_sources=True)
    assert sorted(file.name for file in dataset.files()) == ["agenda.txt", "border.txt", "other.txt"]


def test_a_purge_by_text_needs_no_entity_and_reads_pending_input_first(lake, dataset, tmp_path):
    dataset.import_entities([entity("keep", name="Kim Keeper")])
    dataset.make()
    add(dataset, tmp_path, {"memo.txt": f"We met {NAME} in Berlin last week.", "other.txt": "Nothing."})
    done = dataset.purge(text=NAME, with_sources=True)
    assert ([source.split(" (")[0] for source in done.sources], done.traces) == (["document leak/memo.txt"], [])
    assert holders(lake, "Quillfeather") == []
    assert [file.name for file in dataset.files()] == ["other.txt"]


def test_a_purge_below_a_minimum_is_published_but_carries_no_other_loss_along(lake, dataset):
    people = [entity(f"p-{number}", name=f"Person {letter}") for number, letter in enumerate("ABCD")]
    dataset.import_entities(people)
    configure(dataset, "assertions: {min: {entity_count: 4}}")
    dataset.make()
    dataset.delete("p-0")
    with pytest.raises(InvalidInput, match=r"Nothing was erased.*3 is below the minimum of 4"):
        dataset.purge("p-1")
    dataset.undo()
    warned = ["test: entities: 3 is below the minimum of 4, since a purge."]
    assert dataset.purge("p-1").warnings == warned
    dataset.import_entities([entity("p-0", alias="More")])
    assert dataset.make().warnings == warned
    assert lake.catalog()["datasets"][0]["entity_count"] == len(exported(dataset)) == 3
    dataset.delete("p-0")
    with pytest.raises(LakeError, match="2 is below the minimum"):
        dataset.make()


def test_a_collection_that_cannot_be_built_again_loses_its_exports(lake, dataset):
    dataset.import_entities([HER, entity("k")])
    configure(everything := lake.dataset("all"), "children: [test]")
    lake.make()
    configure(everything, "children: [test, missing]")
    with pytest.raises(LakeError, match="all can't be built, so its exports were removed"):
        dataset.purge("src-7")
    assert holders(lake, "Quillfeather") == []
    assert [entry["name"] for entry in lake.catalog()["datasets"]] == ["test"]


def test_a_purge_that_stops_at_any_write_is_finished_by_running_it_again(lake, dataset, tmp_path):
    dataset.import_entities([HER | {"properties": HER["properties"] | {"wings": ["2"]}}, entity("twin"), entity("k")])
    dataset.folder.storage.write("entities/statements/origin=drop/a.json", lines(HER).encode())
    dataset.decide("src-7", "twin", "positive")
    dataset.make()
    for writes in itertools.count(0, 3):
        copy = Lake(shutil.copytree(lake.uri, tmp_path / str(writes))).dataset("test")
        with failing_after(writes) as outage, erase.locked(copy.folder) as lease:
            erase.erase(copy.folder, lease, plan.make(copy.folder, ["src-7"], None, with_sources=True))
        if erase.unfinished(copy.folder):
            with pytest.raises(Conflict, match="was cut short"):
                publish(copy)
            assert "has not finished" in copy.verify()[0]
        done = copy.purge("src-7", with_sources=True)
        assert done.traces == holders(Lake(tmp_path / str(writes)), "Quillfeather") == copy.verify() == []
        assert list(exported(copy)) == ["k"]
        if not outage.has_struck:
            break
    assert writes > 20


def test_dagsters_storage_never_holds_a_documents_text_and_forgets_the_purged(lake, dataset, tmp_path, monkeypatch):
    def held(word):
        return [path.name for path in home.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]

    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    add(dataset, tmp_path, {"a.eml": mail("Penumbra", "Antumbra")})
    dataset.import_entities([entity("src-7", name="Quillfeather", birthDate="Quillfeather's")])
    (other := lake.dataset("other")).import_entities([entity("b", name="Bystander")])
    other.make()
    dataset.make()
    assert held("Quillfeather") and not held("Penumbra") and not held("Antumbra")
    dataset.purge("src-7")
    assert held("Bystander") and not held("Quillfeather")


def tarred(content):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as bundle:
        (member := tarfile.TarInfo("a")).size = len(content)
        bundle.addfile(member, io.BytesIO(content))
    return out.getvalue()


@pytest.mark.parametrize(
    "content, expected",
    [
        (f"Dear {NAME},".encode("utf-16"), {scan.NAME}),
        (b"\x01" + f"Dear {NAME},".encode("utf-16-le"), {scan.NAME}),
        ("Sehr geehrte Frau Иванова Анна, я пишу вам о нашем договоре".encode("cp1251", "ignore"), {scan.NAME}),
        (f"Liebe {NAME}, schöne Grüße".encode("cp1252"), {scan.NAME}),
        (rb'"{\"name\": \"Zo\\u00eb\\nQuillfeather\"}"', {scan.NAME}),
        (zipped(word_xml="<t>Zo&#235; Quill</t><t>feather</t>"), {scan.NAME}),
        (tarred(zipped(a_eml=mail(f"To {NAME}"))), {scan.NAME}),
        (mail("Hi", "=?utf-8?b?Wm/DqyBRdWlsbGZlYXRoZXI=?="), {scan.NAME}),
        (b"a,src-7,b", {scan.ID}),
        (b'src-77 src-7-b {"id": "17"} 1, Chloe Quillfeather', set()),
        (b'{"entity_id": "1"}', {scan.ID}),
        (zipped(a_txt="Nothing")[:-9], {scan.UNREAD}),
        (b"Rar!\x1a\x07", {scan.UNREAD}),
    ],
    ids=lambda value: "",
)
def test_the_scan_decodes_what_it_reads(lake, content, expected):
    terms = Terms.of([], [NAME, "Анна Иванова"], [])
    terms.ids = ["src-7", "1"]
    lake.folder.storage.write("file", content)
    assert scan.files(terms, lake.folder.storage, ["file"]).get("file", set()) == expected
