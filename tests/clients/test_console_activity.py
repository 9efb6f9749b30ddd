"""Activity, undo and charts in the console."""

import re
from collections.abc import Iterator
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from console import ADMIN, SALES, Console, Site, demo_site


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with demo_site(tmp_path_factory.mktemp("activity"), ADMIN, SALES) as running:
        yield running


def preview_undo(console: Console, query: str) -> None:
    console.visit(f"/activity?{query}")
    console.main.get_by_role("button", name="Undo a client").click()
    console.press("Preview", console.dialog)


def test_changes_that_are_undone_are_marked_and_left_out(site: Site, console: Console) -> None:
    client = site.as_client(ADMIN, "Twice")
    for name in ["First try", "Second try"]:
        client.call("create_record", entity="genre", data={"name": name})
        preview_undo(console, "client=Twice")
        expect(console.dialog.last).to_contain_text("This would delete 1 genre.")
        console.picture("undo-again")
        console.press("Undo", console.dialog)
        expect(console.toast).to_contain_text("Undid 1 change.")
    expect(console.main.get_by_role("link", name="Undone")).to_have_count(2)
    expect(console.main.get_by_role("button", name="Undo", exact=True)).to_have_count(0)


def test_a_bulk_undo_takes_what_is_shown_and_marks_what_is_in_the_way(site: Site, console: Console) -> None:
    client = site.as_client(ADMIN, "Bulk")
    client.call("create_record", entity="genre", data={"name": "Not shown"})
    edited, _ = (client.call("create_record", entity="artist", data={"name": name}) for name in ["Edited", "Plain"])
    site.server.call("update_record", entity="artist", id=edited["artist_id"], data={"name": "Edited by hand"})
    preview_undo(console, "client=Bulk&entity=artist")
    choices = console.dialog.locator(".choices label")
    expect(choices).to_have_text([re.compile("Plain(?!In the way)"), re.compile("Edited by handIn the way")])
    expect(console.dialog.get_by_role("alert").get_by_role("link")).to_have_text("Edited by hand")
    choices.last.get_by_role("checkbox").uncheck()
    expect(console.dialog).to_contain_text("This would delete 1 artist.")
    console.expect_refusals(409)


def test_what_is_open_stays_as_changes_arrive(site: Site, console: Console) -> None:
    site.create("artist", name="Looked at")
    console.visit()
    artists = console.main.locator(".tile", has_text="Artists").locator("strong")
    count = int(artists.inner_text())
    console.main.get_by_text("Values").first.click()
    site.server.call("apply_changes", steps=[{"action": "create", "entity": "artist", "data": {"name": "Many"}}] * 150)
    changes = console.main.get_by_role("article")
    expect(changes.first).to_contain_text("In all: create 150 artists.")
    expect(changes.nth(1).get_by_role("definition")).to_have_text(["Looked at"])
    expect(artists).to_have_text(str(count + 150))


def test_news_waits_for_an_open_menu(site: Site, console: Console) -> None:
    site.create("genre", name="Before the menu")
    console.visit("/activity")
    changes = console.main.get_by_role("article")
    console.press("More about this change", changes.first)
    with console.page.expect_response(lambda answer: answer.url.endswith("/get_audit")):
        site.create("genre", name="After the menu")
    console.page.wait_for_timeout(1_000)  # To draw it, if it would.
    expect(console.main.get_by_role("link", name="Show the whole change")).to_be_visible()
    console.page.keyboard.press("Escape")
    expect(changes.first).to_contain_text("After the menu")


def test_undo_is_offered_only_with_the_right_and_colleagues_are_named(site: Site) -> None:
    site.server.call("update_record", entity="customer", id=1, data={"company": "By the admin"})
    site.as_client(SALES, "console").call("update_record", entity="customer", id=2, data={"city": "Talca"})
    with site.signed_in(SALES) as console:
        console.visit("/activity")
        changes = console.main.get_by_role("article")
        undo = console.page.get_by_role("button", name="Undo", exact=True)
        expect(changes.filter(has_text="Place order")).to_have_count(3)
        expect(changes.filter(has_text="Place order").filter(has=undo)).to_have_count(0)
        expect(changes.filter(has_text="Talca").filter(has=undo)).to_contain_text("console (a name of its own choice)")
        expect(changes.filter(has_text="By the admin").locator(".actor")).to_have_text(ADMIN)


def test_a_chart_over_time_has_every_period(site: Site, console: Console) -> None:
    for day in ["2020-01-15", "2020-02-15", "2024-12-15"]:
        site.create("invoice", customer_id=1, invoice_date=day, total="5.00", billing_country="Gaps")
    chart = "/charts/invoice?" + urlencode({"group_by": "invoice_date:month", "filter": '{"billing_country":"Gaps"}'})
    console.visit(f"{chart}&kind=bar")
    expect(console.main.get_by_role("listitem")).to_have_count(60)
    expect(console.main.get_by_role("listitem").nth(2)).to_have_text("Mar 20200")
    line = console.main.locator(".plot path").first
    for measure, shape in [("sum(total)", "M" + "L" * 59), ("avg(total)", "MLM")]:
        console.visit(f'{chart}&measures={{"it":"{measure}"}}')
        assert "".join(re.findall("[ML]", line.get_attribute("d") or "")) == shape
        expect(console.main.locator(".mark")).to_have_count(5)
        console.picture(f"chart-{measure[:3]}")


def test_a_chart_follows_related_records_and_names_its_zone(site: Site) -> None:
    with site.signed_in(ADMIN, timezone_id="America/Los_Angeles") as console:
        console.visit("/charts/track?group_by=album.title")
        site.server.call("update_record", entity="album", id=1, data={"title": "Renamed"})
        expect(console.main.get_by_role("listitem").filter(has_text="Renamed")).to_have_count(1)

        console.visit("/charts/track?group_by=created_at:hour")
        expect(console.main).to_contain_text("Times are in America/Los Angeles.")
        asked = {"entity": "track", "group_by": ["created_at:hour"], "time_zone": "America/Los_Angeles"}
        groups = site.server.call("aggregate_records", **asked)["groups"]
        expect(console.rows.locator("td:first-child")).to_have_text([str(it["created_at:hour"]) for it in groups])
