import base64
import io
import itertools
import shutil
import tarfile
import zipfile
from email.message import EmailMessage

import pytest

from lakehouse_assets import Conflict, InvalidInput, Lake, LakeError, NotFound
from lakehouse_assets.readers.lookups import Lookups
from lakehouse_assets.sources.mapping import language, mapper
from lakehouse_assets.statements import rejects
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
    secrets = [found.id for found in dataset.entities() if found.get("bodyText", True) in (["Umbra"], ["Penumbra"])]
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
    assert sorted(text for found in dataset.entities() for text in found.get("bodyText", True)) == ["Harmless", "Stays"]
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
        with failing_after(writes) as outage, erase.locked(copy.project, copy.folder) as lease:
            erase.erase(copy.project, copy.folder, lease, plan.make(copy.folder, ["src-7"], None, with_sources=True))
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
        (b"Mr Sean OBrien", {scan.NAME}),
        (b"Ms Ana D'Arcy, and she'll come", {scan.NAME}),
        (b"she'll come", set()),
        (b"a,src-7,b", {scan.ID}),
        (b'src-77 src-7-b {"id": "17"} 1, Chloe Quillfeather', set()),
        (b'{"entity_id": "1"}', {scan.ID}),
        (zipped(a_txt="Nothing")[:-9], {scan.UNREAD}),
        (b"Rar!\x1a\x07", {scan.UNREAD}),
    ],
    ids=lambda value: "",
)
def test_the_scan_decodes_what_it_reads(lake, content, expected):
    terms = Terms.of(["Shell"], [NAME, "Анна Иванова", "Sean O'Brien", "Ana Darcy"])
    terms.ids = ["src-7", "1"]
    lake.folder.storage.write("file", content)
    assert scan.files(terms, lake.folder.storage, ["file"]).get("file", set()) == expected


def planned(dataset, *ids, text=None, with_sources=False):
    """The plan alone, without the builds around it."""
    return plan.make(dataset.folder, ids, text, with_sources=with_sources)


def erased(dataset, *ids, **options):
    with erase.locked(dataset.project, dataset.folder) as lease:
        erase.erase(dataset.project, dataset.folder, lease, done := planned(dataset, *ids, **options))
    return done


def paths(found):
    return [f"{source.kind} {source.path}" for source in found.sources]


@pytest.mark.parametrize(
    "text, expected",
    [("+49 30 1234567", "phoned"), ("sean obrien", "irish"), ("Operation Walrus", "event"), ("1 Elm Road", "place")],
)
def test_text_selects_an_entity_however_it_is_spaced(dataset, text, expected):
    people = [entity("phoned", phone="+49301234567"), entity("irish", name="Sean O'Brien", address="1 Elm Road")]
    things = [entity("event", "Event", name="Operation Walrus"), entity("place", "Address", full="1, Elm Road")]
    dataset.import_entities([*people, *things])
    assert planned(dataset, text=text).ids == [expected]


@pytest.mark.parametrize("first, later", [({"text": NAME}, "src-7"), ("src-7", {"text": "quillfeather zoe"})])
def test_a_later_purge_finds_the_sources_by_any_id_or_name_of_the_first(dataset, first, later):
    def given(way):
        return ([way], {}) if isinstance(way, str) else ([], way)

    dataset.import_entities([HER, entity("memo", "PlainText", bodyText="Write to zq77@example.org.")])
    erased(dataset, *given(first)[0], **given(first)[1])
    found = planned(dataset, *given(later)[0], **given(later)[1])
    assert paths(found) == ["document memo"]
    assert ["was purged before" in warning for warning in found.warnings] == ([True] if later == "src-7" else [])


def test_a_page_or_a_mention_leads_to_its_document(dataset):
    page = entity("page", "Page", document="scan", bodyText="Umbra")
    mention = entity("mention", "Mention", document="memo", name=NAME)
    texts = [entity(id, "PlainText", bodyText=f"To {NAME}") for id in ("memo", "letter")]
    dataset.import_entities([entity("scan", "Pages"), page, mention, *texts])
    assert (planned(dataset, "page").subjects, paths(planned(dataset, "page"))) == (["Page page"], ["document scan"])
    assert paths(planned(dataset, "mention")) == ["document letter", "document memo"]


def test_former_ids_go_and_what_other_datasets_hold_is_named(lake, dataset):
    her = entity("src-7", name=NAME, weakAlias="The Grey Walrus") | {"referents": ["old-7", "taken"]}
    dataset.import_entities([her, entity("taken"), entity("family", "Family", person="old-7", relative="taken")])
    dataset.import_entities([entity("memo", "PlainText", bodyText="Ask the grey walrus.")])
    lake.dataset("other").import_entities([entity("owns", "Ownership", owner="src-7")])
    configure(dataset, QUIET)
    done = dataset.purge("src-7", with_sources=True)
    assert done.others == ["the entity owns of the dataset other, which refers to src-7"]
    assert "test/entities.ftm.json has a name or address" in done.traces
    dataset.import_entities([entity("old-7", name=NAME)])
    assert (list(current(dataset)), current(dataset)["family"]) == (
        ["family", "memo", "taken"],
        {"relative": ["taken"]},
    )


def test_a_purge_reaches_the_collection_that_published_the_dataset_under_its_old_name(lake, dataset):
    dataset.import_entities([HER])
    configure(everything := lake.dataset("all"), "children: [test]")
    for each in (dataset, everything):
        publish(each)
    shutil.copytree(f"{lake.uri}/test", f"{lake.uri}/copy")
    assert planned(lake.dataset("copy"), "src-7").rebuild == ["copy"]
    shutil.move(f"{lake.uri}/test", f"{lake.uri}/renamed")
    assert planned(lake.dataset("renamed"), "src-7").rebuild == ["renamed", "all"]


def test_the_plan_names_each_attachment_and_container_and_spares_mails_that_share_one(dataset, tmp_path):
    def attached(text):
        (message := EmailMessage()).set_content(text)
        message["From"] = "a@example.org"
        message.add_attachment("Our footer", filename="footer.txt")
        return bytes(message)

    (tmp_path / "t.csv").write_text(table := f"id,name,born\nsrc-7,{NAME},\n")
    (tmp_path / "m.yml").write_text(MAPPING)
    add(dataset, tmp_path, {"a.eml": attached(f"To {NAME}"), "b.eml": attached("Hi"), "c.zip": zipped(t_csv=table)})
    dataset.map(tmp_path / "t.csv", tmp_path / "m.yml")
    configure(dataset, QUIET)
    dataset.make()
    files = {file.path: file for file in dataset.files()}
    by_mail = planned(dataset, files["leak/a.eml"].id, with_sources=True)
    assert (paths(by_mail), [other.split(" (")[0] for other in by_mail.others]) == (
        [],
        ["the document leak/b.eml/footer.txt"],
    )
    found = paths(erased(dataset, "src-7", with_sources=True))
    assert found[:2] + found[3:] == ["document leak/a.eml", "document leak/a.eml/footer.txt", "container leak/c.zip"]
    dataset.add(tmp_path / "leak/c.zip")
    assert paths(planned(dataset, "src-7")) == ["container leak/c.zip"]


def test_the_rejects_of_the_purged_are_neither_counted_nor_written_again(lake, dataset, tmp_path):
    given = [entity("src-7", name=NAME, birthDate="never"), entity("k", birthDate="some day")]
    dataset.import_entities(given)
    erased(dataset, "src-7")
    assert [entry["count"] for entry in rejects.current(dataset.folder)] == [1]
    assert dataset.import_entities([*given, entity("src-7", "Persn", alias=NAME)]).rejected == 3
    (tmp_path / "t.csv").write_text(f"id,name,born\n7,{NAME},never\n8,Kim,7th\n")
    found = rejects.Rejects(dataset.folder, "table")
    for _, checked in mapper.Mapper(language.parse(MAPPING.encode(), "m.yml", "test"), Lookups({})).run(
        tmp_path / "t.csv", "t"
    ):
        found.add("t.csv", checked.rejects)
    assert ["purged" in example for example in found.examples["t.csv"]] == [True, False]
    assert [key for key in holders(lake, "Quillfeather") if key != "test/work/purge.json"] == []


def test_a_former_id_is_the_entitys_that_has_it_now(dataset):
    def given(*entities):
        dataset.import_entities(entities, replace=True, allow_shrink=True)

    given(entity("ofac-1", name="Ivan Petrov"), entity("new-1") | {"referents": ["eu-2"]})
    given(entity("new-1") | {"referents": ["ofac-1", "un-3"]}, entity("new-2") | {"referents": ["eu-2"]})
    assert [planned(dataset, id).ids for id in ("new-1", "ofac-1", "un-3")] == [["new-1", "ofac-1", "un-3"]] * 3


def test_the_plan_has_merged_documents_but_none_for_an_extension_or_for_an_id_like_an_erased_name(dataset):
    texts = {"memo": f"To {NAME}", "redacted": "To X", "other": "Hi"}
    dataset.import_entities(entity(id, "PlainText", bodyText=text, fileName=f"{id}.txt") for id, text in texts.items())
    dataset.import_entities([entity("src-7", name=NAME, alias=["TXT", "Atlas"]), entity("atlas", "Vessel")])
    dataset.decide("memo", "redacted", "positive")
    assert paths(planned(dataset, "src-7", with_sources=True)) == ["document memo.txt", "document redacted.txt"]
    erased(dataset, "src-7")
    assert paths(planned(dataset, "atlas", with_sources=True)) == []


def test_the_scan_finds_whole_words_wherever_a_long_text_is_cut():
    terms = Terms.of(["Al"], [NAME])
    for length in range(8150, 8230):
        filler = ("also " * 2000)[:length].rpartition(" ")[0].ljust(length)
        assert scan.found_in(terms, [f"{filler}also also, royal {filler}"]) == set()
        assert scan.found_in(terms, [f"{filler}Quillfeather,\nZoë {filler}"]) == {scan.NAME}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_scan_reads_a_large_file_to_its_end_and_across_its_blocks(lake, monkeypatch, encoding):
    monkeypatch.setattr(scan, "_BLOCK_BYTES", 10_000)
    filler = "Liebe Grüße aus Köln. " * 2000
    for length in (4990, 9990, len(filler)):
        lake.folder.storage.write("file", f"{filler[:length]} {NAME} {filler[length:]}".encode(encoding))
        assert scan.files(Terms.of([], [NAME]), lake.folder.storage, ["file"]) == {"file": {scan.NAME}}
