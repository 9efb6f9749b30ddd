"""The Chinook data goes in whole, comes back unchanged, and answers each question in one call."""

import csv
import json
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pytest

from onefold import Onefold, Server
from sdks import Object, Session, python_session

DATA = Path(__file__).resolve().parents[3] / "shared" / "chinook"
ROWS = {
    "album": 347,
    "artist": 275,
    "customer": 59,
    "employee": 8,
    "genre": 25,
    "invoice": 412,
    "invoice_line": 2240,
    "media_type": 5,
    "playlist": 18,
    "playlist_track": 8715,
    "track": 3503,
}
RESULT_BUDGET = 40_000


@pytest.fixture(scope="module")
def server(onefold: Onefold) -> Iterator[Server]:
    report = onefold.run("import", "--dir", str(DATA))
    assert report.splitlines()[-1].strip() == "15607 records imported"
    with onefold.serve() as running:
        yield running


@pytest.fixture(scope="module")
def admin(server: Server) -> Iterator[Session]:
    with python_session(server) as session:
        yield session


def file_rows(entity: str) -> list[dict[str, str | None]]:
    with (DATA / f"{entity}.csv").open(encoding="utf-8", newline="") as file:
        return [{name: cell or None for name, cell in row.items()} for row in csv.DictReader(file)]


def assert_equal_to_file(entity: str, records: list[Object]) -> None:
    rows = file_rows(entity)
    cells = [{name: None if record[name] is None else str(record[name]) for name in rows[0]} for record in records]
    assert sorted(map(json.dumps, cells)) == sorted(map(json.dumps, rows))


def all_pages(page: Callable[[dict[str, str]], Object]) -> list[Object]:
    """Follows the cursors; `page` adds what it is given to the arguments of its call."""
    records: list[Object] = []
    cursor: dict[str, str] = {}
    for _ in range(200):
        result = page(cursor)
        records += result["records"]
        if result["next_cursor"] is None:
            return records
        cursor = {"cursor": result["next_cursor"]}
    pytest.fail("The pages do not end.")


def rest_records(server: Server, entity: str, **query: object) -> list[Object]:
    return all_pages(lambda cursor: server.get(f"/api/v1/entities/{entity}?{urlencode(query | cursor)}"))


def count(session: Session, entity: str, **query: Any) -> Any:
    return session.call("list_records", entity=entity, count=True, limit=1, **query)["total"]


def revenue(session: Session, entity: str = "invoice", of: str = "total", **query: Any) -> Any:
    return session.call("aggregate_records", entity=entity, measures={"revenue": f"sum({of})"}, **query)["groups"]


def groups(key: str, revenues: dict[str, str]) -> list[Object]:
    return [{key: name, "revenue": amount} for name, amount in revenues.items()]


@pytest.mark.parametrize("entity", ROWS)
def test_every_row_reads_back_equal_to_its_file(server: Server, entity: str) -> None:
    assert_equal_to_file(entity, rest_records(server, entity, limit=1000))


def test_row_counts(admin: Session) -> None:
    assert {entity: count(admin, entity) for entity in ROWS} == ROWS


def test_sum_of_invoice_totals(admin: Session) -> None:
    assert revenue(admin) == [{"revenue": "2328.60"}]


def test_revenue_by_year(admin: Session) -> None:
    year = "invoice_date:year"
    expected = {"2021": "449.46", "2022": "481.45", "2023": "469.58", "2024": "477.53", "2025": "450.58"}
    assert revenue(admin, group_by=[year], sort=[year]) == groups(year, expected)


def test_top_countries(admin: Session) -> None:
    top = revenue(admin, group_by=["billing_country"], sort=["-revenue"], limit=3)
    assert top == groups("billing_country", {"USA": "523.06", "Canada": "303.96", "France": "195.10"})


def test_top_artists(admin: Session) -> None:
    artist = "track.album.artist.name"
    top = revenue(admin, "invoice_line", "unit_price * quantity", group_by=[artist], sort=["-revenue"], limit=3)
    assert top == groups(artist, {"Iron Maiden": "138.60", "U2": "105.93", "Metallica": "90.09"})


def test_one_employees_sales(admin: Session) -> None:
    measures = {"customers": "count_distinct(customer_id)", "invoices": "count()", "revenue": "sum(total)"}
    result = admin.call("aggregate_records", entity="invoice", filter={"customer.support_rep_id": 3}, measures=measures)
    assert result["groups"] == [{"customers": 21, "invoices": 146, "revenue": "833.04"}]


def test_artists_with_no_album(admin: Session) -> None:
    assert count(admin, "artist", filter={"albums": {"none": {}}}) == 71


def test_null_is_not_california(admin: Session) -> None:
    assert count(admin, "customer", filter={"state": {"ne": "CA"}}) == 56


@pytest.mark.parametrize(("text", "tracks"), [("%", 2), ("_", 0), ("\\", 4), ("é", 49), ("É", 49)])
def test_contains_is_literal_and_ignores_case(admin: Session, text: str, tracks: int) -> None:
    assert count(admin, "track", filter={"name": {"contains": text}}) == tracks


@pytest.mark.parametrize(
    ("search", "entity", "label"),
    [
        ("zeppelin stairway", "track", "Stairway To Heaven"),
        ("Goncalves", "customer", "Luís Gonçalves"),
        ("U2", "artist", "U2"),
        ("iron maiden", "artist", "Iron Maiden"),
        ("acdc", "artist", "AC/DC"),
        ("motorhead", "artist", "Motörhead"),
    ],
)
def test_the_best_match_comes_first(admin: Session, search: str, entity: str, label: str) -> None:
    best = admin.call("search_records", search=search)["records"][0]
    assert (best["entity"], best["label"]) == (entity, label)


def test_another_program_can_read_the_database_or_a_backup(onefold: Onefold, server: Server, tmp_path: Path) -> None:
    file = Path(onefold.settings["ONEFOLD_DATA_DIR"]) / "onefold.db"
    if "ONEFOLD_DATABASE_URL" in onefold.settings:
        file = tmp_path / "backup.db"
        onefold.run("backup", str(file))
    with closing(sqlite3.connect(file)) as db:
        assert {entity: db.execute(f"SELECT count(*) FROM {entity}").fetchone()[0] for entity in ROWS} == ROWS
        assert db.execute("SELECT min(name) FROM artist").fetchone() == ("A Cor Do Som",)


def test_a_sales_agent_sees_only_her_own_customers(onefold: Onefold, server: Server) -> None:
    onefold.run("user", "add", "jane@chinookcorp.com", "--role", "sales")
    token = onefold.run("token", "create", "jane@chinookcorp.com").strip()
    with python_session(replace(server, token=token)) as jane:
        assert (count(jane, "customer"), count(jane, "invoice")) == (21, 146)
        assert revenue(jane) == [{"revenue": "833.04"}]


def collated(texts: set[str]) -> list[str]:
    """Sorted by the ICU that Node has."""
    script = "console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, 'utf8')).sort(new Intl.Collator('en').compare)))"
    return list(json.loads(subprocess.check_output(["node", "-e", script], input=json.dumps(sorted(texts)), text=True)))


@pytest.mark.parametrize("sort", ["unit_price", "-unit_price", "composer", "-composer"])
def test_paging_keeps_the_order(server: Server, sort: str) -> None:
    """Text has Unicode's default order, nulls come last and ties go by key, in either direction."""
    field = sort.removeprefix("-")
    by_key = sorted((int(str(row["track_id"])), row[field]) for row in file_rows("track"))
    places = {text: at for at, text in enumerate(collated({str(row[1]) for row in by_key}))}
    value: Callable[[Any], Any] = float if field == "unit_price" else places.__getitem__
    filled = sorted((row for row in by_key if row[1]), key=lambda row: value(row[1]), reverse=sort != field)
    expected = filled + [row for row in by_key if row[1] is None]

    records = rest_records(server, "track", sort=sort, limit=97)
    assert [(record["track_id"], record[field]) for record in records] == expected


def test_listing_over_mcp_keeps_to_the_budget_and_loses_no_row(admin: Session) -> None:
    def page(cursor: dict[str, str]) -> Any:
        text = admin.text("list_records", entity="track", limit=1000, **cursor)
        assert len(text) <= RESULT_BUDGET
        return json.loads(text)

    assert_equal_to_file("track", all_pages(page))


def test_the_next_artist_follows_the_imported_ones(admin: Session) -> None:
    artist = admin.call("create_record", entity="artist", data={"name": "Newcomer"})
    admin.call("delete_record", entity="artist", id=str(artist["artist_id"]), confirm=True)  # The database is shared.
    assert artist["artist_id"] == 276
