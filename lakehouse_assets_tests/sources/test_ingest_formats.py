"""What each kind of file becomes."""

import gzip
import io
import struct
import tarfile
from email.message import EmailMessage

import openpyxl
import pytest

from lakehouse_assets import Lake, limits
from lakehouse_assets.sources.ingest.entities import pieces
from lakehouse_assets_tests.sources.test_ingest import documents, needs_ocr, picture, run, saved, zipped
from lakehouse_assets_tests.support import SAMPLES, configure, needs_samples

GERMAN = "Herr Müller überweist 500 € für die Straße nach Köln."
RUSSIAN = "Директор компании подписал договор о поставке нефти в Москве."
JAPANESE = "東京の会社は新しい契約に署名しました。取締役は山田です。"
ENCODED = {
    "cp1252": GERMAN,
    "utf-16": GERMAN,
    "utf-8-sig": GERMAN,
    "cp1251": RUSSIAN,
    "koi8-r": RUSSIAN,
    "cp932": JAPANESE,
}


def ingested(folder, files, config="title: Test"):
    (folder / "leak").mkdir()
    for name, data in files.items():
        (folder / "leak" / name).write_bytes(data)
    dataset = Lake(folder / "lake").dataset("test")
    dataset.add(folder / "leak")
    configure(dataset, config)
    run(dataset)
    return dataset


def mail():
    message = EmailMessage()
    message["From"], message["To"] = "Jörg Roth <j@example.org>", '"Lee, Ann" <a@example.org>, b@example.org'
    message["Subject"], message["Date"] = "Grüße", "Tue, 03 Mar 2020 10:00:00 +0100"
    message.set_content("See the contract.")
    message.add_alternative("<p>See the <b>contract</b>.</p>", subtype="html")
    message.add_attachment(b"Signed in Riga", "application", "octet-stream", filename="Vertrag ä.txt")
    return message.as_bytes()


def compound_file(tree):
    """A minimal OLE container, with every stream in the mini stream."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    entries, small, small_table = [], b"", []

    def chain(start, count):
        return [*range(start + 1, start + count), end]

    def enter(name, node, kind):
        nonlocal small
        entry = {"name": name, "kind": kind, "right": free, "child": free, "start": len(small_table), "size": 0}
        entries.append(entry)
        if kind == 2:
            entry["size"] = len(node)
            small += node + bytes(-len(node) % 64)
            small_table.extend(chain(len(small_table), -(-len(node) // 64)))
        for key, value in node.items() if kind != 2 else ():
            number = len(entries)
            enter(key, value, 1 if isinstance(value, dict) else 2)
            entries[number]["right"], entry["child"] = entry["child"], number

    enter("Root Entry", tree, 5)
    listing = -(-len(entries) // 4)
    entries[0] |= {"start": 2 + listing, "size": len(small)}
    table = [0xFFFFFFFD, end, *chain(2, listing), *chain(2 + listing, -(-len(small) // 512))]
    directory = b"".join(
        struct.pack("<64sHBB", entry["name"].encode("utf-16-le"), 2 * len(entry["name"]) + 2, entry["kind"], 1)
        + struct.pack("<3I36xIQ", free, entry["right"], entry["child"], entry["start"], entry["size"])
        for entry in entries
    )
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x", 62, 3, 0xFFFE, 9, 6)
    header += struct.pack("<10I", 0, 1, 2, 0, 4096, 1, 1, end, 0, 0).ljust(472, b"\xff")
    tables = [struct.pack(f"<{len(items)}I", *items).ljust(512, b"\xff") for items in (table, small_table)]
    return b"".join(part + bytes(-len(part) % 512) for part in (header, *tables, directory, small))


def outlook():
    def storage(padding, values, **inner):
        typed = {f"{key:04X}{0x102 if isinstance(value, bytes) else 0x1F:04X}": value for key, value in values.items()}
        listing = bytes(padding) + b"".join(struct.pack("<I12x", int(tag, 16)) for tag in typed)
        streams = {
            f"__substg1.0_{tag}": v if isinstance(v, bytes) else v.encode("utf-16-le") for tag, v in typed.items()
        }
        return {"__properties_version1.0": listing, **streams, **inner}

    forwarded = {"__substg1.0_3701000D": storage(24, {0x37: "Earlier", 0x1000: "The first offer"})}
    parts = {
        "__attach_version1.0_#00000000": storage(8, {0x3707: "terms.txt", 0x3701: b"Thirty days"}),
        "__attach_version1.0_#00000001": storage(8, {0x3707: "earlier"}, **forwarded),
        "__recip_version1.0_#00000000": storage(8, {0x3001: "Ann", 0x39FE: "ann@example.org"}),
    }
    return compound_file(storage(32, {0x37: "Offer", 0x1000: "As agreed"}, **parts))


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Owner", "Lena Voss"])
    book.create_sheet("Second").append(["Bank", "Nordkasse"])
    book.save(data)
    return data.getvalue()


def tarred(name, data):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as package:
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        package.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def locked_zip():
    data = bytearray(zipped({"secret.txt": "Hidden", "open.txt": "Plain"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    return bytes(data)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    files = {f"{encoding}.txt": text.encode(encoding) for encoding, text in ENCODED.items()}
    files |= {
        "late.txt": b"plain words " * 30_000 + GERMAN.encode(),
        "page.html": b"<title>T</title><script>x()</script><p>Ann <b>L</b>ee &amp; Co<table><tr><td>a<td>b</table>",
        "people.csv": b"name,born\nAnn,1970\n",
        "mail.eml": mail(),
        "inbox": b"From j@example.org Tue Mar  3 10:00:00 2020\nFrom: j@example.org\nMessage-ID: <1@x>\n\nBoxed\n",
        "offer.msg": outlook(),
        "misnamed.txt": workbook(),
        "bundle.tgz": tarred("../../up/tarred.txt", b"From a tar"),
        "log.txt.gz": gzip.compress(b"From gzip"),
        "locked.zip": locked_zip(),
        "locked.docx": compound_file({"EncryptedPackage": b"12345678"}),
        "cut.xlsx": workbook()[:900],
        "cut.pdf": b"%PDF-1.7\n1 0 obj\n<<",
        "program.bin": bytes(range(256)) * 8,
    }
    return documents(ingested(tmp_path_factory.mktemp("formats"), files))


@pytest.mark.parametrize("encoding", ENCODED)
def test_text_is_read_in_its_encoding(found, encoding):
    assert found[f"{encoding}.txt"].get("bodyText") == [ENCODED[encoding]]


def test_the_encoding_is_judged_by_the_whole_file(found):
    assert found["late.txt"].first("bodyText").endswith(GERMAN)


def test_html_gives_its_visible_text(found):
    assert (found["page.html"].get("title"), found["page.html"].get("bodyText")) == (["T"], ["Ann Lee & Co\na\tb"])


def test_the_bytes_decide_the_schema(found):
    assert [found[name].schema.name for name in ("misnamed.txt", "people.csv", "inbox")] == [
        "Workbook",
        "Table",
        "Package",
    ]
    assert all(word in found["misnamed.txt"].first("bodyText") for word in ("Lena Voss", "Nordkasse"))


def test_mail_has_its_headers_one_body_and_its_attachment(found):
    message = found["mail.eml"]
    assert message.get("sender") == ["Jörg Roth <j@example.org>"]
    assert sorted(message.get("to")) == ["Lee, Ann <a@example.org>", "b@example.org"]
    assert message.get("subject") + message.get("date") == ["Grüße", "2020-03-03T09:00:00"]
    assert message.get("bodyText") == ["See the contract."]
    assert found["Vertrag ä.txt"].get("parent") + found["Vertrag ä.txt"].get("bodyText") == [
        message.id,
        "Signed in Riga",
    ]


def test_outlook_attachments_and_attached_messages_are_children(found):
    message = found["offer.msg"]
    assert message.get("subject") + message.get("to") == ["Offer", "Ann <ann@example.org>"]
    assert found["terms.txt"].get("parent") + found["terms.txt"].get("bodyText") == [message.id, "Thirty days"]
    assert found["earlier.eml"].get("subject") + found["earlier.eml"].get("bodyText") == ["Earlier", "The first offer"]


def test_tar_gzip_and_mbox_are_unpacked_below_their_package(found):
    assert [found[name].first("bodyText") for name in ("tarred.txt", "log.txt", "1.eml")] == [
        "From a tar",
        "From gzip",
        "Boxed",
    ]
    assert found["up"].get("parent") == [found["bundle.tgz"].id]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("locked.zip", "password"),
        ("locked.docx", "password"),
        ("cut.xlsx", "broken"),
        ("cut.pdf", "broken"),
        ("program.bin", "no reader"),
    ],
)
def test_an_unreadable_file_is_a_document_with_a_reason(found, name, reason):
    assert found[name].get("processingStatus") == ["failed"]
    assert reason in found[name].first("processingError")


def test_a_locked_member_does_not_keep_the_others_in(found):
    assert found["open.txt"].get("bodyText") == ["Plain"]


def test_nested_packages_share_their_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PACKAGE_DEPTH", 2)
    monkeypatch.setattr(limits, "PACKAGE_BYTES", 3000)
    monkeypatch.setattr(limits, "PACKAGE_MEMBERS", 3)
    files = {
        "deep.zip": zipped({"1.zip": zipped({"2.zip": zipped({"3.txt": "Too deep"})})}),
        "large.zip": zipped({"half.txt": "a" * 2000, "more.zip": zipped({"rest.txt": "b" * 2000})}),
        "many.zip": zipped({f"m{number}.txt": "Member" for number in range(5)}),
    }
    found = documents(ingested(tmp_path, files))
    assert "too many packages" in found["2.zip"].first("processingError")
    assert "expands to more" in found["more.zip"].first("processingError")
    assert "more members" in found["many.zip"].first("processingError")
    assert sorted(name for name in found if name.endswith(".txt")) == ["half.txt", "m0.txt", "m1.txt", "m2.txt"]


def test_long_text_is_cut_between_words_and_never_inside_a_character(monkeypatch):
    monkeypatch.setattr(limits, "VALUE_BYTES", 15)
    assert list(pieces("alpha beta gamma delta")) == ["alpha beta", "gamma delta"]
    assert list(pieces("ü" * 10)) == ["ü" * 7, "ü" * 3]


@needs_ocr
def test_scans_are_read_page_by_page_whichever_way_they_lie(tmp_path):
    def two_pages(format, **options):
        rest = [picture("Second payment")]
        return saved(picture("First payment"), format, save_all=True, append_images=rest, **options)

    files = {
        "scan.pdf": two_pages("PDF", resolution=200),
        "fax.tif": two_pages("TIFF"),
        "dark.jpg": saved(picture("Night transfer", "white", "black"), "JPEG"),
        "turned.png": saved(picture("The firm kept their freight").rotate(180), "PNG"),
    }
    dataset = ingested(tmp_path, files)
    found = documents(dataset)
    assert found["scan.pdf"].get("bodyText") == found["fax.tif"].get("bodyText") == ["First payment\n\nSecond payment"]
    assert found["dark.jpg"].get("bodyText") == ["Night transfer"]
    assert found["turned.png"].get("bodyText") == ["The firm kept their freight"]
    pages = [(page.first("document"), page.first("index"), page.first("bodyText")) for page in dataset.entities("Page")]
    assert pages == [(found["scan.pdf"].id, "1", "First payment"), (found["scan.pdf"].id, "2", "Second payment")]


@needs_samples
@needs_ocr
def test_every_sample_gives_text_or_a_named_reason(tmp_path):
    dataset = ingested(tmp_path, {path.name: path.read_bytes() for path in (SAMPLES / "documents").glob("*.*")})
    found = documents(dataset)
    failed = {name: item.first("processingError") for name, item in found.items() if item.has("processingError")}
    assert failed == {
        "empty.pdf": "The file is empty.",
        "password-hunter2.pdf": "The file is protected by a password.",
        "PAK_adm1.dbf": "There is no reader for application/octet-stream.",
        "test-documents.rar": "There is no reader for application/octet-stream.",
        "testPST.pst": "There is no reader for application/vnd.ms-outlook-pst.",
    }
    assert {name for name, item in found.items() if not item.has("bodyText")} == {*failed, "leak", "test-documents.zip"}
    expected = {"example.pdf": "SAMENV", "regression_jpg.jpg": "Debian", "greek.pdf": "HOLDINGS", "piste.msg": "GMX"}
    assert [name for name, word in expected.items() if word not in found[name].first("bodyText")] == []
    assert len(list(dataset.entities("Page", properties={"document": found["500 pages.pdf"].id}))) == 500
