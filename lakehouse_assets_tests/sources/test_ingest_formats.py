"""What each kind of file becomes."""

import io
import json
import re
import shutil
import sqlite3
import struct
import subprocess
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pikepdf
import pytest
from pikepdf import Name
from PIL import Image, ImageDraw, ImageFont

from lakehouse_assets import Lake, limits
from lakehouse_assets.sources.ingest.entities import pieces
from lakehouse_assets_tests.sources.test_ingest import documents, needs_ocr, picture, saved, zipped
from lakehouse_assets_tests.support import SAMPLES, build, configure, current, needs_samples, publish

GERMAN = "Herr Müller überweist 500 € für die Straße nach Köln."
RUSSIAN = "Директор компании подписал договор о поставке нефти в Москве."
JAPANESE = "東京の会社は新しい契約に署名しました。取締役は山田です。"
FIXTURES = Path(__file__).parent / "documents"
"""Made for these tests. Those in the tar file were saved by LibreOffice and 7-Zip."""
PACKAGED = b"....\2\0label\0C:\\Deals\\deal.txt\0....\1\0\0\0\0\6\0\0\0packed"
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
    build(dataset, "archive", "ingested", "linked")
    return dataset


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


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Owner", "Lena Voss"])
    book.create_sheet("Second").append(["Bank", "Nordkasse"])
    book.save(data)
    return data.getvalue()


def office_file(main, parts):
    return zipped({"[Content_Types].xml": "<Types/>", main[0]: main[1], **parts})


def word(body, **parts):
    spaces = 'xmlns:w="w" xmlns:r="r" xmlns:mc="mc"'
    parts = {f"word/{name}.xml": f"<w:{name} {spaces}>{text}</w:{name}>" for name, text in parts.items()}
    return office_file(("word/document.xml", f"<w:document {spaces}>{body}</w:document>"), parts)


def paragraph(text, before=""):
    return f"<w:p><w:r>{before}<w:t>{text}</w:t></w:r></w:p>"


def pdf(lines, *, password=None, scan=None):
    document = pikepdf.new()
    page = document.add_blank_page()
    font = pikepdf.Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica)
    page.Resources = pikepdf.Dictionary(Font={"/F": font})
    drawn = "BT /F 9 Tf 50 750 Td " + " 0 -12 Td ".join(f"({line}) Tj" for line in lines) + " ET"
    if scan:
        options = {"Width": scan.width, "Height": scan.height, "BitsPerComponent": 8, "ColorSpace": Name.DeviceGray}
        page.Resources.XObject = {
            "/I": document.make_stream(scan.convert("L").tobytes(), Subtype=Name.Image, **options)
        }
        drawn += " q 260 0 0 45 50 400 cm /I Do Q"
    page.Contents = document.make_stream(drawn.encode())
    document.save(out := io.BytesIO(), encryption=password and pikepdf.Encryption(password, password))
    return out.getvalue()


def out_of_sight(where):
    """A typed page with a scan that is in a stamp, or is cropped away."""
    document = pikepdf.open(io.BytesIO(pdf(["A typed line of many words on this page"] * 5, scan=picture("Approved"))))
    page = document.pages[0]
    if where == "cropped":
        page.CropBox = [0, 600, 612, 792]
    else:
        typed, drawn = page.Contents.read_bytes().split(b" q ")
        look = document.make_stream(b"q " + drawn, Subtype=Name.Form, BBox=page.MediaBox, Resources=page.Resources)
        page.Contents = document.make_stream(typed)
        page.Annots = [{"/Subtype": Name.Stamp, "/Rect": page.MediaBox, "/AP": {"/N": look}}]
    document.save(out := io.BytesIO())
    return out.getvalue()


def form():
    document = pikepdf.open(
        io.BytesIO(pdf(["Paid by Nora Smith-", "Jones and Ban Ki-", "moon under the con-", "tract."]))
    )
    note = {"/Subtype": Name.Text, "/Contents": "innote", "/T": "Cy"}
    link = {"/Subtype": Name.Link, "/A": {"/URI": "https://inlink.example"}}
    document.pages[0].Annots = [note, link]
    fields = [{"V": "infield"}, {"V": "17", "Opt": [["16", "Malta"], ["17", "Cyprus"]]}, {"V": Name.Married}]
    document.Root.AcroForm = {"/Fields": [document.make_indirect(pikepdf.Dictionary(**it)) for it in fields]}
    document.attachments["attached.txt"] = b"inattachment"
    document.docinfo.Title, document.docinfo.CreationDate = "The form", "D:20200303100000+01'00'"
    document.save(out := io.BytesIO())
    return out.getvalue()


def dbase(*names):
    header = struct.pack("<B3xIHH17xB2x", 3, len(names), 65, 31, 0x26) + struct.pack("<11sc4xB15x", b"NAME", b"C", 30)
    return header + b"\r" + b"".join(name.encode("cp866").ljust(31) for name in names)


def sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("CREATE TABLE paid (name, sum); INSERT INTO paid VALUES ('=cmd()', -5), ('Bo', NULL)")
        return database.serialize()


def sound():
    tags = b"INFO" + b"INAM" + struct.pack("<I", 10) + b"Interview\0"
    body = (
        b"WAVEfmt "
        + struct.pack("<IHHIIHH", 16, 1, 1, 8000, 8000, 1, 8)
        + b"LIST"
        + struct.pack("<I", len(tags))
        + tags
    )
    body += b"data" + struct.pack("<I", 8000) + bytes(8000)
    return b"RIFF" + struct.pack("<I", len(body)) + body


def saved_by_libreoffice():
    with tarfile.open(FIXTURES / "saved.tar.gz") as package:
        return {entry.name: package.extractfile(entry).read() for entry in package}


TRACKED = word(
    '<w:p><w:r><w:t>pay</w:t></w:r><w:del w:author="Di"><w:r><w:delText>bribe</w:delText></w:r></w:del>'
    '<w:r><w:t>ment</w:t><mc:AlternateContent><mc:Choice><w:txbxContent>' + paragraph("inbox") + "</w:txbxContent>"
    "</mc:Choice><mc:Fallback>" + paragraph("inbox") + "</mc:Fallback></mc:AlternateContent></w:r></w:p>"
    '<w:p><w:r><w:br w:type="page"/></w:r></w:p>'
    + paragraph("two", '<w:lastRenderedPageBreak/><w:footnoteReference w:id="2"/>')
    + "<w:tr>" + f"<w:tc>{paragraph('cell', '<w:lastRenderedPageBreak/>')}</w:tc>" * 2 + "</w:tr>",
    footnotes=f'<w:footnote w:id="2">{paragraph("infootnote")}</w:footnote>',
    unknown=paragraph("inunknown"),
)  # fmt: skip
CARDS = (
    "BEGIN:VCARD\nVERSION:2.1\nN;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:K=C3=B6hler;=\nIda\nEMAIL:ida@example.org\n"
    "TEL:+49 30 123456\nBDAY:1970-02-03\nEND:VCARD\nBEGIN:VCARD\nFN:Cut Short\n"
)
CALENDAR = (
    "BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Signing\nDTSTART;TZID=Europe/Berlin:20200303T100000\nLOCATION:Riga\n"
    "ORGANIZER;CN=Ann Lee:mailto:ann@example.org\nEND:VEVENT\nEND:VCALENDAR\n"
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    files = {f"{encoding}.txt": text.encode(encoding) for encoding, text in ENCODED.items()}
    files |= {
        "late.txt": b"plain words " * 30_000 + GERMAN.encode(),
        "page.html": b"<title>T</title><script>x()</script><p>Ann <b>L</b>ee &amp; <a href='http://co.example'>Co</a>"
        b"<!-- hidden --><table><tr><td>a<td>b</table>",
        "people.csv": b"name,born\nAnn,1970\n",
        "misnamed.txt": workbook(),
        "locked.docx": compound_file({"EncryptedPackage": b"12345678"}),
        "cut.xlsx": workbook()[:900],
        "cut.pdf": b"%PDF-1.7\n1 0 obj\n<<",
        "program.bin": bytes(range(256)) * 8,
        "tracked.docx": TRACKED,
        "holder.docx": office_file(
            ("word/document.xml", f'<w:document xmlns:w="w">{paragraph("Cover")}</w:document>'),
            {"word/embeddings/object.bin": compound_file({"\x01Ole10Native": PACKAGED}), "word/notes.xml": "<cut"},
        ),
        "form.pdf": form(),
        "least.rtf": rb"{\rtf1 one\page two}",
        "decomposed.txt": "Ko\u0308ln".encode(),
        "colours.log": b"\x1b[32mSold in Tallinn\x1b[0m\n",
        "escaped.json": json.dumps({"name": "Jörg"}).encode(),
        "semicolons.csv": "name;born\nJörg Müller;1970\n".encode("cp1252"),
        "padded.csv": b"name\nAnn\n\n\n",
        "decimals.csv": b"name;sum, EUR\nAnn;1,50\n",
        "stray.tsv": b'name\tnote\nAnn\t"Big\nBo\tx\n',
        "rows.xml": b'<table><row name="Ann"/></table>',
        "labelled.html": '<html><meta charset="windows-1257">Jānis Šķēle'.encode("cp1257"),
        "old.vcs": b"BEGIN:VCALENDAR\nBEGIN:VTODO\nSUMMARY;ENCODING=QUOTED-PRINTABLE:M=C3=BC=\nller\n"
        b"END:VTODO\nEND:VCALENDAR",
        "xml.doc": b'<?xml version="1.0"?><?mso-application progid="Word.Document"?><w:wordDocument xmlns:w='
        b'"http://schemas.microsoft.com/office/word/2003/wordml"><w:body><w:p><w:r><w:t>Nord</w:t></w:r>'
        b"<w:r><w:t>kasse</w:t></w:r></w:p></w:body></w:wordDocument>",
        "old.dbf": dbase(" Иван Петров", "*Удалённый"),
        "cut.dbf": dbase(" Иван Петров", " Анна")[:-20],
        "base.db": sqlite(),
        "drawing.svg": b'<svg xmlns="http://www.w3.org/2000/svg"><style>a{}</style><text>Own<tspan>er</tspan></text></svg>',
        "contacts.vcf": CARDS.encode(),
        "meeting.ics": CALENDAR.replace("\n", " \r \r").encode(),
        "talk.wav": sound(),
    }
    return ingested(tmp_path_factory.mktemp("formats"), files)


@pytest.fixture(scope="module")
def found(read):
    return documents(read)


def pages(dataset, document):
    own = dataset.entities("Page", properties={"document": document.id})
    return [page.first("bodyText") or "" for page in sorted(own, key=lambda page: int(page.first("index")))]


@pytest.mark.parametrize("encoding", ENCODED)
def test_text_is_read_in_its_encoding(found, encoding):
    assert found[f"{encoding}.txt"].get("bodyText") == [ENCODED[encoding]]


def test_the_encoding_is_judged_by_the_whole_file(found):
    assert found["late.txt"].first("bodyText").endswith(GERMAN)


def test_html_gives_its_text_its_links_and_comments_and_is_made_safe_to_show(found):
    page = found["page.html"]
    assert (page.get("title"), page.get("bodyText")) == (["T"], ["Ann Lee & Co\na\tb\nhttp://co.example\nhidden"])
    assert "<b>L</b>" in page.first("bodyHtml") and "x()" not in page.first("bodyHtml")


def test_the_bytes_decide_the_schema(found):
    assert [found[name].schema.name for name in ("misnamed.txt", "people.csv")] == ["Workbook", "Table"]
    assert all(word in found["misnamed.txt"].first("bodyText") for word in ("Lena Voss", "Nordkasse"))


def test_a_cell_whose_text_stands_in_the_wrong_place_is_read(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook())) as given:
        parts = {name: given.read(name) for name in given.namelist()}
    row = b'<row r="9"><c r="A9" t="inlineStr"><v>Astray</v></c></row></sheetData>'
    parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].replace(b"</sheetData>", row)
    assert "Astray" in documents(ingested(tmp_path, {"a.xlsx": zipped(parts)}))["a.xlsx"].first("bodyText")


def test_each_part_of_a_word_file_is_on_its_page(read, found):
    assert pages(read, found["tracked.docx"]) == [
        "payment\ninbox\nDi\nbribe\ninunknown",
        "two\ninfootnote",
        "cell\ncell",
    ]
    assert pages(read, found["least.rtf"]) == ["one", "two"]


def test_an_embedded_file_is_a_child_and_a_broken_part_costs_no_other(found):
    holder = found["holder.docx"]
    assert found["deal.txt"].get("parent") + found["deal.txt"].get("bodyText") == [holder.id, "packed"]
    assert holder.get("bodyText") + holder.get("processingStatus") == ["Cover", "failed"]
    assert 'The part "word/notes.xml" is broken' in holder.first("processingError")


def test_a_pdf_gives_its_notes_links_fields_and_attachments_and_mends_broken_words(read, found):
    form = found["form.pdf"]
    assert form.first("bodyText").split("\n") == [
        "Paid by Nora Smith-Jones and Ban Kimoon under the contract.",
        *("Ban Ki-moon", "Cy", "innote", "https://inlink.example", "infield", "17", "Cyprus", "Married"),
    ]
    assert form.get("title") + form.get("authoredAt") == ["The form", "2020-03-03T09:00:00"]
    assert found["attached.txt"].get("parent") + found["attached.txt"].get("bodyText") == [form.id, "inattachment"]
    assert set(found["attached.txt"].get("ancestors")) == {form.id, found["leak"].id}
    assert not publish(read).counts["findings"]["wrong_range_references"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("decomposed.txt", "Köln"),
        ("colours.log", "Sold in Tallinn"),
        ("escaped.json", '{"name": "Jörg"}'),
        ("old.dbf", "NAME\nИван Петров\nУдалённый"),
        ("base.db", "paid\nname\tsum\n=cmd()\t-5\nBo"),
        ("drawing.svg", "Owner"),
        ("rows.xml", '<table><row name="Ann"/></table>'),
        ("labelled.html", "Jānis Šķēle"),
        ("old.vcs", "Müller"),
        ("xml.doc", "Nordkasse"),
    ],
)
def test_the_text_is_what_a_reader_would_see(found, name, text):
    assert found[name].get("bodyText") + found[name].get("processingStatus") == [text, "success"]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("people.csv", "name,born\nAnn,1970\n"),
        ("semicolons.csv", "name,born\nJörg Müller,1970\n"),
        ("decimals.csv", 'name,"sum, EUR"\nAnn,"1,50"\n'),
        ("stray.tsv", 'name,note\nAnn,"""Big"\nBo,x\n'),
        ("old.dbf", "NAME\nИван Петров\n"),
        ("paid.csv", "name,sum\n'=cmd(),-5\nBo,\n"),
        ("Second.csv", "Bank,Nordkasse\n"),
    ],
)
def test_a_table_is_in_the_archive_as_csv(read, found, name, table):
    with read.open(found[name].first("csvHash")) as stream:
        assert (stream.read().decode(), found[name].get("rowCount")) == (table, [str(table.count("\n"))])


def test_empty_lines_after_a_table_are_no_rows(found):
    assert found["padded.csv"].get("rowCount") == ["2"]


def test_a_card_is_a_person_and_a_calendar_has_events(read, found):
    (person,) = read.entities("Person", properties={"proof": found["contacts.vcf"].id})
    assert [person.first(prop) for prop in ("name", "email", "phone", "birthDate")] == [
        *("Ida Köhler", "ida@example.org", "+4930123456", "1970-02-03")
    ]
    assert "Cut Short" in found["contacts.vcf"].first("bodyText")
    (event,) = read.entities("Event")
    assert event.get("name") + event.get("startDate") == ["Signing", "2020-03-03T09:00:00"]
    assert read.get(event.first("organizer")).properties == {"name": ["Ann Lee"], "email": ["ann@example.org"]}


def test_sound_has_its_tags(found):
    assert [found["talk.wav"].first(prop) for prop in ("title", "duration", "samplingRate")] == [
        "Interview",
        "1000",
        "8000",
    ]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("cut.dbf", "cut short"),
        ("contacts.vcf", "Card 2 is broken"),
        ("locked.docx", "password"),
        ("cut.xlsx", "broken"),
        ("cut.pdf", "broken"),
        ("program.bin", "no reader"),
    ],
)
def test_an_unreadable_file_is_a_document_with_a_reason(found, name, reason):
    assert found[name].get("processingStatus") == ["failed"]
    assert reason in found[name].first("processingError")


def test_no_reader_follows_an_entity_or_a_link(tmp_path, site):
    (secret := tmp_path / "secret.txt").write_text("topsecret")
    site.serve("/x", "topsecret")
    declared = f'<!DOCTYPE svg [<!ENTITY a SYSTEM "{secret.as_uri()}"><!ENTITY b SYSTEM "{site.url}/x">]>'
    files = {
        "a.svg": f'{declared}<svg><text>seen &a; &b;</text><image href="{site.url}/x"/></svg>',
        "a.html": f'<html>seen <img src="{site.url}/x"><iframe src="{site.url}/x"></iframe>',
        "a.docx": office_file(("word/document.xml", f"{declared}<document><t>seen &a; &b;</t></document>"), {}),
        "a.epub": zipped(
            {"mimetype": "application/epub+zip", "a.xhtml": f"{declared}<html><body>seen &a; &b;</body></html>"}
        ),
    }
    dataset = ingested(tmp_path, {name: it.encode() if isinstance(it, str) else it for name, it in files.items()})
    assert all("seen" in documents(dataset)[name].first("bodyText") for name in ("a.svg", "a.html", "a.docx"))
    assert "topsecret" not in str(current(dataset)) and not site.requests


@needs_ocr
def test_every_office_format_gives_all_its_parts(tmp_path):
    files = {name: data for name, data in saved_by_libreoffice().items() if not name.startswith("locked")}
    found = documents(dataset := ingested(tmp_path, files))
    expected = {
        "parts": "onfirst onsecond inheader infooter incomment inhidden Harbour",
        "slides": "onfirst onsecond innotes Harbour",
        "sheets": "onfirst 00001234 inheader incomment inhidden Secret Harbour",
    }
    for name in files:
        document = found[name]
        assert set(expected[name.partition(".")[0]].split()) <= set(document.first("bodyText").split()), name
        assert document.get("author") + document.get("processingStatus") == ["Ann Author", "success"], name
        if name.startswith("sheets"):
            sheets = dataset.entities("Table", properties={"parent": document.id})
            assert {sheet.first("title"): sheet.first("rowCount") for sheet in sheets} == {"Owners": "2", "Secret": "1"}
        elif name != "parts.doc":
            assert ["onsecond" in page for page in pages(dataset, document)] == [False, True], name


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
        "stamped.pdf": pdf(
            ["A stamp of many words, as a court puts on every page that is filed"] * 5, scan=picture("Harbour invoice")
        ),
        "stamp.pdf": out_of_sight("stamp"),
        "cropped.pdf": out_of_sight("cropped"),
        "turned.png": saved(picture("The firm kept their freight").rotate(180), "PNG"),
    }
    dataset = ingested(tmp_path, files)
    found = documents(dataset)
    assert found["scan.pdf"].get("bodyText") == found["fax.tif"].get("bodyText") == ["First payment\n\nSecond payment"]
    assert found["dark.jpg"].get("bodyText") == ["Night transfer"]
    assert found["turned.png"].get("bodyText") == ["The firm kept their freight"]
    assert pages(dataset, found["scan.pdf"]) == ["First payment", "Second payment"]
    assert found["stamped.pdf"].first("bodyText").endswith("is filed\nHarbour invoice")
    assert all("Approved" in found[name].first("bodyText") for name in ("stamp.pdf", "cropped.pdf"))


@needs_ocr
@pytest.mark.parametrize(("gap", "angle"), [(0, 0), (5, 0), (0, 90)])
def test_a_ruled_table_is_read_row_by_row_after_the_text_around_it(tmp_path, gap, angle):
    rows = ["Payee Amount Days", "Harbour 48210 30", "Nordkasse 1250 14", "Brandauer 97300 60", "Freight 664 28"]
    draw, font = ImageDraw.Draw(image := Image.new("L", (1500, 500), "white")), ImageFont.load_default(32)
    draw.text((50, 20), "Payments of the quarter", font=font)
    for line, row in enumerate(rows):
        for column, cell in enumerate(row.split()):
            left, top = 50 + column * (190 + gap), 100 + line * (46 + gap)
            draw.rectangle([left, top, left + 190, top + 46], width=2, outline="black")
            draw.text((left + 6, top + 3), cell, font=font)
    table = documents(ingested(tmp_path, {"a.png": saved(image.rotate(angle, expand=True), "PNG")}))["a.png"]
    assert table.first("bodyText").split("\n") == ["Payments of the quarter", *rows]
    assert table.get("processingStatus") == ["success"]


@needs_ocr
def test_ocr_finds_the_script_by_itself(tmp_path):
    expected = {
        "cyrillic.png": "Договор поставки нефти подписан в Москве",
        "greek.png": "Η εταιρεία υπέγραψε τη σύμβαση στην Αθήνα",
        "arabic.png": "وقعت الشركة العقد في القاهرة",
        "chinese.png": "公司在北京签署了石油供应合同",
        "mixed.png": "Köhler überweist fünf Millionen\nThe seller confirms the payment\nПродавец подтверждает",
    }
    found = documents(ingested(tmp_path, {name: (FIXTURES / name).read_bytes() for name in expected}))
    assert [name for name, text in expected.items() if text not in found[name].first("bodyText")] == []


@needs_ocr
@pytest.mark.skipif(not shutil.which("cjb2"), reason="DjVuLibre is not installed")
def test_djvu_is_read_by_ocr(tmp_path):
    picture("Harbour invoice").convert("1", dither=Image.Dither.NONE).save(tmp_path / "page.pbm")
    subprocess.run(["cjb2", tmp_path / "page.pbm", tmp_path / "page.djvu"], check=True)
    dataset = ingested(tmp_path, {"page.djvu": (tmp_path / "page.djvu").read_bytes()})
    assert pages(dataset, documents(dataset)["page.djvu"]) == ["Harbour invoice"]


@needs_samples
@needs_ocr
def test_every_sample_gives_text_or_a_named_reason(tmp_path):
    # Its nine pages need OCR, which would double the time of this test.
    paths = [path for path in (SAMPLES / "documents").rglob("*.*") if path.name != "example.pdf"]
    found = documents(dataset := ingested(tmp_path, {path.name: path.read_bytes() for path in paths}))
    failed = {name: item.first("processingError") for name, item in found.items() if item.has("processingError")}
    assert failed == {"empty.pdf": "The file is empty.", "password-hunter2.pdf": "The file is protected by a password."}
    without_text = {path.name for path in paths if not found[path.name].has("bodyText")}
    assert without_text == {*failed, "test-documents.zip", "test-documents.rar", "testPST.pst"}
    expected = {
        "regression_jpg.jpg": "Debian",
        "greek.pdf": "ΛΕΥΚΩΣΙΑΣ",
        "piste.msg": "GMX",
        "scan_ru.png": "Бурмистров",
    }
    assert [name for name, word in expected.items() if word not in found[name].first("bodyText")] == []
    assert len(pages(dataset, found["500 pages.pdf"])) == 500
    assert len(list(dataset.entities("Email", properties={"ancestors": found["testPST.pst"].id}))) == 6
    markers = set(re.findall(r"\b(?:docx|xlsx|pptx|pdf|eml)[a-z]{4,}", (SAMPLES / "SOURCES.md").read_text()))
    assert len(markers) == 37 and markers <= set(
        re.findall("[a-z]+", str(current(dataset)).lower().replace("\\n", " ").replace("\\t", " "))
    )
