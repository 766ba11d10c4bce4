"""XML and JSON, read record by record."""

import gzip
import json

import pytest
from lxml import etree

from lakehouse_assets import InvalidInput
from lakehouse_assets.readers.table_files import open_table
from lakehouse_assets.readers.tables import APART, Reading
from lakehouse_assets_tests.support import map_table, query


@pytest.fixture
def read(tmp_path):
    def read(content, records, *columns):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        table = open_table(tmp_path / "file", "file", columns, Reading(records=records))
        return [row for block in table.blocks() for row in table.sanitised(block.rows).drop("line").rows()]

    return read


def groups(count):
    people = (
        f'<person id="{n}" kind="{n % 2}"><name>N{n}</name><person id="in{n}"/></person><firm><name>F</name></firm>'
        for n in range(count)
    )
    return "".join(
        f'<group code="g{n}"><title>T{n}</title>{body}<end>E{n}</end></group>'
        for n, body in enumerate(2 * ["".join(people)])
    )


@pytest.mark.parametrize(
    "records, columns",
    [
        ("//person", ["@id", "name"]),
        ("/list/group/person", ["@id", "../@code"]),
        ("/list/group/*", ["name"]),
        ("//group/person", ["@id", "../title", "../end"]),
        ("//person[@kind='1']", ["@id", "concat(@id, ':', name)"]),
        ("//group[end='E1']/person", ["@id"]),
        ("//group/person[2]", ["@id"]),
        ("//person/name", [".", "../@id", "ancestor::group/end"]),
        ("//person | //firm", ["name"]),
    ],
)
@pytest.mark.parametrize("namespace", ["", ' xmlns="urn:x"', ' xmlns="urn:x" xmlns:y="urn:y"'])
def test_streaming_xml_gives_what_xpath_gives_on_the_whole(read, monkeypatch, records, columns, namespace):
    monkeypatch.setattr("lakehouse_assets.readers.xml_records._PIECE_BYTES", 170)
    inner = groups(5).replace("<name>", '<name xmlns="urn:y">') if "urn:y" in namespace else groups(5)
    whole = etree.fromstring(f"<list>{groups(5)}</list>")
    expected = [tuple(record.xpath(f"string({it})") or None for it in columns) for record in whole.xpath(records)]
    assert read(f"<list{namespace}>{inner}</list>", records, *columns) == list(filter(any, expected)) != []


def test_xml_as_publishers_write_it(read):
    text = """
        <?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE l [<!ENTITY co "Ltd">]>
        <l xmlns:x="urn:x"><x:p x:id="1"><!-- new -->
        <name xml:lang="de"> Müller &co; </name><name><![CDATA[A & B]]></name>
        <address><street>Main St</street><city>Riga</city></address></x:p></l>"""
    columns = "id", "name", "address", "address.city", "name/@xml:lang"
    assert read(gzip.compress(text.encode("latin-1")), "x:p", *columns) == [
        ("1", f"Müller Ltd{APART}A & B", "Main St Riga", "Riga", "de")
    ]


def test_xml_reads_no_other_file(read, tmp_path):
    (tmp_path / "other").write_text("private")
    with pytest.raises(InvalidInput, match="not well-formed"):
        read(f'<!DOCTYPE l [<!ENTITY e SYSTEM "file://{tmp_path}/other">]><l><p><n>&e;</n></p></l>', "//p", "n")


DOCUMENT = """{"meta": {"id": 0}, "data": {"of": "x", "items": [
    {"id": 12345678901234567890123, "sum": 1.10, "aka": ["A", " B ", null], "home": {"city": "Riga"}, "ok": true},
    {"id": "b", "sum": 1e3, "aka": [], "home": [{"city": "Oslo"}, {"city": "Bern"}], "ok": null}]}}"""


@pytest.mark.parametrize(
    "records", ["data.items", "$.data.items[*]", "/data/items", "//items", "$..items[]", "*.items", "$['data'].items"]
)
def test_every_spelling_of_a_json_path(read, records):
    assert read(DOCUMENT.encode("utf-16"), records, "id", "sum", "aka", "home.city", "ok", "../of") == [
        ("12345678901234567890123", "1.10", f"A{APART}B", "Riga", "true", "x"),
        ("b", "1000", None, f"Oslo{APART}Bern", None, "x"),
    ]


@pytest.mark.parametrize("content", ['\ufeff[{"a.b": 1}, {"a": {"b": 2}}]', '{"a.b": 1}\n{"a": {"b": 2}}\n'])
def test_an_array_or_lines_at_the_top(read, content):
    assert read(content, "$", "a.b") == [("1",), ("2",)]


@pytest.mark.parametrize(
    "content, records, column, message",
    [
        (DOCUMENT[:-3], "data.items", "id", "cut short or is not valid JSON"),
        (DOCUMENT, "results", "id", "no record at results: it has meta, meta.id, data"),
        (DOCUMENT, "data.items", "name", r'reads "name", which no record has \(the first has: id, sum'),
        (DOCUMENT, "data.items", "home", "is an object: read one of its keys, city"),
        (DOCUMENT, "data.items[?(@.ok)]", "id", "choose rows with `filters`"),
        (f'{{"id": {"9" * 5000}}}', "$", "id", "digits in a row"),
        (DOCUMENT, None, "id", "is JSON, and no table"),
        ('{"a":' * 5000, "b", "id", "nests deeper"),
        ("<l><p><n>1</n></p><p>", "//p", "n", "cut short or is not well-formed XML"),
        ("<l><p a='1'><n>1</n></p></l>", "//q", "n", "no record at //q: it has l, p, n"),
        ("<l><p a='1'><n>1</n></p></l>", "//p", "m", r"the first has: @a, n\)"),
        ("<l><p/></l>", "//p", "n[", "neither a name nor an XPath"),
        ("<l><p/></l>", None, "n", "is XML, and no table"),
        ("id\n1\n", "//p", "id", "neither JSON nor XML"),
    ],
    ids=lambda value: "",
)
def test_the_real_cause_is_named(read, content, records, column, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, records, column)


@pytest.mark.parametrize(
    "content",
    [f"<l><p>{'<n>x</n>' * 400_000}</p></l>", json.dumps({"p": {"n": ["xxxxxx"] * 400_000}})],
    ids=["xml", "json"],
)
def test_a_record_past_the_limit_is_refused(read, monkeypatch, content):
    monkeypatch.setattr("lakehouse_assets.limits.RECORD_BYTES", 2 << 20)
    with pytest.raises(InvalidInput, match="above the limit"):
        read(content, "//p", "n")


def test_several_values_are_mapped_each_and_never_paired_by_guessing(dataset, tmp_path):
    aliases = [{"last": "Lee"}, {"first": "Bo", "last": "Ek"}]
    content = json.dumps(
        [{"id": "a", "aka": aliases, "tags": ["x", "y"]}, {"id": "b", "tags": "z"}, {"id": ["c", "d"], "tags": "x"}]
    )
    properties = {
        "lastName": "aka.last",
        "notes": {"column": "tags", "join": "+"},
        "name": {"template": "{{aka.first}} {{aka.last}}"},
        "deathDate": "died",
        "sourceUrl": {"template": "https://example.org/{{tags}}"},
    }
    whole = query(properties=properties, records="$", filters={"tags": "x"}, optional="died")
    each = query(properties={"alias": {"columns": ["first", "last"], "join": " "}}, id="../id", records="aka")
    assert map_table(dataset, tmp_path, content, whole, each, source=None) == {
        "a": {
            "alias": ["Bo Ek", "Lee"],
            "lastName": ["Ek", "Lee"],
            "notes": ["x+y"],
            "sourceUrl": ["https://example.org/x", "https://example.org/y"],
        }
    }
    first, second = dataset.rejected()
    assert "one has several values" in first.reason and "a key with several values" in second.reason
