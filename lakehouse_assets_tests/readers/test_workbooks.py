"""A cell means what its sheet shows, in each kind of workbook."""

import io
import struct
from datetime import date, datetime, timedelta

import openpyxl
import pytest
import xlwt

from lakehouse_assets.readers.table_files import open_table
from lakehouse_assets_tests.support import map_table, query, zipped

SHOWN = [
    (451234, "00000000", "00451234"),
    (123456789, "0000", "123456789"),
    (0, "000", "000"),
    (12345678, "000-00-0000", "012-34-5678"),
    (1234, '"HRB "000000', "HRB 001234"),
    (49301234, r"\+00\ 00\ 0000", "+49 30 1234"),
    (2125551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(212) 555-1234"),
    (5551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-1234"),
    (1.1, "00.00", "01.10"),
    (1234.567, "#,##0.00", "1234.567"),
    (1234.5, "0", "1234.5"),
    (0.5, "#.##", "0.5"),
    (-12.5, "0.00;[Red](0.00)", "-12.50"),
    (-5, '0.00" CR";0.00" DR"', "5.00 DR"),
    (-5, '0.00" EUR";[Red]0.00" EUR"', "-5.00 EUR"),
    (0, '#,##0;-#,##0;"-"', "0"),
    (1234.5, "#,##0.00 [$€-407]", "1234.50 €"),
    (0.07, "0%", "7%"),
    (0.12345, "0.0%", "12.345%"),
    (1234567, '#,##0,"K"', "1234567"),
    (123456789012, "0.00E+00", "123456789012"),
    (1234567890123456, "General", "1234567890123456"),
    (1.23456789012346e19, "General", "12345678901234600000"),
    (0.00001, "General", "0.00001"),
    (0.1 + 0.2, "General", "0.3"),
    (1 / 3, "# ?/?", "1/3"),
    (1, '"Yes";;"No"', "Yes"),
    (7, ";;;", "7"),
    (7, 'General" t"', "7 t"),
    ("12", '"DE"@', "DE12"),
    (date(1974, 1, 1), "yyyy", "1974"),
    (date(1974, 3, 1), "mmm-yy", "1974-03"),
    (date(1974, 1, 1), "dd.mm.yyyy", "1974-01-01"),
    (date(1974, 3, 25), "yyyy", "1974-03-25"),
    (datetime(1974, 3, 25, 9, 30), "d/m/yy h:mm", "1974-03-25T09:30:00"),
]


def xlsx(cells):
    book = openpyxl.Workbook()
    book.active.title = "Other"
    (sheet := book.create_sheet("Data")).append([None, "id", "cell"])
    for number, (value, code) in enumerate(cells, 2):
        sheet.append([None, "k", value])
        sheet.cell(number, 3).number_format = code
    book.save(out := io.BytesIO())
    return out.getvalue()


def xls(cells):
    sheet = (book := xlwt.Workbook()).add_sheet("Data")
    for number, (value, code) in enumerate([("cell", "General"), *cells]):
        sheet.write(number, 1, "k" if number else "id")
        sheet.write(number, 2, value, xlwt.easyxf(num_format_str=code))
    book.save(out := io.BytesIO())
    return out.getvalue()


def xlsb(cells):
    def record(kind, data=b""):
        return b"".join(bytes([n] if n < 128 else [n & 127 | 128, n >> 7]) for n in (kind, len(data))) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def cell(column, style, value):
        value = (value - type(value)(1899, 12, 30)) / timedelta(1) if isinstance(value, date) else value
        place = struct.pack("<II", column, style)
        return record(6, place + text(value)) if isinstance(value, str) else record(5, place + struct.pack("<d", value))

    cells, count = [("cell", "General"), *cells], struct.pack("<I", len(cells) + 1)
    styles = [
        record(615, count),
        *(record(44, struct.pack("<H", 164 + n) + text(code)) for n, (_, code) in enumerate(cells)),
    ]
    styles += [
        record(616),
        record(617, count),
        *(record(47, struct.pack("<HH12x", 0, 164 + n)) for n in range(len(cells))),
        record(618),
    ]
    rows = (
        record(0, struct.pack("<I13x", n)) + cell(1, 0, "k" if n else "id") + cell(2, n, value)
        for n, (value, _) in enumerate(cells)
    )
    size = record(148, struct.pack("<4I", 0, len(cells) - 1, 1, 2))
    sheets = record(156, struct.pack("<II", 0, 1) + text("r1") + text("Data"))
    links = '<Relationships><Relationship Id="r1" Target="worksheets/s.bin"/></Relationships>'
    return zipped(
        {
            "xl/workbook.bin": sheets + record(144) + record(157),
            "xl/_rels/workbook.bin.rels": links,
            "xl/styles.bin": b"".join(styles),
            "xl/worksheets/s.bin": record(129) + size + record(145) + b"".join(rows) + record(146) + record(130),
        }
    )


def cells_of(path, content):
    path.write_bytes(content)
    table = open_table(path, "book", ["id", "cell"])
    return [
        row[0] for block in table.blocks() for row in table.sanitised(block.rows).select(table.cells("cell")).rows()
    ]


@pytest.mark.parametrize("kind", [xlsx, xls, xlsb])
def test_formats_add_what_they_show_and_take_no_digit_away(tmp_path, kind):
    found = cells_of(tmp_path / "book", kind([(value, code) for value, code, _ in SHOWN]))
    assert found == [shown for _, _, shown in SHOWN]


def test_opendocument_tells_what_it_shows(tmp_path):
    cells = [
        ("float", "451234", "00451234", "00451234"),
        ("float", "1234", "HRB 00-1234", "HRB 00-1234"),
        ("float", "1234567", "1.234.567", "1234567"),
        ("float", "1.1", "01,10", "01.10"),
        ("float", "1234.567", "1,234.57", "1234.567"),
        ("float", "123456789012", "1.23E+11", "123456789012"),
        ("percentage", "0.075", "8 %", "7.5%"),
        ("date", "1974-01-01", "1974", "1974"),
        ("date", "1974-03-01", "Mar 74", "1974-03"),
        ("date", "1974-03-01", "1 March 1974", "1974-03-01"),
    ]
    rows = "".join(
        f'<table:table-row><table:table-cell office:value-type="string">'
        f"<text:p>{'id' if value == 'cell' else 'k'}</text:p>"
        f'</table:table-cell><table:table-cell office:value-type="{kind}" '
        f'office:{kind + "-" if kind in ("date", "string") else ""}value="{value}"><text:p>{shown}</text:p>'
        "</table:table-cell></table:table-row>"
        for kind, value, shown, _ in [("string", "cell", "cell", ""), *cells]
    )
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
        f'<table:table table:name="Data">{rows}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<m/>",
        "content.xml": content,
    }
    assert cells_of(tmp_path / "book", zipped(parts)) == [expected for *_, expected in cells]


def test_an_amount_is_its_number_without_the_currency(dataset, tmp_path):
    content = xlsx([(-1234.5, '"$"#,##0.00;("$"#,##0.00)'), (1.234, '0.000" EUR"'), (5, "0000")])
    found = map_table(dataset, tmp_path, content, query("Payment", {"amount": "cell"}))
    assert found == {"k": {"amount": ["-1234.5", "1.234", "5"]}}


@pytest.mark.parametrize("save", [xlsx, xls])
def test_a_date_before_1900_is_no_time_of_day(dataset, tmp_path, save):
    content = save([(-10528, "dd.mm.yyyy"), (0.5, "h:mm"), (-10528, "0")])
    found = map_table(dataset, tmp_path, content, query(properties={"notes": "cell"}))
    assert found == {"k": {"notes": ["-10528", "12:00:00", "1871-03-04"]}}
