"""The Chinook files, saved again as people and spreadsheets save them, load to the same records."""

import csv
import io
import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

from onefold import Onefold

DATA = Path(__file__).resolve().parents[3] / "shared" / "chinook"
# The tables that have text, dates or decimals, and those that they refer to.
ENTITIES = ["artist", "album", "genre", "media_type", "track", "employee", "customer", "invoice"]
NUMBERS = re.compile("(.*_id|reports_to|milliseconds|bytes)")
DECIMALS = {"unit_price", "total"}

Row = dict[str, str]
Tables = dict[str, list[Row]]


def read(entity: str) -> list[Row]:
    with (DATA / f"{entity}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    # Of the tracks, a sample and all that have a quote or a semicolon in a cell.
    return [row for at, row in enumerate(rows) if entity != "track" or at % 25 == 0 or {'"', ";"} & set(str(row))]


@pytest.fixture(scope="module")
def tables() -> Tables:
    return {entity: read(entity) for entity in ENTITIES}


def pascal(name: str) -> str:
    return name.title().replace("_", "")


def spaced(name: str) -> str:
    return name.title().replace("_", " ")


@dataclass(frozen=True)
class Style:
    """One way to save a table as text."""

    separator: str = ","
    decimal: str = "."
    heading: Callable[[str], str] = str
    day: str = "{0:%Y-%m-%d}"
    title: bool = False
    empty_rows: bool = False
    encoding: str = "utf-8"

    def cell(self, name: str, value: str) -> str:
        if name.endswith("_date"):
            return self.day.format(date.fromisoformat(value))
        return value.replace(".", self.decimal) if name in DECIMALS else value

    def save(self, folder: Path, tables: Tables) -> None:
        for entity, rows in tables.items():
            with (folder / f"{self.heading(entity)}.csv").open("w", encoding=self.encoding, newline="") as file:
                writer, blanks = csv.writer(file, delimiter=self.separator), [""] * len(rows[0])
                if self.title:
                    writer.writerows([[f"Chinook: {entity}, all rows", *blanks[1:]], blanks])
                writer.writerow(map(self.heading, rows[0]))
                for at, row in enumerate(rows):
                    writer.writerow(self.cell(name, value) for name, value in row.items())
                    if self.empty_rows and at % 7 == 0:
                        writer.writerows([[], blanks])


STYLES = {
    "semicolons_and_decimal_commas": Style(separator=";", decimal=",", day="{0:%d.%m.%Y}", encoding="utf-8-sig"),
    "spaced_headers_and_month_first": Style(heading=spaced, day="{0.month}/{0.day}/{0.year}"),
    "pascal_headers_and_midnights": Style(heading=pascal, day="{0:%Y/%m/%d} 00:00:00"),
    "years_of_two_digits": Style(day="{0:%d-%b-%y}"),
    "a_title_empty_rows_and_month_names": Style(title=True, empty_rows=True, day="{0:%B} {0.day}, {0.year}"),
    "utf_16_with_tabs_and_day_first": Style(separator="\t", encoding="utf-16", day="{0:%d/%m/%Y}"),
}


def export(onefold: Onefold, entity: str, format: str) -> bytes:
    command = [onefold.binary, "export", entity, "--format", format]
    return subprocess.check_output(command, env=onefold.settings, timeout=120)


def records(onefold: Onefold, entity: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in export(onefold, entity, "jsonl").splitlines()]


def refusal(onefold: Onefold, *arguments: str) -> str:
    done = subprocess.run([onefold.binary, *arguments], env=onefold.settings, capture_output=True, text=True)
    assert done.returncode == 1, done
    return done.stderr


def assert_holds(onefold: Onefold, tables: Tables) -> None:
    for entity, rows in tables.items():
        found = [{name: each[name] for name in rows[0]} for each in records(onefold, entity)]
        assert found == [{name: on_the_wire(name, value) for name, value in row.items()} for row in rows]


def on_the_wire(name: str, value: str) -> object:
    return int(value) if value and NUMBERS.fullmatch(name) else value or None


@pytest.mark.parametrize("style", STYLES)
def test_text_files_load_to_the_same_records(tables: Tables, tmp_path: Path, style: str) -> None:
    onefold = Onefold(tmp_path)
    STYLES[style].save(tmp_path, tables)
    onefold.run("import", "--dir", str(tmp_path))
    assert_holds(onefold, tables)


def test_workbooks_of_another_writer_load_to_the_same_records(tables: Tables, tmp_path: Path) -> None:
    def cell(name: str, value: str) -> object:
        if name.endswith("_date"):
            return date.fromisoformat(value)
        return float(value) if name in DECIMALS else on_the_wire(name, value)

    for entity, rows in tables.items():
        book = openpyxl.Workbook()
        sheet = book.worksheets[0]
        for cells in [["Chinook"], [], [spaced(name) for name in rows[0]]]:
            sheet.append(cells)
        for row in rows:
            sheet.append([cell(name, value) for name, value in row.items()])
        book.save(tmp_path / f"{spaced(entity)}.xlsx")
    onefold = Onefold(tmp_path)
    onefold.run("import", "--dir", str(tmp_path))
    assert_holds(onefold, tables)


def test_a_legacy_encoding_needs_no_option(tables: Tables, tmp_path: Path, capfd: pytest.CaptureFixture[str]) -> None:
    onefold, artists = Onefold(tmp_path), {"artist": tables["artist"]}
    Style(encoding="windows-1252").save(tmp_path, artists)
    onefold.run("import", "artist", str(tmp_path / "artist.csv"))
    assert "it was read as windows-1252" in capfd.readouterr().err
    assert_holds(onefold, artists)


@pytest.mark.parametrize(("order", "day"), [("dmy", "{0:%d/%m/%Y}"), ("mdy", "{0:%m/%d/%Y}")])
def test_ambiguous_dates_need_their_order_named(tables: Tables, tmp_path: Path, order: str, day: str) -> None:
    # Any day above the 12th would settle the order for the whole file.
    early = [row for row in tables["invoice"] if int(row["invoice_date"][-2:]) <= 12]
    onefold, chosen = Onefold(tmp_path), {name: tables[name] for name in ("employee", "customer")}
    Style(day=day).save(tmp_path, chosen | {"invoice": early})

    message = refusal(onefold, "import", "--dir", str(tmp_path))
    assert "invoice.csv, line 3: invoice_date" in message
    assert "Set the option date_format to dmy or mdy" in message
    onefold.run("import", "--dir", str(tmp_path), "--date-format", order)
    assert_holds(onefold, chosen | {"invoice": early})


FORMULAS = ["=1+1", "+47 22 44 22 22", "-1", "@SUM(A1)", "'=1+1", "{=1+1}", "_x000D_", "two\r\nlines", " padded "]


@pytest.fixture(scope="module")
def loaded(tables: Tables, tmp_path_factory: pytest.TempPathFactory) -> Onefold:
    """The tables, and artists whose names a spreadsheet would like to run or to change."""
    folder = tmp_path_factory.mktemp("loaded")
    onefold = Onefold(folder)
    Style().save(folder, tables)
    onefold.run("import", "--dir", str(folder))
    (folder / "more.json").write_text(json.dumps([{"name": name} for name in FORMULAS]))
    onefold.run("import", "artist", str(folder / "more.json"))
    assert [artist["name"] for artist in records(onefold, "artist")[-len(FORMULAS) :]] == FORMULAS
    return onefold


@pytest.mark.parametrize("format", ["csv", "jsonl", "xlsx"])
def test_an_export_imports_as_the_same_records(loaded: Onefold, tmp_path: Path, format: str) -> None:
    for entity in ENTITIES:
        (tmp_path / f"{entity}.{format}").write_bytes(export(loaded, entity, format))
    copy = Onefold(tmp_path)
    copy.run("import", "--dir", str(tmp_path))
    for entity in ENTITIES:
        assert records(copy, entity) == records(loaded, entity)


def test_another_reader_finds_typed_cells_and_no_formula(loaded: Onefold) -> None:
    def columns(entity: str) -> dict[object, list[Any]]:
        sheet = openpyxl.load_workbook(io.BytesIO(export(loaded, entity, "xlsx"))).worksheets[0]
        return {heading.value: cells for heading, *cells in sheet.iter_cols()}

    names, invoices = columns("artist")["name"], columns("invoice")
    assert {cell.data_type for cell in names} == {"s"}
    assert [cell.value for cell in names[-len(FORMULAS) :][:6]] == FORMULAS[:6]
    day, postal_code, total = (invoices[name][1].value for name in ("invoice_date", "billing_postal_code", "total"))
    assert (day.date(), postal_code, total) == (date(2021, 1, 2), "0171", 3.96)


def test_a_stray_quote_below_a_title_is_refused(tmp_path: Path) -> None:
    onefold, path = Onefold(tmp_path), tmp_path / "artist.csv"
    path.write_text('Our artists\nname\nAccept\n"Weird Al" Yankovic\nAerosmith\n')
    assert "line 4" in refusal(onefold, "import", "artist", str(path))
    assert records(onefold, "artist") == []


def test_a_workbook_is_read_as_its_sheet_shows_it(tmp_path: Path, capfd: pytest.CaptureFixture[str]) -> None:
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    header = ["last_name", "first_name", "city", "postal_code"]
    rows: list[list[Any]] = [header, ["Ek", "Ann", "Boston", 2134], ["Ås", "Bo", None, 10001], ["Total", "2"]]
    for row in rows:
        sheet.append(row)
    sheet["D2"].number_format = sheet["D3"].number_format = "00000"
    sheet.merge_cells("C2:C3")
    sheet.add_table(Table(displayName="Staff", ref="A1:D4", totalsRowCount=1))
    book.save(tmp_path / "staff.xlsx")
    onefold = Onefold(tmp_path)
    onefold.run("import", "employee", str(tmp_path / "staff.xlsx"))
    assert "row 4 has a table's totals, and was left out" in capfd.readouterr().err
    found = [[each[name] for name in header] for each in records(onefold, "employee")]
    assert found == [["Ek", "Ann", "Boston", "02134"], ["Ås", "Bo", "Boston", "10001"]]
