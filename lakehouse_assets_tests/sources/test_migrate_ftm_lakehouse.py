import hashlib
import json
import shutil
from datetime import datetime
from types import SimpleNamespace

import pytest

from lakehouse_assets import Lake
from lakehouse_assets.errors import InvalidInput, LakeError, NotFound
from lakehouse_assets.lake.archive import Archive
from lakehouse_assets.lake.folder import open_storage
from lakehouse_assets.sources.migrate import blobs, migrate, transfer
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests import support
from lakehouse_assets_tests.sources import migration

pytestmark = migration.needs_peer

FILES = {"inbox/read.txt": b"Read before", "copy.txt": b"Read before", "inbox/unread.txt": b"Never read"}
SHA1 = {hashlib.sha256(content).hexdigest(): hashlib.sha1(content).hexdigest() for content in FILES.values()}
READ, UNREAD = SHA1.values()
FIELDS = ["entity_id", "prop", "value", "origin", "dataset", "lang", "external", "first_seen", "last_seen"]


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    root = tmp_path_factory.mktemp("peer")
    (root / "documents" / "inbox").mkdir(parents=True)
    for name, content in FILES.items():
        (root / "documents" / name).write_bytes(content)
    live = migration.ftm_lakehouse(root / "lake", root / "documents")
    return SimpleNamespace(lake=root / "lake", plain=root / "lake" / "plain", live=live)


def own_export(folder):
    text = (folder / "entities.ftm.json").read_text()
    for sha256, sha1 in SHA1.items():
        text = text.replace(sha256, sha1)
    return migration.essence(map(json.loads, text.splitlines()))


def comparable(statement):
    times = {name: datetime.fromisoformat(statement[name]).replace(tzinfo=None) for name in FIELDS[-2:]}
    statement = statement | times | {"value": SHA1.get(statement["value"], statement["value"])}
    return tuple(statement[name] for name in FIELDS)


@pytest.mark.parametrize("name", ["plain", "merged"])
def test_the_export_and_live_statements_equal_its_own(dataset, peer, name):
    before = migration.contents(peer.lake)
    migrate(dataset.folder, "ftm-lakehouse", peer.lake / name)
    support.publish(dataset)
    assert migration.essence(support.exported(dataset).values()) == own_export(peer.lake / name)
    held = dataset.snapshot().history(support.exported(dataset))
    ours = {row for row in held.select(FIELDS).rows() if row[1] != "id"}
    assert ours == {comparable(statement) for statement in peer.live[name] if statement["prop"] != "id"}
    assert migration.contents(peer.lake) == before


def test_blobs_are_stored_by_sha1_with_metadata_and_text(dataset, peer):
    migrate(dataset.folder, "ftm-lakehouse", peer.plain)
    files = {file.name: file for file in dataset.files()}
    assert {name: file.checksum for name, file in files.items()} == {
        "read.txt": READ,
        "copy.txt": READ,
        "unread.txt": UNREAD,
    }
    assert all(dataset.get(file.id).get("contentHash") == [file.checksum] for file in files.values())
    assert dataset.open(READ).read() == b"Read before"
    assert (Archive(dataset.folder).holding(READ).texts, dataset.text(READ)) == (["tesseract"], "What the old OCR saw")
    former = dataset.folder.storage.read_json(Archive.metadata_key(UNREAD, files["unread.txt"].id))["former"]
    assert (former["key"], SHA1[former["checksum"]]) == ("inbox/unread.txt", UNREAD)


def test_make_adds_only_the_text_that_was_never_extracted(dataset, peer):
    support.configure(dataset, "analyze: {enabled: false}")
    migrate(dataset.folder, "ftm-lakehouse", peer.plain)
    dataset.make()
    made, expected = migration.essence(support.exported(dataset).values()), own_export(peer.plain)
    unread = next(file.id for file in dataset.files() if file.checksum == UNREAD)
    assert made.pop(unread)[1].items() >= (expected.pop(unread)[1] | {"bodyText": ["Never read"]}).items()
    assert made == expected
    assert (dataset.index()["title"], dataset.index()["publisher"]["name"]) == ("A register", "Registrar")
    assert "old.example" not in json.dumps(dataset.folder.config_data())
    assert str(peer.lake) not in json.dumps(dataset.folder.config_data())


def test_the_file_of_a_deleted_document_is_kept_from_the_ingestor(dataset, peer):
    migrate(dataset.folder, "ftm-lakehouse", peer.lake / "merged")
    file = next(file for file in dataset.files() if file.checksum == UNREAD)
    assert (file.path, file.described, dataset.get(file.id)) == ("inbox/unread.txt", True, None)


def test_an_interrupted_run_resumes_without_reading_blobs_again(dataset, peer, monkeypatch, tiny_ranges):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(transfer, "run", lambda *_, **__: 1 / 0)
        migrate(dataset.folder, "ftm-lakehouse", peer.plain)
    assert [file.described for file in dataset.files()] == [True, True]
    monkeypatch.delattr(blobs.Intake, "staged")
    migrate(dataset.folder, "ftm-lakehouse", peer.plain)
    assert sorted(file.name for file in dataset.files()) == ["copy.txt", "read.txt", "unread.txt"]


def test_a_second_run_writes_nothing(dataset, peer):
    migrate(dataset.folder, "ftm-lakehouse", peer.plain)
    version, archive = Translog(dataset.folder).version, set(dataset.folder.storage.entries("archive"))
    again = migrate(dataset.folder, "ftm-lakehouse", peer.plain)
    assert (again.copied, Translog(dataset.folder).version) == (0, version)
    assert set(dataset.folder.storage.entries("archive")) == archive


def test_a_damaged_blob_is_named_and_linked_once_it_is_mended(dataset, peer, tmp_path):
    source = shutil.copytree(peer.plain, tmp_path / "source")
    blob = next(path for path in source.rglob("blob") if path.read_bytes() == b"Never read")
    blob.write_bytes(b"Never")
    with pytest.raises(LakeError, match=f"blobs: 2 in the source, 1 in the lake; {blob} is damaged"):
        migrate(dataset.folder, "ftm-lakehouse", source)
    assert list(Archive(dataset.folder).holdings()) == [READ]
    blob.write_bytes(b"Never read")
    migrate(dataset.folder, "ftm-lakehouse", source)
    support.publish(dataset)
    assert migration.essence(support.exported(dataset).values()) == own_export(source)


def test_the_blob_of_a_purged_document_is_not_brought_in(dataset, peer):
    unread = next(item["entity_id"] for item in peer.live["plain"] if item["value"] == "unread.txt")
    dataset.import_entities([{"id": unread, "schema": "Document", "properties": {"title": ["Unread"]}}])
    dataset.purge(unread)
    migrate(dataset.folder, "ftm-lakehouse", peer.plain)
    assert list(Archive(dataset.folder).holdings()) == [READ]


def test_a_dataset_on_s3_moves_into_a_lake_on_s3(s3_uri, peer):
    source = open_storage(f"{s3_uri}-old/plain")
    for path, content in migration.contents(peer.plain).items():
        source.write(path.relative_to(peer.plain).as_posix(), content)
    dataset = Lake(s3_uri).dataset("test")
    migrate(dataset.folder, "ftm-lakehouse", source.uri)
    assert migration.essence(item.to_dict() for item in dataset.entities()) == own_export(peer.plain)
    assert dataset.text(READ) == "What the old OCR saw"


def test_mistakes_name_their_remedy(dataset, peer):
    with pytest.raises(NotFound, match="the folder of one ftm-lakehouse dataset"):
        migrate(dataset.folder, "ftm-lakehouse", peer.lake)
    with pytest.raises(InvalidInput, match="a source is only read"):
        migrate(Lake(peer.lake).dataset("plain").folder, "ftm-lakehouse", peer.plain)
    assert not dataset.folder.exists()
