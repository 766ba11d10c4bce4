"""Workbooks whose cells are merged give what a reader of the sheet sees."""

import io
import zipfile

import openpyxl
import pytest

from lakehouse_assets.readers.table_files import open_table

# Starts at C3. The title is merged over the table's width, and the header over two rows.
ROWS = [
    ["Directors", "", ""],
    ["company", "name", "role"],
    ["", "", ""],
    ["Acme", "Ann", "chair"],
    ["", "Bo", "member"],
    ["", "", ""],
    ["", "Cy", ""],
    ["", "Total", ""],
    ["", "Di", "clerk"],
    ["Beta", "vacant", ""],
]
# From the first cell in ROWS: rows and columns.
SPANS = {(0, 0): (1, 3), (1, 0): (2, 1), (1, 1): (2, 1), (3, 0): (5, 1), (4, 2): (3, 1), (9, 1): (1, 2)}


def xlsx():
    book = openpyxl.Workbook()
    book.active.merge_cells("D1:D20")
    sheet = book.create_sheet("People")
    for line, row in enumerate(ROWS):
        for column, value in enumerate(row):
            sheet.cell(line + 3, column + 3, value or None)
    for (line, column), (rows, columns) in SPANS.items():
        sheet.merge_cells(None, line + 3, column + 3, line + 2 + rows, column + 2 + columns)
    book.save(out := io.BytesIO())
    return out.getvalue()


def ods():
    covered = {(y + down, x + right) for (y, x), (h, w) in SPANS.items() for down in range(h) for right in range(w)}

    def cell(place, value):
        if not value:
            return "<table:covered-table-cell/>" if place in covered else "<table:table-cell/>"
        rows, columns = SPANS.get(place, (1, 1))
        span = f'table:number-rows-spanned="{rows}" table:number-columns-spanned="{columns}"'
        return f'<table:table-cell office:value-type="string" {span}><text:p>{value}</text:p></table:table-cell>'

    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = "".join(
        f"<table:table-row>{margin}{''.join(cell((y, x), value) for x, value in enumerate(row))}</table:table-row>"
        for y, row in enumerate(ROWS)
    )
    top = f'<table:table-row table:number-rows-repeated="2">{margin}</table:table-row>'
    other = f'{top * 3}<table:table-row>{margin}<table:table-cell table:number-rows-spanned="9"/></table:table-row>'
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(out := io.BytesIO(), "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr("META-INF/manifest.xml", "<manifest/>")
        package.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="Notes">{other}</table:table>'
            f'<table:table table:name="People">{top}{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return out.getvalue()


@pytest.mark.parametrize("content", [xlsx, ods])
def test_a_cell_merged_downwards_counts_for_each_of_its_rows(tmp_path, content):
    (tmp_path / "book").write_bytes(content())
    table = open_table(tmp_path / "book", "book", ["company", "name", "role"])
    (block,) = table.blocks()
    assert table.sanitised(block.rows).rows() == [
        (6, "Acme", "Ann", "chair"),
        (7, "Acme", "Bo", "member"),
        (9, "Acme", "Cy", "member"),
        (11, None, "Di", "clerk"),
        (12, "Beta", "vacant", None),
    ]
    assert block.problems["line"].to_list() == [10]
