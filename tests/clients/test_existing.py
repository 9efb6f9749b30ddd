"""`serve --existing` on databases that nobody here designed. test_install.py serves them from declarations."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from console import ADMIN, site_on
from databases import SAMPLES, Database, check, load
from onefold import Onefold, new_postgres_database


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_sample_is_served_as_it_is_and_keeps_its_schema(sample: str, tmp_path: Path) -> None:
    database = load(sample, tmp_path)
    before = database.schema()
    with Onefold(tmp_path).serve("--existing", database.url, "--allow-writes") as server:
        check(server, database, sample)
    assert database.schema() == before


def test_the_console_shows_and_edits_an_odd_schema(tmp_path: Path) -> None:
    database = Database(new_postgres_database())
    database.run((Path(__file__).parents[1] / "existing/postgres.sql").read_text())
    onefold = Onefold(tmp_path)
    onefold.settings |= {"ONEFOLD_EXISTING": database.url, "ONEFOLD_ALLOW_WRITES": "true"}
    with site_on(onefold, [], ADMIN) as site, site.signed_in(ADMIN) as console:
        for entity in site.server.call("list_entities")["entities"]:
            console.visit(f"/records/{entity['name']}")
            console.visit(f"/charts/{entity['name']}")
        console.visit("/records/scan")
        expect(console.rows).to_have_count(5)
        expect(console.rows.get_by_role("link", name="Open")).to_have_count(0)
        console.visit("/records/order_line/2,1")
        expect(console.rows).to_have_count(2)

        # Its `deleted_at` is a column like any other.
        console.visit("/records/app_user/1")
        console.press("Edit")
        console.field("Created at").fill("2020-02-03T04:05:06")
        console.press("Save")
        expect(console.toast).to_contain_text("Saved")
        assert database.run('SELECT created_at FROM "user" WHERE id = 1') == "2020-02-03 04:05:06\n"

        rest = "SELECT to_jsonb(t) - 'small' FROM sample t ORDER BY id"
        before = database.run(rest)
        for last in "123":
            console.visit(f"/records/sample/00000000-0000-0000-0000-00000000000{last}/edit")
            console.field("Small").fill("5")
            console.press("Save")
            expect(console.toast).to_contain_text("Saved")
        assert database.run(rest) == before
