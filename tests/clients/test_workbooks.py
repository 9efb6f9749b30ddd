"""Workbooks in each format, from other writers, are read as their sheets show them."""

import zipfile
from datetime import date
from pathlib import Path
from typing import Any

import openpyxl
import pytest
import xlwt
from openpyxl.chart import BarChart, Reference
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from onefold import Onefold
from test_spreadsheets import records, refusal

HEADER = ["Last Name", "First Name", "City", "Postal Code", "Hire Date"]
STAFF = [["Ek", "Ann", "Boston", "02134", "2021-01-31"], ["Ås", "Bo  B", "Boston", "10001", "2021-01-31"]]
NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)


def staff(path: Path) -> list[list[Any]]:
    onefold = Onefold(path.parent)
    onefold.run("import", "employee", str(path))
    names = ["last_name", "first_name", "city", "postal_code", "hire_date"]
    return [[each[name] for name in names] for each in records(onefold, "employee")]


@pytest.mark.parametrize(("epoch", "serial"), [(None, 44227), (CALENDAR_MAC_1904, 42765)])
def test_one_filled_sheet_among_others(tmp_path: Path, epoch: Any, serial: int) -> None:
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    sheet = book.create_sheet("People")
    rows: list[list[Any]] = [
        HEADER,
        ["Ek", "Ann", "Boston", 2134, serial],
        ["Ås", "Bo  B", None, 10001, date(2021, 1, 31)],
    ]
    for row in rows:
        sheet.append(row)
    sheet["D2"].number_format = "00000"
    sheet.merge_cells("C2:C3")
    book.create_sheet("Read me", 0).append(["City", "Where they work"])
    chart = BarChart()
    chart.add_data(Reference(sheet, min_col=4, min_row=1, max_row=3))
    book.create_chartsheet("Chart").add_chart(chart)
    book.save(tmp_path / "staff.xlsx")
    assert staff(tmp_path / "staff.xlsx") == STAFF


def test_numbers_count_as_their_cells_show_them(tmp_path: Path) -> None:
    def load(entity: str, header: list[str], rows: list[list[Any]], code: str) -> list[str]:
        book = openpyxl.Workbook()
        sheet = book.worksheets[0]
        sheet.append(header)
        for row in rows:
            sheet.append(row[:-1] if code == "" else row)
            sheet.cell(sheet.max_row, len(header)).number_format = code or row[-1]
        book.save(tmp_path / "book.xlsx")
        return ["import", entity, str(tmp_path / "book.xlsx")]

    phone = r"[<=9999999]###\-####;\(###\)\ ###\-####"
    shown = {
        "123456": [123456, "00000"],
        "02134-1234": [21341234, r"00000\-0000"],
        "555-1234": [5551234, phone],
        "(617) 555-1234": [6175551234, phone],
        "INV-007": [7, '"INV-"000'],
        "1.10": [1.1, "0.00"],
        "2.68": [2.675, "0.00"],
        "-1,234,567.5": [-1234567.5, "#,##0.0#"],
        "(5)": [-5, "0_);[Red](0)"],
        "15%": [0.15, "0%"],
        "5.00 €": [5, "0.00\\ [$€-407]"],
    }
    onefold = Onefold(tmp_path)
    onefold.run(*load("media_type", ["name"], list(shown.values()), ""))
    assert [each["name"] for each in records(onefold, "media_type")] == list(shown)

    header = ["name", "media_type_id", "milliseconds", "unit_price"]
    tracks: list[list[Any]] = [["a", 1, 1, 1.089], ["b", 1, 1, 1.1 * 3], ["c", 1, 1, 1.005]]
    for code in ("General", "0.000", "0"):
        assert "row 2: unit_price: Must have at most 2 decimal places" in refusal(
            onefold, *load("track", header, tracks, code)
        )
    onefold.run(*load("track", header, tracks, '"$"#,##0.00'))
    assert [each["unit_price"] for each in records(onefold, "track")] == ["1.09", "3.30", "1.01"]


def test_an_xls_workbook(tmp_path: Path) -> None:
    book = xlwt.Workbook()
    book.add_sheet("Blank")
    sheet = book.add_sheet("People")
    sheet.write(0, 0, "Staff " * 3000)
    for at, cells in enumerate([HEADER, ["Ek", "Ann"], ["Ås", "Bo  B"]], 2):
        for column, text in enumerate(cells):
            sheet.write(at, column, text)
    sheet.write_merge(3, 4, 2, 2, "Boston")
    sheet.write(3, 3, 2134, xlwt.easyxf(num_format_str="00000"))
    sheet.write(3, 4, 44227)
    sheet.write(4, 3, 10001)
    sheet.write(4, 4, date(2021, 1, 31), xlwt.easyxf(num_format_str="DD.MM.YYYY"))
    book.save(tmp_path / "staff.xls")
    assert staff(tmp_path / "staff.xls") == STAFF


def save_ods(path: Path, rows: str) -> None:
    blank = '<table:table table:name="Blank"><table:table-row><table:table-cell/></table:table-row></table:table>'
    sheets = f'{blank}<table:table table:name="People">{rows}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheets}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", f"<office:document-content {NAMESPACES}>{body}</office:document-content>")


def ods_cell(text: str, attributes: str = 'office:value-type="string"', note: str = "") -> str:
    return f"<table:table-cell {attributes}>{note}<text:p>{text}</text:p></table:table-cell>"


def ods_row(cells: list[str], repeats: int = 1) -> str:
    rest = '<table:table-cell table:number-columns-repeated="16000"/>'
    return f'<table:table-row table:number-rows-repeated="{repeats}">{"".join(cells)}{rest}</table:table-row>'


def test_an_ods_workbook(tmp_path: Path) -> None:
    day = ods_cell("31.01.21", 'office:value-type="date" office:date-value="2021-01-31"')
    note = "<office:annotation><text:p>Ask</text:p></office:annotation>"
    city = ods_cell("Boston", 'office:value-type="string" table:number-rows-spanned="2"')
    codes = [ods_cell(f"{code:05}", f'office:value-type="float" office:value="{code}"') for code in (2134, 10001)]
    rows = [
        ods_row([ods_cell(heading) for heading in HEADER]),
        ods_row([ods_cell("Ek", note=note), ods_cell("<text:span>A</text:span>nn"), city, codes[0], day]),
        ods_row([ods_cell("&#197;s"), ods_cell("Bo <text:s/>B"), "<table:covered-table-cell/>", codes[1], day]),
        ods_row([], 1_048_000),
    ]
    save_ods(tmp_path / "staff.ods", "".join(rows))
    assert staff(tmp_path / "staff.ods") == STAFF


def test_a_small_workbook_that_stands_for_a_vast_one_is_refused(tmp_path: Path) -> None:
    book, text = xlwt.Workbook(), "x" * 30_000
    sheet = book.add_sheet("Genres")
    for at in range(5_000):
        sheet.write(at, 0, text)
    book.save(tmp_path / "vast.xls")
    save_ods(tmp_path / "vast.ods", ods_row([ods_cell("name")]) + ods_row([ods_cell(text)], 1_000_000))
    for name in ("vast.xls", "vast.ods"):
        assert "too large" in refusal(Onefold(tmp_path), "import", "genre", str(tmp_path / name))
