"""The manual's way into OpenAleph, as far as that can be run without its server."""

import csv
import io
import os
import subprocess

from followthemoney import model, registry
from followthemoney.namespace import Namespace

from lakehouse_assets_tests.sources.migration import checksums_in_servicelayer
from lakehouse_assets_tests.sources.test_ingest_formats import dbase, form, ingested, workbook
from lakehouse_assets_tests.sources.test_ingest_mail import mail
from lakehouse_assets_tests.support import ROOT, exported, publish, zipped
from lakehouse_assets_tests.test_docs import blocks


def test_openaleph_finds_every_file_and_all_that_its_views_read(tmp_path):
    files = {"box.zip": zipped({"in/mail.eml": mail()}), "form.pdf": form(), "book.xlsx": workbook()}
    publish(dataset := ingested(tmp_path, files | {"old.dbf": dbase(" Иван"), "page.html": b"<html><p>Hello"}))
    (archive := tmp_path / "openaleph").mkdir()
    (recipe,) = blocks(ROOT / "docs/openaleph.md", "sh")
    command = ["bash", "-eo", "pipefail", "-c", recipe.replace("lake/leak", "lake/test")]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"ARCHIVE_PATH": str(archive)}, check=True)

    # It cleans each value, and signs each id with the collection's name.
    given = exported(dataset).values()
    loaded = [Namespace("leak").apply(model.get_proxy(data, cleaned=False)) for data in given]
    assert [sorted(it.properties) for it in loaded] == [sorted(data["properties"]) for data in given]
    assert {id_ for it in loaded for id_ in it.get_type_values(registry.entity)} <= {it.id for it in loaded}
    checksums = sorted({checksum for it in loaded for checksum in it.get_type_values(registry.checksum)})
    assert len(checksums) == 11 and checksums_in_servicelayer(archive, checksums) == checksums

    read_by_views = {
        "Email": ["from", "to", "subject", "date", "emitters", "recipients", "bodyHtml", "parent", "ancestors"],
        "HyperText": ["bodyHtml", "contentHash"],
        "Page": ["document", "index", "bodyText"],
        "Person": ["email"],
        "Table": ["csvHash", "rowCount"],
    }
    for schema, properties in read_by_views.items():
        found = [it for it in loaded if it.schema.name == schema]
        assert found and all(it.has(prop) for it in found for prop in properties), schema
    for table in (it for it in loaded if it.schema.name == "Table"):
        with dataset.open(table.first("csvHash")) as stream:
            assert len(list(csv.reader(io.TextIOWrapper(stream, "utf-8")))) == int(table.first("rowCount"))
