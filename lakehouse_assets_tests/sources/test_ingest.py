"""Which files the ingestor works on, and when."""

import csv
import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest
from PIL import Image, ImageDraw, ImageFont

from lakehouse_assets import LakeError, limits
from lakehouse_assets.lake import changes, layout
from lakehouse_assets.lake.archive import Archive, File
from lakehouse_assets.sources import ingest
from lakehouse_assets.sources.files import archive_lock
from lakehouse_assets.sources.ingest import abilities, ingestion, ocr_data, pool
from lakehouse_assets.sources.ingest.run import Run
from lakehouse_assets.statements.writer import commit, commit_all
from lakehouse_assets_tests.servers import free_port, running
from lakehouse_assets_tests.support import configure, current

needs_ocr = pytest.mark.skipif(bool(ocr_data.missing(["eng"])), reason="Tesseract's English data is not installed")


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


def run(dataset, **switches):
    """What the archive and ingest assets do, without the second that a Dagster run takes."""
    changes.observe_archive(dataset.folder)
    started = Run(dataset.folder, **switches)
    started.written = commit_all(dataset.folder, started.batches()) if started.is_needed() else None
    return started


def documents(dataset):
    return {found.first("fileName"): found for found in dataset.entities(schema="Document")}


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as package:
        for name, data in members.items():
            package.writestr(name, data)
    return packed.getvalue()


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
    assert changes.unsettled(any_dataset.folder, changes.ARCHIVE) is None
    assert run(any_dataset).written is None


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
        assert run(dataset).failures()[0] == 1
    assert ingest.plan(dataset.folder) == []
    assert run(dataset, force=True).written.added == 0
    (task,) = ingest.plan(dataset.folder, retry_failed=True)
    assert [file["path"] for file in task["files"]] == ["leak/c.zip"]
    assert run(dataset, retry_failed=True).failures()[0] == 0
    found = documents(dataset)
    assert (found["c.zip"].get("processingStatus"), found["c.zip"].get("processingError")) == (["success"], [])
    assert found["d.txt"].first("parent") == found["c.zip"].id


def test_files_catalogued_with_extraction_off_are_extracted_once_it_is_on(dataset, add):
    configure(add(dataset, {"page": "<html><p>Hello</p></html>"}), "ingest: {extract: false}")
    assert run(dataset).waiting()[0] == 0
    assert documents(dataset)["page"].get("processingStatus") == ["pending"]
    assert ingest.pending(dataset.folder) == []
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
        patch.setattr(abilities, "LIBRARIES", ["a_library_that_is_not_installed"])
        assert "lakehouse-assets[documents]" in run(add(dataset, {"a.txt": "A"})).waiting()[2]
    assert run(dataset).waiting()[0] == 0
    assert documents(dataset)["a.txt"].get("bodyText") == ["A"]


@needs_ocr
def test_scans_wait_for_ocr_data_while_the_rest_goes_on(dataset, add, monkeypatch, tmp_path):
    english = ocr_data.folder(["eng"]) / "eng.traineddata"
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    count, _, summary = run(
        add(dataset, {"a.txt": "A", "scan.png": saved(picture("Harbour invoice"), "PNG")})
    ).waiting()
    assert count == 1 and "eng is missing: run `lakehouse models" in summary
    assert ingest.plan(dataset.folder) == []
    shutil.copy(english, tmp_path)
    assert run(dataset).waiting()[0] == 0
    assert documents(dataset)["scan.png"].get("bodyText") == ["Harbour invoice"]


def test_ocr_data_that_cannot_be_fetched_names_the_remedy(monkeypatch, tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "served" / "fra.traineddata").write_bytes(b"data")
    port = free_port()
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path / "tessdata"))
    monkeypatch.setattr(ocr_data, "PUBLISHER", f"http://127.0.0.1:{port}")
    with running([sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)], port, cwd=tmp_path / "served"):
        ocr_data.install(["fra"])
        with pytest.raises(LakeError, match=r"OCR data for ita .* put .*ita\.traineddata"):
            ocr_data.install(["fra", "ita"])
    assert ocr_data.missing(["fra", "ita"]) == ["ita"]


def test_a_blob_from_another_tool_waits_until_it_is_whole_and_takes_its_name_later(dataset):
    checksum = put_blob(dataset, b"The whole text", written=b"The wh")
    assert run(dataset).waiting()[0] == 1
    assert current(dataset) == {}
    assert run(dataset).written is None
    put_blob(dataset, b"The whole text")
    assert run(dataset).waiting()[0] == 0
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
    with archive_lock(dataset.folder):
        assert ingest.pending(dataset.folder, is_locked=True) == []
    run(dataset)
    assert current(dataset) == {}


def test_a_deleted_document_stays_deleted_and_no_longer_counts_as_failed(dataset, add):
    assert run(add(dataset, {"a.txt": "A", "bad.pdf": "no PDF"})).failures()[0] == 1
    dataset.delete(documents(dataset)["bad.pdf"].id)
    assert run(dataset).failures()[0] == 0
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
    batches = Run(add(dataset, {f"{number}.txt": f"Text {number}" for number in range(3)}).folder).batches()
    commit(dataset.folder, next(batches))
    batches.close()
    assert len(ingest.pending(dataset.folder)) == 2
    run(dataset)
    assert sorted(documents(dataset)) == ["0.txt", "1.txt", "2.txt", "leak"]
    assert dataset.statements().collect()["id"].is_unique().all()


def test_tasks_are_json_and_leave_the_asset_nothing_to_do(dataset, add):
    add(dataset, {"box.zip": zipped({"inner.zip": zipped({"deep.txt": "Deep"})})})
    marker = dataset.folder.tags.marker(changes.ARCHIVE)
    for task in json.loads(json.dumps(ingest.plan(dataset.folder))):
        commit_all(dataset.folder, ingest.work(dataset.folder, task))
    assert documents(dataset)["deep.txt"].get("bodyText") == ["Deep"]
    assert {file.name: file.depth for file in dataset.files()} == {"box.zip": 0, "inner.zip": 1, "deep.txt": 2}
    assert ingest.plan(dataset.folder) == []
    assert dataset.folder.tags.marker(changes.ARCHIVE) == marker


@pytest.mark.parametrize(("fate", "reason"), [(signal.SIGSTOP, "no answer in 2 seconds"), (signal.SIGKILL, "crashed")])
def test_a_file_that_hangs_or_crashes_the_extractor_fails_alone(dataset, add, monkeypatch, fate, reason):
    ask = pool._Worker.ask

    def strike(worker, request):
        if request["name"] == "bad.txt":
            os.kill(worker.process.pid, fate)
            os.waitid(os.P_PID, worker.process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        return ask(worker, request)

    monkeypatch.setattr(pool._Worker, "ask", strike)
    monkeypatch.setenv("LAKEHOUSE_WORKERS", "1")
    configure(add(dataset, {"a.txt": "A", "bad.txt": "B", "c.txt": "C"}), "ingest: {timeout: 2}")
    run(dataset)
    found = documents(dataset)
    assert reason in found["bad.txt"].first("processingError")
    assert found["a.txt"].get("bodyText") + found["c.txt"].get("bodyText") == ["A", "C"]


def test_a_run_without_changes_loads_no_engine(dataset, add):
    configure(add(dataset, {"a.txt": "A"}), "ingest: {extract: false}")
    run(dataset)
    script = (
        "import sys; from lakehouse_assets.lake.folder import LakeFolder\n"
        "import lakehouse_assets.sources.ingest.run as r\n"
        "print(r.Run(LakeFolder(sys.argv[1]).dataset('test')).is_needed(), "
        "{'polars', 'followthemoney', 'kreuzberg'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, dataset.folder.lake.storage.uri], text=True)
    assert printed == "False set()\n"
