"""Archives: their members, their names, their damage and their limits."""

import gzip
import io
import random
import shutil
import tarfile

import libarchive
import pyarrow as pa
import pytest

from lakehouse_assets import limits
from lakehouse_assets.sources.ingest import kinds, worker
from lakehouse_assets.sources.ingest.content import Content
from lakehouse_assets.sources.ingest.reading import Reading
from lakehouse_assets_tests.sources.test_ingest import documents
from lakehouse_assets_tests.sources.test_ingest_formats import form, ingested, saved_by_libreoffice
from lakehouse_assets_tests.support import zipped

needs_unar = pytest.mark.skipif(not shutil.which("lsar"), reason="unar is not installed")
MEMBERS = {f"in/{number}.txt": random.Random(number).randbytes(3000).hex().encode() for number in range(4)}


def packed(folder, format_, members=MEMBERS, compression=None):
    with libarchive.file_writer(str(path := folder / "packed"), format_, compression) as package:
        for name, data in members.items():
            package.add_file_from_memory(name, len(data), data)
    return path.read_bytes()


def read(folder, data, passwords=()):
    """In this process, which takes a millisecond."""
    (folder / "blob").write_bytes(data)
    shutil.rmtree(folder / "out", ignore_errors=True)
    content = Content("application/octet-stream")
    return worker.read(Reading(folder / "blob", "a", content, folder / "out", 10**9, 100, 8, list(passwords)), False)


def members(content):
    return {member.name: member.path.read_bytes() for member in content.members}


def test_members_lie_below_their_package_whatever_their_names_say(tmp_path):
    with tarfile.open(fileobj=(bundle := io.BytesIO()), mode="w:gz") as package:
        (entry := tarfile.TarInfo("../../up/tarred.txt")).size = 10
        package.addfile(entry, io.BytesIO(b"From a tar"))
    files = {"bundle.tgz": bundle.getvalue(), "log.txt.gz": gzip.compress(b"From gzip")}
    files |= {"seven.7z": packed(tmp_path, "7zip", {"Отчёт.txt": b"From 7z"})}
    files |= {"fast.txt.zst": pa.compress(b"From zstd", "zstd", asbytes=True)}
    found = documents(ingested(tmp_path, files))
    texts = [found[name].first("bodyText") for name in ("tarred.txt", "log.txt", "Отчёт.txt", "fast.txt")]
    assert texts == ["From a tar", "From gzip", "From 7z", "From zstd"]
    assert found["up"].get("parent") == [found["bundle.tgz"].id]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8", "Отчет за год.txt"),
        ("cp866", "Договор поставки.txt"),
        ("cp850", "Überweisung Müller.txt"),
        ("cp932", "契約書の写し.txt"),
        ("gbk", "北京公司合同.txt"),
    ],
)
def test_names_in_a_local_code_page_are_read(tmp_path, encoding, name):
    raw = name.encode(encoding)
    assert list(members(read(tmp_path, zipped({"X" * len(raw): "a"}).replace(b"X" * len(raw), raw)))) == [name]


@pytest.mark.parametrize("format_", ["zip", "ustar"])
def test_a_package_that_is_cut_short_gives_what_it_still_has_and_says_so(tmp_path, format_):
    whole = packed(tmp_path, format_)
    content = read(tmp_path, whole[: whole.index(b"in/3.txt") + 2000])
    found = members(content)
    assert MEMBERS["in/3.txt"].startswith(found.pop("in/incomplete-3.txt", b""))
    assert found == dict(list(MEMBERS.items())[:3]) and '"in/3.txt" is broken' in content.error


@pytest.mark.parametrize("kind", ["zip", "7zip", "tar.gz", "pdf", "docx", "odt", "xlsx"])
def test_damage_is_never_a_success_with_less_in_it(tmp_path, kind):
    others = {name.partition(".")[2]: data for name, data in saved_by_libreoffice().items() if "locked" not in name}
    makers = {"tar.gz": lambda: packed(tmp_path, "ustar", compression="gzip"), "pdf": form}
    whole = others.get(kind) or makers.get(kind, lambda: packed(tmp_path, kind))()

    def result(data):
        content = read(tmp_path, data)
        return content.error or (content.text, len(content.scans), sorted(members(content).values()))

    expected, chance = result(whole), random.Random(kind)
    assert not isinstance(expected, str)
    for place in chance.sample(range(20, len(whole)), 8):
        # PDF has no checksums.
        for damaged in (whole[:place], whole[:place] + bytes(16) + whole[place + 16 :])[: 1 if kind == "pdf" else 2]:
            assert isinstance(found := result(damaged), str) or found == expected, place


@pytest.mark.parametrize("name", ["locked.zip", pytest.param("locked.7z", marks=needs_unar)])
def test_a_locked_package_opens_with_its_password_and_with_no_other(tmp_path, name):
    data = saved_by_libreoffice()[name]
    for wrong in ([], ["wrong"]):
        content = read(tmp_path, data, wrong)
        assert not content.members and "protected by a password" in content.error
    content = read(tmp_path, data, ["wrong", "abc"])
    assert (members(content), content.error) == ({"a.txt": b"hello secret world\n", "b.txt": b"second file\n"}, "")


def test_a_locked_member_does_not_keep_the_others_in(tmp_path):
    data = bytearray(zipped({"secret.txt": "Hidden", "open.txt": "Plain"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    content = read(tmp_path, bytes(data))
    assert (members(content), content.error) == (
        {"open.txt": b"Plain"},
        'The member "secret.txt" is protected by a password.',
    )


def test_a_missing_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    content = read(tmp_path, b"\0\1\0\0Standard Jet DB\0" + bytes(2000))
    assert content.mime_type == kinds.ACCESS and "install MDB Tools" in content.error


def test_nested_packages_share_their_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PACKAGE_DEPTH", 2)
    monkeypatch.setattr(limits, "PACKAGE_BYTES", 3000)
    monkeypatch.setattr(limits, "PACKAGE_MEMBERS", 3)
    files = {
        "deep.zip": zipped({"1.zip": zipped({"2.zip": zipped({"3.txt": "Too deep"})})}),
        "large.zip": zipped({"half.txt": "a" * 2000, "more.7z": packed(tmp_path, "7zip", {"rest.txt": b"b" * 2000})}),
        "many.zip": zipped({f"m{number}.txt": "Member" for number in range(5)}),
        "large.docx": saved_by_libreoffice()["parts.docx"],
    }
    found = documents(ingested(tmp_path, files))
    assert "too many packages" in found["2.zip"].first("processingError")
    assert all("expands to more" in found[name].first("processingError") for name in ("more.7z", "large.docx"))
    assert "more members" in found["many.zip"].first("processingError")
    assert sorted(name for name in found if name.endswith(".txt")) == ["half.txt", "m0.txt", "m1.txt", "m2.txt"]
