"""Which files the ingestor works on, and when."""

import csv
import hashlib
import io
import json
import shutil
import signal

import pytest
from PIL import Image, ImageDraw, ImageFont

from lakehouse_assets import limits
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.processes import Pool
from lakehouse_assets.sources import ingest
from lakehouse_assets.sources.ingest import ingestion, ocr_data, settings
from lakehouse_assets.statements.writer import commit, commit_all
from lakehouse_assets_tests.support import build, checks, configure, current, zipped

needs_ocr = pytest.mark.skipif(bool(ocr_data.missing(ocr_data.SCRIPTS)), reason="Tesseract's data is not installed")


@pytest.fixture
def add(tmp_path):
    def add(dataset, files):
        for name, data in files.items():
            path = tmp_path / "leak" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        dataset.add(tmp_path / "leak")
        return dataset

    return add


def run(dataset, **options):
    done = build(dataset, "archive", "ingested", **options)
    build(dataset, "linked")
    return done


def failed(run):
    return checks(run)["failed_documents"]


def waiting(run):
    return checks(run)["pending_documents"]


def pending(dataset):
    return [file for task in ingest.plan(dataset.folder) for file in task["files"]]


def documents(dataset):
    return {found.first("fileName"): found for found in dataset.entities(schema="Document")}


def picture(text, ink="black", paper="white"):
    image = Image.new("RGB", (520, 90), paper)
    ImageDraw.Draw(image).text((20, 20), text, ink, ImageFont.load_default(36))
    return image


def saved(image, format, **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def put_blob(dataset, data, written=None):
    checksum = hashlib.sha1(data).hexdigest()
    dataset.folder.create().storage.write(layout.blob(checksum), written or data)
    return checksum


def test_make_publishes_documents_with_paths_and_warns_of_failures(any_dataset, add):
    add(any_dataset, {"a/note.txt": "Pay Anna.", "box.zip": zipped({"in/b.txt": "Inside"}), "bad.pdf": "no PDF"})
    configure(any_dataset, "analyze: {enabled: false}")
    made = any_dataset.make()
    rows = csv.DictReader(io.StringIO(any_dataset.folder.storage.read(layout.DOCUMENTS).decode()))
    rows = {row["path"]: row for row in rows}
    assert {path: row["status"] for path, row in rows.items()} == {
        "leak/a/note.txt": "success",
        "leak/box.zip": "success",
        "leak/box.zip/in/b.txt": "success",
        "leak/bad.pdf": "failed",
    }
    assert any_dataset.text(rows["leak/box.zip/in/b.txt"]["checksum"]) == "Inside"
    assert any("1 document failed, such as bad.pdf" in warning for warning in made.warnings)
    assert any_dataset.is_published()
    assert not run(any_dataset).is_stale


def test_same_name_and_bytes_in_two_folders_are_two_documents_of_one_blob(dataset, add):
    run(add(dataset, {"a/x.txt": "Same", "b/x.txt": "Same"}))
    (holding,) = Archive(dataset.folder).holdings().values()
    entities = current(dataset)
    assert len(holding.file_ids) == 2
    assert [entities[id_]["bodyText"] for id_ in holding.file_ids] == [["Same"], ["Same"]]
    assert {entities[entities[id_]["parent"][0]]["fileName"][0] for id_ in holding.file_ids} == {"a", "b"}


def test_a_failed_file_is_read_again_only_when_asked_and_alone(dataset, add, monkeypatch):
    add(dataset, {"a.txt": "A", "b.txt": "B", "c.zip": zipped({"d.txt": "D" * 100})})
    with monkeypatch.context() as patch:
        patch.setattr(limits, "PACKAGE_BYTES", 10)
        assert failed(run(dataset)).failures == 1
    assert ingest.plan(dataset.folder) == []
    assert run(dataset, force=True).written.added == 0
    (task,) = ingest.plan(dataset.folder, retry_failed=True)
    assert [file["path"] for file in task["files"]] == ["leak/c.zip"]
    assert failed(run(dataset, retry_failed=True)).failures == 0
    found = documents(dataset)
    assert (found["c.zip"].get("processingStatus"), found["c.zip"].get("processingError")) == (["success"], [])
    assert found["d.txt"].first("parent") == found["c.zip"].id


def test_files_catalogued_with_extraction_off_are_extracted_once_it_is_on(dataset, add):
    configure(add(dataset, {"page": "<html><p>Hello</p></html>"}), "ingest: {extract: false}")
    assert waiting(run(dataset)).failures == 0
    assert documents(dataset)["page"].get("processingStatus") == ["pending"]
    assert pending(dataset) == []
    configure(dataset, "title: Test")
    run(dataset)
    page = documents(dataset)["page"]
    assert (page.schema.name, page.get("bodyText"), page.get("processingStatus")) == (
        "HyperText",
        ["Hello"],
        ["success"],
    )


def test_files_wait_for_the_documents_extra(dataset, add, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(settings, "LIBRARIES", ["a_library_that_is_not_installed"])
        assert "lakehouse-assets[documents]" in waiting(run(add(dataset, {"a.txt": "A"}))).summary
    assert waiting(run(dataset)).failures == 0
    assert documents(dataset)["a.txt"].get("bodyText") == ["A"]


@needs_ocr
def test_scans_wait_for_ocr_data_while_the_rest_goes_on(dataset, add, monkeypatch, tmp_path):
    english = ocr_data.folder(["eng"]) / "eng.traineddata"
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    check = waiting(run(add(dataset, {"a.txt": "A", "scan.png": saved(picture("Harbour invoice"), "PNG")})))
    assert check.failures == 1 and "is missing: run `lakehouse models" in check.summary
    assert ingest.plan(dataset.folder) == []
    shutil.copy(english, tmp_path)
    assert waiting(run(dataset)).failures == 0
    assert documents(dataset)["scan.png"].get("bodyText") == ["Harbour invoice"]


def test_a_blob_from_another_tool_waits_until_it_is_whole_and_takes_its_name_later(dataset):
    checksum = put_blob(dataset, b"The whole text", written=b"The wh")
    assert waiting(run(dataset)).failures == 1
    assert current(dataset) == {}
    assert not run(dataset).is_stale
    put_blob(dataset, b"The whole text")
    assert waiting(run(dataset)).failures == 0
    assert documents(dataset)[checksum].get("bodyText") == ["The whole text"]
    dataset.folder.storage.write_json(Archive.metadata_key(checksum, "theirs"), {"name": "letter.txt"})
    run(dataset)
    assert {name: found.id for name, found in documents(dataset).items()} == {"letter.txt": "theirs"}


def test_metadata_files_of_one_name_are_separate_documents(dataset):
    configure(dataset, "ingest: {extract: false}")
    for name in ("a.txt", "b.txt"):
        key = Archive.metadata_key(put_blob(dataset, name.encode()), "meta")
        dataset.folder.storage.write_json(key, {"name": name})
        run(dataset)
    assert sorted(found["fileName"] for found in current(dataset).values()) == [["a.txt"], ["b.txt"]]


def test_text_from_another_tool_is_used(dataset, add):
    (file,) = add(dataset, {"scan.pdf": "%PDF-1.4 and no more"}).files()
    Archive(dataset.folder).write_text(file.checksum, "other_ocr", "One\fTwo")
    run(dataset)
    assert documents(dataset)["scan.pdf"].get("processingStatus") == ["success"]
    assert {page.first("index"): page.first("bodyText") for page in dataset.entities("Page")} == {
        "1": "One",
        "2": "Two",
    }
    assert Archive(dataset.folder).holding(file.checksum).texts == ["other_ocr"]


def test_mapped_tables_and_described_files_are_left_alone(dataset):
    dataset.folder.storage.write(layout.mapping(put_blob(dataset, b"a,b\n1,2\n")), b"{}")
    Archive(dataset.folder).describe(File("old", put_blob(dataset, b"Old"), "old.txt", 3, "text/plain", described=True))
    assert pending(dataset) == []
    run(dataset)
    assert current(dataset) == {}


def test_a_deleted_document_stays_deleted_and_no_longer_counts_as_failed(dataset, add):
    assert failed(run(add(dataset, {"a.txt": "A", "bad.pdf": "no PDF"}))).failures == 1
    dataset.delete(documents(dataset)["bad.pdf"].id)
    assert failed(run(dataset)).failures == 0
    assert ingest.plan(dataset.folder, retry_failed=True) == []
    run(add(dataset, {}), force=True)
    assert sorted(documents(dataset)) == ["a.txt", "leak"]


def test_a_missing_blob_retracts_nothing(dataset, add):
    configure(add(dataset, {"a.txt": "A"}), "ingest: {extract: false}")
    run(dataset)
    before = current(dataset)
    dataset.folder.storage.delete(dataset.folder.storage.keys(layout.ARCHIVE))
    configure(dataset, "title: Test")
    run(dataset)
    assert current(dataset) == before


def test_an_interrupted_run_resumes_after_its_last_chunk(dataset, add, monkeypatch):
    monkeypatch.setattr(ingestion, "CHUNK_BYTES", 1)
    add(dataset, {f"{number}.txt": f"Text {number}" for number in range(3)})
    batches = ingest.work(dataset.folder, *ingest.plan(dataset.folder))
    commit(dataset.folder, next(batches))
    batches.close()
    assert len(pending(dataset)) == 2
    run(dataset)
    assert sorted(documents(dataset)) == ["0.txt", "1.txt", "2.txt", "leak"]
    assert dataset.statements().collect()["id"].is_unique().all()


def test_tasks_are_json_and_leave_the_asset_nothing_to_do(dataset, add):
    add(dataset, {"box.zip": zipped({"inner.zip": zipped({"deep.txt": "Deep"})})})
    marker = dataset.folder.tags.marker(layout.ARCHIVE)
    for task in json.loads(json.dumps(ingest.plan(dataset.folder))):
        commit_all(dataset.folder, ingest.work(dataset.folder, task))
    assert documents(dataset)["deep.txt"].get("bodyText") == ["Deep"]
    assert {file.name: file.depth for file in dataset.files()} == {"box.zip": 0, "inner.zip": 1, "deep.txt": 2}
    assert ingest.plan(dataset.folder) == []
    assert dataset.folder.tags.marker(layout.ARCHIVE) == marker


@pytest.mark.parametrize(("fate", "reason"), [(signal.SIGSTOP, "no answer in 2 seconds"), (signal.SIGKILL, "crashed")])
def test_a_file_that_hangs_or_crashes_the_extractor_fails_alone(dataset, add, monkeypatch, fate, reason):
    call = Pool.call

    def strike(pool, function, *arguments, **options):
        if arguments[0].name == "bad.txt":
            return call(Pool("signal", 1), "raise_signal", fate, timeout=options["timeout"])
        return call(pool, function, *arguments, **options)

    monkeypatch.setattr(Pool, "call", strike)
    monkeypatch.setenv("LAKEHOUSE_WORKERS", "1")
    configure(add(dataset, {"a.txt": "A", "bad.txt": "B", "c.txt": "C"}), "ingest: {timeout: 2}")
    run(dataset)
    found = documents(dataset)
    assert reason in found["bad.txt"].first("processingError")
    assert found["a.txt"].get("bodyText") + found["c.txt"].get("bodyText") == ["A", "C"]
