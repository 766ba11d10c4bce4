import hashlib
import json

from lakehouse_assets import Lake
from lakehouse_assets_tests.support import lakehouse

SHA1 = hashlib.sha1(b"same").hexdigest()
FOLDER = f"archive/{SHA1[:2]}/{SHA1[2:4]}/{SHA1[4:6]}/{SHA1}"


def test_the_same_file_in_two_folders_is_one_blob_and_two_files(any_dataset, tmp_path):
    for folder in "ab":
        (tmp_path / "leak" / folder).mkdir(parents=True)
        (tmp_path / "leak" / folder / "x.txt").write_bytes(b"same")
    assert any_dataset.add(tmp_path / "leak").new == 2
    before = sorted(any_dataset.folder.storage.entries("archive"))
    assert (any_dataset.add(tmp_path / "leak").known, sorted(any_dataset.folder.storage.entries("archive"))) == (
        2,
        before,
    )
    files = sorted(any_dataset.files(), key=lambda file: file.path)
    assert [(file.path, file.checksum, file.size) for file in files] == [
        (f"leak/{name}/x.txt", SHA1, 4) for name in "ab"
    ]
    assert {entry.key for entry in before} == {f"{FOLDER}/blob", *(f"{FOLDER}/{file.id}.json" for file in files)}
    assert any_dataset.open(SHA1).read() == b"same"


def test_another_tools_blob_is_listed_with_or_without_metadata(lake, dataset):
    dataset.folder.storage.write(f"{FOLDER}/blob", b"same")
    assert [(file.checksum, file.size) for file in dataset.files()] == [(SHA1, 4)]
    dataset.folder.storage.write_json(f"{FOLDER}/theirs.json", {"key": "in/report.txt"})
    assert json.loads(lakehouse(lake, "files", "test").stdout)["path"] == "in/report.txt"
    assert lakehouse(lake, "cat", "test", SHA1).stdout == "same"


def test_neither_a_link_out_of_the_folder_nor_the_lake_itself_is_archived(lake, dataset, tmp_path, tmp_path_factory):
    (secret := tmp_path_factory.mktemp("outside") / "secret").write_text("mine")
    (tmp_path / "link").symlink_to(secret)
    (tmp_path / "real.txt").write_text("theirs")
    dataset.add(tmp_path)
    assert [file.name for file in dataset.files()] == ["real.txt"]


def test_the_lake_is_not_added_to_itself_by_any_path(tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "memo.txt").write_text("Text.")
    (tmp_path / "link").symlink_to(work)
    for lake, given in (
        (work / "lake", tmp_path / "link"),
        (tmp_path / "link/lake", work),
        (work / "lake", work / "lake"),
    ):
        dataset = Lake(lake).dataset("test")
        dataset.folder.create()
        if not (work / "settings").is_symlink():
            (work / "settings").symlink_to(work / "lake/config.yml")
        dataset.add(given)
        assert {file.name for file in dataset.files()} == {"memo.txt"}
