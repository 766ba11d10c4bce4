import shutil
from types import SimpleNamespace

import pytest

from lakehouse_assets import Lake
from lakehouse_assets.errors import InvalidInput, LakeError, NotFound
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.sources.migrate import Count, blobs, migrate
from lakehouse_assets_tests import support
from lakehouse_assets_tests.sources import migration
from lakehouse_assets_tests.support import entity

NAMES = ["note.txt", "report.doc", "report.pdf", "unread.txt", "foreign.txt"]


@pytest.fixture(scope="module")
def aleph(tmp_path_factory):
    """A store and an archive as Aleph leaves them. One blob belongs to another collection."""
    root = tmp_path_factory.mktemp("aleph")
    files = [root / name for name in NAMES]
    for file in files:
        file.write_text(f"The bytes of {file.name}")
    sums = dict(zip(NAMES, migration.servicelayer(files, path=root / "archive"), strict=True))
    fragments = [
        ["aleph", None, entity("1.sig", "Folder", fileName="inbox")],
        ["aleph", None, entity("2.sig", "Document", fileName="note.txt", contentHash=sums["note.txt"], parent="1.sig")],
        ["ingest", None, entity("2.sig", "PlainText", bodyText="As Aleph read it", processingStatus="success")],
        ["analyze", "0", entity("2.sig", "PlainText", namesMentioned="Anna Ivanova")],
        ["ingest", None, entity("../3", "Pages", fileName="report.doc", contentHash=sums["report.doc"])],
        ["ingest", "pdf", entity("../3", "Pages", pdfHash=sums["report.pdf"], indexText="Second First")],
        ["ingest", None, entity("page-a", "Page", document="../3", index="10", bodyText="Tenth page")],
        ["ingest", None, entity("page-b", "Page", document="../3", index="9", bodyText="Ninth page")],
        [
            "aleph",
            None,
            entity("4.sig", "Document", fileName="unread.txt", contentHash=sums["unread.txt"], parent="1.sig"),
        ],
    ]
    uri = f"sqlite:///{root}/store"
    export = migration.ftm_store([uri], {"collection_1": fragments})[uri]["collection_1"]
    return SimpleNamespace(store=uri, archive=root / "archive", files=files, sums=sums, export=export)


@pytest.fixture
def moved(dataset, aleph):
    migrate(dataset.folder, "ftm-store", aleph.store)
    return dataset


def test_blobs_join_their_documents_and_bring_alephs_text(moved, aleph, tiny_ranges):
    before = migration.contents(aleph.archive)
    assert migrate(moved.folder, "servicelayer", aleph.archive).counts == [Count("blobs", 4, 4)]
    files = {file.path: file for file in moved.files()}
    assert sorted(files) == ["inbox/note.txt", "report.doc", "report.doc.pdf", "unread.txt"]
    assert (files["inbox/note.txt"].id, files["unread.txt"].id) == ("2.sig", "4.sig")
    assert moved.open(aleph.sums["report.pdf"]).read() == b"The bytes of report.pdf"
    assert moved.text(aleph.sums["note.txt"]) == "As Aleph read it"
    assert moved.text(aleph.sums["report.doc"]) == "Ninth page\n\nTenth page"
    assert migration.contents(aleph.archive) == before


def test_make_loses_nothing_and_extracts_only_what_aleph_never_read(moved, aleph):
    migrate(moved.folder, "servicelayer", aleph.archive)
    support.configure(moved, "analyze: {enabled: false}")
    moved.make()
    made, expected = migration.essence(support.exported(moved).values()), migration.essence(aleph.export)
    unread, known = made.pop("4.sig")[1], expected.pop("4.sig")[1]
    assert made == expected
    assert unread["bodyText"] == ["The bytes of unread.txt"]
    assert unread.items() >= known.items()
    assert Archive(moved.folder).holding(aleph.sums["note.txt"]).texts == ["aleph"]

    files = list(moved.files())
    assert migrate(moved.folder, "servicelayer", aleph.archive).copied == 0
    assert list(moved.files()) == files


def test_all_takes_the_blobs_of_other_collections_too(moved, aleph):
    assert migrate(moved.folder, "servicelayer", aleph.archive, all_blobs=True).counts == [Count("blobs", 5, 5)]
    assert [file.path for file in moved.files() if not file.described and file.id != "4.sig"] == ["foreign.txt"]


def test_an_archive_on_s3_moves_into_a_lake_on_s3(s3_uri, aleph):
    bucket = s3_uri.split("/")[2]
    migration.servicelayer(aleph.files, bucket=bucket)
    dataset = Lake(s3_uri).dataset("test")
    dataset.import_entities(aleph.export)
    assert migrate(dataset.folder, "servicelayer", f"s3://{bucket}", all_blobs=True).copied == 5
    assert dataset.open(aleph.sums["note.txt"]).read() == b"The bytes of note.txt"
    assert dataset.text(aleph.sums["note.txt"]) == "As Aleph read it"


def test_damaged_and_missing_blobs_are_named_and_the_rest_arrives(lake, moved, aleph, tmp_path):
    archive = shutil.copytree(aleph.archive, tmp_path / "archive")
    damaged = next(archive.rglob("note.txt"))
    damaged.write_text("cut sh")
    next(archive.rglob("unread.txt")).unlink()
    done = support.lakehouse(lake, "migrate", "servicelayer", archive, "test", check=False)
    assert done.returncode == 1
    assert f"{damaged} is damaged" in done.stderr
    assert f"{aleph.sums['unread.txt']}, the contentHash of 4.sig, is not in" in done.stderr
    assert "blobs: 4 in the source, 2 in the lake" in done.stderr
    assert set(Archive(moved.folder).holdings()) == {aleph.sums["report.doc"], aleph.sums["report.pdf"]}
    assert migrate(moved.folder, "servicelayer", aleph.archive).copied == 2


def test_a_whole_copy_beside_a_damaged_one_is_taken(moved, aleph, tmp_path):
    archive = shutil.copytree(aleph.archive, tmp_path / "archive")
    next(archive.rglob("note.txt")).with_name("a.txt").write_text("cut sh")
    assert migrate(moved.folder, "servicelayer", archive).copied == 4


def test_an_interrupted_run_leaves_no_bare_blob_and_resumes(moved, aleph, monkeypatch):
    keep = blobs.Intake.keep

    def failing(self, staged, file):
        keep(self, staged, file)
        raise LakeError("the disk went away")

    with monkeypatch.context() as patch, pytest.raises(LakeError, match="went away"):
        patch.setattr(blobs.Intake, "keep", failing)
        migrate(moved.folder, "servicelayer", aleph.archive)
    held = [holding for holding in Archive(moved.folder).holdings().values() if holding.has_blob]
    assert held and all(holding.file_ids for holding in held)
    assert migrate(moved.folder, "servicelayer", aleph.archive).copied == 4 - len(held)


def test_mistakes_name_their_remedy(dataset, aleph, tmp_path):
    with pytest.raises(NotFound, match="not an Aleph archive"):
        migrate(dataset.folder, "servicelayer", tmp_path)
    with pytest.raises(InvalidInput, match="migrate ftm-store` first"):
        migrate(dataset.folder, "servicelayer", aleph.archive)
    assert not dataset.folder.exists()
