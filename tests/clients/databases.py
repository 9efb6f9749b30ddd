"""Public sample databases, loaded with their own clients, and what must hold however Onefold serves them."""

import base64
import gzip
import json
import re
import secrets
import subprocess
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from onefold import Server, new_postgres_database

DATA = Path(__file__).resolve().parents[3] / "shared" / "databases"
SAMPLES = ["pagila", "chinook_postgres", "chinook_sqlite"]


@dataclass(frozen=True)
class Database:
    """A database of others: a PostgreSQL URL, or a SQLite file."""

    url: str

    @property
    def is_postgres(self) -> bool:
        return self.url.startswith("postgres")

    def run(self, script: str) -> str:
        psql = ["psql", "--quiet", "--no-psqlrc", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]
        client = psql if self.is_postgres else ["sqlite3", "-bail", "-json"]
        return subprocess.check_output([*client, self.url], input=script, text=True, timeout=300)

    def select(self, query: str) -> list[dict[str, Any]]:
        found = self.run(f"SELECT json_agg(t) FROM ({query}) t" if self.is_postgres else query)
        return list(json.loads(found.strip() or "[]", parse_float=Decimal))

    def schema(self) -> str:
        if not self.is_postgres:
            return self.run(".fullschema")
        dump = subprocess.check_output(["pg_dump", "--schema-only", "--exclude-schema=onefold", self.url], text=True)
        return re.sub(r"(?m)^\\(un)?restrict .*$", "", dump)

    def tables(self) -> list[str]:
        query = """SELECT relname AS name FROM pg_class WHERE relnamespace = 'public'::regnamespace
            AND relkind IN ('r', 'p', 'v', 'm') AND NOT relispartition"""
        lite = "SELECT name FROM sqlite_schema WHERE type = 'table'"
        return [row["name"] for row in self.select(query if self.is_postgres else lite)]


def load(sample: str, folder: Path) -> Database:
    def script(name: str) -> str:
        return gzip.decompress((DATA / f"{name}.sql.gz").read_bytes()).decode("utf-8-sig")

    database = Database(str(folder / "chinook.db") if sample == "chinook_sqlite" else new_postgres_database())
    if sample == "pagila":
        database.run((DATA / "pagila-schema.sql").read_text() + script("pagila-data"))
        database.run("REFRESH MATERIALIZED VIEW rental_by_category; ANALYZE")
    elif sample == "chinook_postgres":
        # The script makes a database of a fixed name.
        name = f"chinook_{secrets.token_hex(6)}"
        database.run(script("chinook-postgres").replace("chinook_serial", name))
        database = Database(f"{database.url.rsplit('/', 1)[0]}/{name}")
    else:
        database.run(script("chinook-sqlite"))
    return database


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])| ", "_", name).lower()


def plain(value: Any, field: dict[str, Any]) -> Any:
    """A value in one spelling, whether the database's client has given it or Onefold."""
    if value is None:
        return None
    if field["type"] in ("decimal", "numeric"):
        return round(Decimal(value), 10).normalize()
    if field["type"].endswith("timestamp"):
        return datetime.fromisoformat(value).timestamp()
    if field.get("format") == "byte":
        return bytes.fromhex(value[2:]) if value.startswith("\\x") else base64.b64decode(value)
    if field["name"] in ("actors", "film_info"):
        # These views join names in no fixed order.
        return sorted(value)
    return value.rstrip(" ") if isinstance(value, str) else value


def all_records(server: Server, entity: str) -> list[dict[str, Any]]:
    page = server.get(f"/api/v1/entities/{entity}?limit=1000")
    records = page["records"]
    while page["next_cursor"]:
        page = server.get(f"/api/v1/entities/{entity}?limit=1000&cursor={page['next_cursor']}")
        records += page["records"]
    return list(records)


def compare_rows(server: Server, database: Database) -> None:
    tables = database.tables()
    assert {entity["name"] for entity in server.call("list_entities")["entities"]} == {*map(snake, tables), "user"}
    for table in tables:
        fields = {field["name"]: field for field in server.call("get_entity_meta", entity=snake(table))["fields"]}
        theirs = [{snake(name): row[name] for name in row} for row in database.select(f'SELECT * FROM "{table}"')]
        names = [name for name in theirs[0] if name != "password"]
        ours = all_records(server, snake(table))
        assert set(ours[0]) - {"version"} == set(names), table
        spelled = [
            sorted(str([plain(row[name], fields[name]) for name in names]) for row in rows) for rows in (ours, theirs)
        ]
        assert spelled[0] == spelled[1], table


Question = tuple[str, dict[str, Any], str]
PAGILA: list[Question] = [
    ("payment", {"measures": {"n": "count()", "sum": "sum(amount)"}}, "SELECT count(*), sum(amount) FROM payment"),
    ("rental", {"filter": {"return_date": {"is_null": True}}}, "SELECT count(*) FROM rental WHERE return_date IS NULL"),
    (
        "payment",
        {"group_by": ["payment_date:month", "rental.inventory.film.rating"], "measures": {"sum": "sum(amount)"}},
        """SELECT to_char(payment_date AT TIME ZONE 'UTC', 'YYYY-MM'), rating, sum(amount) FROM payment
        JOIN rental USING (rental_id) JOIN inventory USING (inventory_id) JOIN film USING (film_id)
        GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    (
        "film",
        {
            "filter": {"special_features": {"contains": "Trailers"}, "film_actors.count()": {"gt": 8}},
            "group_by": ["language.name"],
        },
        """SELECT name::text, count(*) FROM film f JOIN language USING (language_id)
        WHERE 'Trailers' = ANY (special_features)
        AND (SELECT count(*) FROM film_actor WHERE film_id = f.film_id) > 8 GROUP BY 1 ORDER BY 1""",
    ),
    (
        "sales_by_film_category",
        {"filter": {"total_sales": {"gt": 10000}}, "measures": {"sum": "sum(total_sales)"}},
        "SELECT sum(total_sales) FROM sales_by_film_category WHERE total_sales > 10000",
    ),
    ("film", {"search": "canad rockies"}, "SELECT count(*) FROM film WHERE description ~ 'Canadian Rockies'"),
]
CHINOOK: list[Question] = [
    (
        "invoice",
        {"group_by": ["invoice_date:year"], "measures": {"sum": "sum(total)"}},
        "SELECT substr(CAST(invoice_date AS text), 1, 4) AS y, round(sum(total), 2) FROM invoice GROUP BY 1 ORDER BY 1",
    ),
    (
        "invoice_line",
        {"filter": {"track.genre.name": "Jazz"}, "measures": {"sum": "sum(unit_price * quantity)"}},
        """SELECT round(sum(l.unit_price * quantity), 2) FROM invoice_line l JOIN track USING (track_id)
        JOIN genre g USING (genre_id) WHERE g.name = 'Jazz'""",
    ),
    (
        "artist",
        {"filter": {"albums": {"none": {}}}},
        "SELECT count(*) FROM artist WHERE artist_id NOT IN (SELECT artist_id FROM album)",
    ),
    (
        "employee",
        {"filter": {"reports_to_employee.hire_date": {"lt": "2003-01-01"}}},
        """SELECT count(*) FROM employee e JOIN employee b ON b.employee_id = e.reports_to
        WHERE b.hire_date < '2003-01-01'""",
    ),
    ("customer", {"search": "goncalves"}, "SELECT count(*) FROM customer WHERE last_name = 'Gonçalves'"),
]


def compare_answers(server: Server, database: Database, sample: str) -> None:
    def spelled(value: Any) -> Any:
        return round(Decimal(value), 2) if re.fullmatch(r"[\d.]+", str(value)) else value

    for entity, arguments, query in PAGILA if sample == "pagila" else CHINOOK:
        theirs = database.select(query if database.is_postgres else query.replace("_", ""))
        ours = server.call("aggregate_records", entity=entity, **arguments)["groups"]
        assert theirs
        assert [[*map(spelled, row.values())] for row in ours] == [[*map(spelled, row.values())] for row in theirs], (
            query
        )


def write_preview_and_undo(server: Server, database: Database, sample: str) -> None:
    entity, key, field, new = (
        ("film", "film_id", "rental_rate", {"title": "New", "language_id": 1})
        if sample == "pagila"
        else (
            "track",
            "track_id",
            "unit_price",
            {"name": "New", "media_type_id": 1, "milliseconds": 1, "unit_price": 1},
        )
    )
    link = "film_actor" if sample == "pagila" else "playlist_track"

    def state() -> Any:
        query = f"SELECT count(*) AS n, sum({field}) AS price, (SELECT count(*) FROM {link}) AS links FROM {entity}"
        [row] = database.select(query if database.is_postgres else query.replace("_", ""))
        return row["n"], round(row["price"], 2), row["links"]

    count, price, links = before = state()
    steps = [
        {"action": "create", "entity": entity, "data": {**new, field: "2.00"}},
        {"action": "update", "entity": entity, "id": 1, "data": {field: {"add": "0.01"}}},
        {"action": "delete", "entity": link, "id": "1,1"},
    ]
    assert len(server.call("apply_changes", steps=steps, dry_run=True)["changes"]) == 3
    assert state() == before
    done = server.call("apply_changes", steps=steps, confirm=True)
    assert done["results"][0][key] > count
    assert state() == (count + 1, price + Decimal("2.01"), links - 1)
    server.call("undo_changes", change_ids=[done["_change_id"]], confirm=True)
    assert state() == before


def check(server: Server, database: Database, sample: str) -> None:
    compare_rows(server, database)
    compare_answers(server, database, sample)
    write_preview_and_undo(server, database, sample)
