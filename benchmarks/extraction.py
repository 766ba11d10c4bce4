"""Reading a mixed folder beside a plain loop over Apache Tika, and the memory that a mailbox takes."""

import csv
import io
import json
import os
import random
import re
import tarfile
import zipfile
from collections import defaultdict
from email.message import EmailMessage
from html import escape
from pathlib import Path

import openpyxl
import pikepdf

from benchmarks import harness

DOCUMENTS = int(os.environ.get("BENCH_DOCUMENTS", "1000"))
MAILS = int(os.environ.get("BENCH_MAILS", "50000"))
_CONFIG = "ingest: {ocr_languages: []}\nanalyze: {enabled: false}\n"
_SETUP = 'mkdir -p "$LAKEHOUSE_URI/bench"; printf "$CONFIG" > "$LAKEHOUSE_URI/bench/config.yml"; '
_WAYS = {
    "": 'lakehouse add bench "$FILES"; lakehouse make bench',
    ", in Python": """python -c 'import os, lakehouse_assets as l; d = l.Lake().dataset("bench")
d.add(os.environ["FILES"]); d.make()'""",
    ", by `dagster asset materialize`": 'lakehouse add bench "$FILES"; '
    "dagster asset materialize -m lakehouse_assets.definitions --select '*' --partition bench",
}
_READ = _WAYS[", by `dagster asset materialize`"].replace("'*'", "archive,statements/ingested")
_TIKA = """
import json, os, pathlib, iscc_tika as tika
# It would otherwise start Tesseract for each file, only to see that it is there.
os.environ["PATH"] = os.devnull
office = tika.OfficeParserConfig().set_include_deleted_content(True).set_include_headers_and_footers(True)
reader = tika.Extractor().set_extract_string_max_length(10**8).set_office_config(office)
reader = reader.set_ocr_config(tika.TesseractOcrConfig().set_skip_ocr(True))
reader = reader.set_pdf_config(tika.PdfParserConfig().set_ocr_strategy(tika.PdfOcrStrategy.NO_OCR))
with open(os.environ["OUT"], "w") as out:
    for path in pathlib.Path(os.environ["FILES"]).iterdir():
        try:
            print(json.dumps([path.name, reader.extract_file_to_string(str(path))[0]]), file=out)
        except TypeError:
            pass
"""


class Writer:
    """A method for each kind of file, which fills it with real sentences."""

    def __init__(self):
        self.chance = random.Random(harness.SEED)
        self.sentences = (harness.SAMPLES / "text/langid/en.txt").read_text().splitlines()
        with tarfile.open(harness.ROOT / "lakehouse_assets_tests/sources/documents/saved.tar.gz") as package:
            self.saved = {entry.name: package.extractfile(entry).read() for entry in package}

    def lines(self, usual=60):
        return self.chance.choices(self.sentences, k=1 + int(self.chance.expovariate(1 / usual)))

    def _filled(self, name, between):
        text, out = between.join(map(escape, self.lines())).encode(), io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(self.saved[name])) as given, zipfile.ZipFile(out, "w") as package:
            for part in given.infolist():
                package.writestr(part, given.read(part).replace(b"onfirst", text))
        return out.getvalue()

    def docx(self):
        return self._filled("parts.docx", "</w:t></w:r></w:p><w:p><w:r><w:t>")

    def pptx(self):
        return self._filled("slides.pptx", "</a:t></a:r></a:p><a:p><a:r><a:t>")

    def odt(self):
        return self._filled("parts.odt", " ")

    def doc(self):
        return self.saved["parts.doc"] + self.chance.randbytes(512)

    def xls(self):
        return self.saved["sheets.xls"] + self.chance.randbytes(512)

    def xlsx(self):
        book = openpyxl.Workbook()
        for number, line in enumerate(self.lines(200)):
            book.active.append([number, *line.split()[:6], self.chance.random()])
        book.save(out := io.BytesIO())
        return out.getvalue()

    def pdf(self):
        document, lines = pikepdf.new(), [re.sub(r"[^\w .,]", "", line, flags=re.A) for line in self.lines(200)]
        font = pikepdf.Dictionary(Type=pikepdf.Name.Font, Subtype=pikepdf.Name.Type1, BaseFont=pikepdf.Name.Helvetica)
        for start in range(0, len(lines), 40):
            page, drawn = document.add_blank_page(), " 0 -18 Td ".join(f"({it}) Tj" for it in lines[start : start + 40])
            page.Resources = pikepdf.Dictionary(Font={"/F": font})
            page.Contents = document.make_stream(f"BT /F 4 Tf 20 770 Td {drawn} ET".encode())
        document.save(out := io.BytesIO())
        return out.getvalue()

    def html(self):
        return ("<html><meta charset=utf-8><p>" + "<p>".join(map(escape, self.lines()))).encode()

    def txt(self):
        return "\n".join(self.lines()).encode()

    def eml(self, number=0, attached=0.3):
        mail = EmailMessage()
        for key in ("From", "To", "Cc"):
            mail[key] = "Person {0} <p{0}@example.org>".format(int(self.chance.paretovariate(0.5)) % 5000)
        mail["Subject"], mail["Date"] = self.lines()[0][:60], "Tue, 03 Mar 2020 10:00:00 +0100"
        mail["Message-ID"], mail["In-Reply-To"] = f"<{number}@example.org>", f"<{number // 2}@example.org>"
        mail.set_content("\n".join(self.lines(15)))
        if self.chance.random() < attached:
            mail.add_attachment(self.pdf(), "application", "pdf", filename="attached.pdf")
        return mail.as_bytes()


def _mixed():
    folder, writer = harness.fresh("mixed"), Writer()
    shares = {"eml": 25, "pdf": 25, "docx": 15, "xlsx": 8, "html": 6, "txt": 6, "doc": 5, "xls": 4, "pptx": 4, "odt": 2}
    for number, kind in enumerate(writer.chance.choices(list(shares), list(shares.values()), k=DOCUMENTS)):
        (folder / f"{number}.{kind}").write_bytes(getattr(writer, kind)())
    return folder


def _make(files, way):
    lake = harness.fresh("extraction-lake")
    return harness.timed(_SETUP + _WAYS[way], FILES=files, CONFIG=_CONFIG, LAKEHOUSE_URI=lake), lake / "bench"


def _words(text):
    return set(re.findall(r"[^\W\d_]{3,}", text.lower()))


def _texts(dataset, tika):
    """Of the distinct words of each file, with all that lies in it."""
    with (dataset / "exports/documents.csv").open() as listed:
        files = {row["id"]: row["path"].split("/")[1] for row in csv.DictReader(listed)}
    ours, theirs = defaultdict(set), {name: _words(text) for name, text in map(json.loads, tika.open())}
    for entity in map(json.loads, (dataset / "entities.ftm.json").open()):
        for prop in ("bodyText", "fileName", "title", "subject", "author", "from", "to") * (entity["id"] in files):
            ours[files[entity["id"]]] |= _words(" ".join(entity["properties"].get(prop, [])))
    found, total = sum(len(ours[name] & words) for name, words in theirs.items()), sum(map(len, theirs.values()))
    count = sum(map(len, ours.values()))
    return harness.Row(
        "Distinct words in each of those files",
        f"{count:,}",
        f"Tika: {total:,}",
        f"{count / total:.2f} times, with {found / total:.1%} of Tika's",
        "as many",
        count >= total,
    )


def _mailbox(count):
    path, writer = harness.fresh("mailbox") / "inbox.mbox", Writer()
    with path.open("wb") as box:
        for number in range(count):
            box.write(b"From a@example.org Tue Mar  3 10:00:00 2020\n" + writer.eml(number, 0.02) + b"\n")
    variables = {"FILES": path, "CONFIG": _CONFIG, "LAKEHOUSE_URI": (lake := harness.fresh("extraction-lake"))}
    timings = [harness.timed(script, **variables) for script in (_SETUP + _READ, "lakehouse make bench")]
    assert (lake / "bench/exports/documents.csv").read_text().count(",Email,") == count
    return timings


def run():
    folder = Path(os.environ["BENCH_FOLDER"]) if "BENCH_FOLDER" in os.environ else _mixed()
    out, label = harness.fresh("tika") / "texts.json", f"Add and make {len(list(folder.iterdir())):,} mixed files"
    peer = harness.timed('python -c "$LOOP"', LOOP=_TIKA, FILES=folder, OUT=out)
    for way in _WAYS:
        ours, dataset = _make(folder, way)
        yield harness.versus(f"{label} without OCR{way}", ours, peer, "a loop over Tika", 2)
    yield _texts(dataset, out)
    if MAILS:
        for step, few, many in zip(("read", "publish"), _mailbox(MAILS // 10), _mailbox(MAILS), strict=True):
            work = f"Peak memory to {step} a mailbox of {MAILS:,} mails"
            yield harness.at_most(work, many, f"for {MAILS // 10:,}: {few}", many.peak_mb / few.peak_mb, 1.25)
