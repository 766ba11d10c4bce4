"""Reading documents again: for a better reader, other OCR settings, a password, or because a user asks."""

import io
import json

import pytest
from msoffcrypto.format.ooxml import OOXMLFile

from lakehouse_assets import NotFound
from lakehouse_assets.sources import ingest
from lakehouse_assets.sources.ingest import extraction, kinds
from lakehouse_assets.sources.ingest.stage import Ingested
from lakehouse_assets_tests.sources.test_ingest import documents, needs_ocr, pending, picture, run, saved, waiting
from lakehouse_assets_tests.sources.test_ingest_formats import (
    CARDS,
    form,
    ingested,
    pdf,
    saved_by_libreoffice,
    workbook,
)
from lakehouse_assets_tests.support import configure, current, entity, holders, lakehouse, query, zipped

QUIET = "analyze: {enabled: false}"


@pytest.fixture
def release(monkeypatch):
    """A new version of one reader, which may change what it gives."""
    read = extraction.Extractor.read

    def release(reader, change=lambda content: None):
        def changed(*arguments):
            if (content := read(*arguments)).reader == reader:
                change(content)
            return content

        monkeypatch.setattr(extraction.Extractor, "read", changed)
        monkeypatch.setitem(kinds.READERS, reader, kinds.READERS[reader] + 1)
        monkeypatch.setattr(Ingested, "version", str(kinds.READERS))

    return release


def paths(files):
    return sorted(file["path"] for file in files)


def test_a_better_reader_reads_its_own_documents_again_but_no_deleted_one(tmp_path, release):
    dataset = ingested(tmp_path, {"a.txt": b"A", "gone.txt": b"G", "page.html": b"<html>P"})
    dataset.delete(documents(dataset)["gone.txt"].id)
    release("plain", lambda content: content.pages.append("Mended"))
    assert paths(pending(dataset)) == ["leak/a.txt"]
    run(configure(dataset, "ingest: {extract: false}") or dataset)
    run(configure(dataset, "title: Test") or dataset)
    texts = {name: found.first("bodyText") for name, found in documents(dataset).items()}
    assert texts == {"a.txt": "A\n\nMended", "page.html": "P", "leak": None}
    assert not run(dataset).is_stale


@needs_ocr
def test_other_ocr_settings_redo_the_scans_alone_and_none_takes_their_text(tmp_path):
    dataset = ingested(tmp_path, {"a.txt": b"A", "scan.png": saved(picture("Harbour invoice"), "PNG")})
    configure(dataset, "ingest: {ocr_languages: [eng]}")
    assert paths(pending(dataset)) == ["leak/scan.png"] and run(dataset).is_stale
    assert documents(dataset)["scan.png"].first("processingAgent").endswith(" eng")
    configure(dataset, "ingest: {ocr_languages: []}")
    assert not waiting(run(dataset)).failures and dataset.reread("leak/scan.png").unread
    assert documents(dataset)["scan.png"].get("bodyText") == ["Harbour invoice"]


def test_a_member_stays_its_document_under_a_mended_name_and_one_that_is_no_longer_given_goes(tmp_path, release):
    files = {"box.zip": zipped({"ðß/kept.txt": "Kept", "ðß/deleted.txt": "Deleted", "wrong.txt": "Wrong"})}
    before = documents(dataset := ingested(tmp_path, files))
    dataset.delete(before["deleted.txt"].id)

    def mend(content):
        content.members = [it._replace(name=it.name.replace("ðß", "Акты")) for it in content.members[:2]]

    release("packages", mend)
    run(dataset)
    found = documents(dataset)
    assert sorted(found) == ["box.zip", "kept.txt", "leak", "Акты"]
    assert [found["kept.txt"].id, found["kept.txt"].first("parent")] == [before["kept.txt"].id, found["Акты"].id]
    assert not run(dataset).is_stale and not dataset.verify()


def test_what_was_purged_from_a_package_does_not_come_back_with_a_new_reading(tmp_path, lake, release):
    dataset = ingested(tmp_path, {"box.zip": zipped({"kept.txt": "Kept", "purged.txt": "Quillfeather"})}, QUIET)
    dataset.purge(documents(dataset)["purged.txt"].id)
    before = holders(lake, "Quillfeather")
    assert not dataset.reread("leak").unread and holders(lake, "Quillfeather") == before
    release("packages", lambda content: content.members.append(content.members.pop()._replace(name="other.txt")))
    run(dataset)
    assert holders(lake, "Quillfeather") == before
    assert "Something was purged" in documents(dataset)["box.zip"].first("processingError")


def test_passwords_open_files_are_stored_nowhere_and_need_not_be_given_again(tmp_path, lake, release, monkeypatch):
    OOXMLFile(io.BytesIO(saved_by_libreoffice()["sheets.xlsx"])).encrypt("Geheim-ä", locked := io.BytesIO())
    files = {
        "a.pdf": pdf(["Opened"], password="hunter2"),
        "b.xlsx": locked.getvalue(),
        "c.pdf": pdf(["C"], password="third"),
    }
    dataset = ingested(tmp_path, files)
    (tmp_path / "passwords.txt").write_bytes("wrong\r\nhunter2\r\nGeheim-ä\r\n".encode("utf-8-sig"))
    said = lakehouse(lake, "reread", "test", "--passwords", tmp_path / "passwords.txt").stderr
    assert "c.pdf: The file is protected by a password." in said and "a.pdf" not in said
    found = documents(dataset)
    assert found["a.pdf"].get("bodyText") == ["Opened"] and "inhidden" in found["b.xlsx"].first("bodyText")
    assert not holders(lake, "hunter2") and not holders(lake, "Geheim")

    release("pdf")
    check = waiting(run(dataset))
    assert check.failures == 1 and "a.pdf: The file is protected" in check.summary
    assert documents(dataset)["a.pdf"].get("bodyText") == ["Opened"] and not run(dataset).is_stale
    (tmp_path / "passwords.txt").write_text("hunter2\nthird")
    monkeypatch.setenv("LAKEHOUSE_PASSWORDS", str(tmp_path / "passwords.txt"))
    assert not waiting(run(dataset, retry_failed=True)).failures
    assert documents(dataset)["c.pdf"].get("bodyText") == ["C"]


@pytest.mark.parametrize("any_lake", ["moto"], indirect=True)
def test_a_path_is_read_again_when_asked(any_dataset, tmp_path):
    (tmp_path / "box.zip").write_bytes(zipped({"in/a.txt": "A", "in/b.csv": "b;c", "inner.txt": "C"}))
    any_dataset.add(tmp_path / "box.zip")
    run(any_dataset)
    before = current(any_dataset)
    assert [any_dataset.reread(path).documents for path in ("box.zip/in", "*.csv", "box.zip")] == [2, 1, 4]
    assert current(any_dataset) == before and ingest.plan(any_dataset.folder) == []
    with pytest.raises(NotFound, match='no document at "box"'):
        any_dataset.reread("box")


def test_a_document_takes_its_parts_along_when_it_is_deleted_or_purged(tmp_path, lake):
    files = {
        "book.xlsx": workbook(),
        "form.pdf": form(),
        "cards.vcf": CARDS.encode(),
        "box.zip": zipped({"m.txt": "M"}),
    }
    dataset = ingested(tmp_path, files | {"list.csv": b"name;born\nQuillfeather;1970\n"}, QUIET)
    found = documents(dataset)
    (person,) = dataset.entities("Person")
    dataset.delete(*(found[name].id for name in files))
    assert sorted(it["fileName"] for it in current(dataset).values()) == [["leak"], ["list.csv"], ["m.txt"]]
    dataset.import_entities([entity(person.id, alias="Idolina")])
    dataset.purge(found["list.csv"].id, found["cards.vcf"].id, found["Second.csv"].id, with_sources=True)
    assert not any(holders(lake, word) for word in ("Quillfeather", "ida@example.org", "Idolina", "Nordkasse"))


def test_a_mapped_table_stays_for_its_mapping_when_its_document_is_purged(tmp_path):
    dataset = ingested(tmp_path, {"list.csv": b"name\nQuillfeather\n"}, QUIET)
    (rules := tmp_path / "list.yml").write_text(json.dumps({"queries": [query(id="name")]}))
    dataset.map(tmp_path / "leak/list.csv", rules)
    done = dataset.purge((document := documents(dataset)["list.csv"]).id)
    with dataset.open(document.first("contentHash")) as stream:
        assert b"Quillfeather" in stream.read() and "table" in done.sources[0]
