"""Daily work on records in the console: what is offered, tables, the bin and conversations."""

import re
from collections.abc import Iterator

import pytest
from playwright.sync_api import expect

from console import ADMIN, AGENT, CUSTOMER, PHONE, SALES, Console, Site, demo_site


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with demo_site(tmp_path_factory.mktemp("records"), ADMIN, AGENT, CUSTOMER, SALES) as running:
        yield running


def offered(console: Console) -> list[str]:
    buttons = console.main.locator("header").first.locator(".actions > .button")
    return [each.get_attribute("aria-label") or each.inner_text() for each in buttons.all()]


def test_a_record_offers_what_this_person_may_do_to_it(site: Site) -> None:
    [boss], [ticket] = site.find("employee"), site.find("ticket", status="pending")
    junior = site.create("employee", first_name="Sample", last_name="Junior", reports_to=boss["employee_id"])
    theirs = site.create(
        "customer", first_name="A", last_name="B", email="ab@example.com", support_rep_id=junior["employee_id"]
    )
    with site.signed_in(SALES) as console:
        pages = {"customer/1": ["Place order", "Edit"], f"customer/{theirs['customer_id']}": ["Place order"]}
        for path, actions in (pages | {"invoice/1": ["Refund"], "track/1": []}).items():
            console.visit(f"/records/{path}")
            assert offered(console) == actions
    with site.signed_in(AGENT) as console:
        console.visit(f"/records/ticket/{ticket['id']}")
        assert offered(console) == ["Resolve", "Close", "Reopen", "Merge tickets", "Edit"]


def test_a_double_click_makes_one_transition(site: Site) -> None:
    [ticket] = site.find("ticket", status="open")
    with site.signed_in(AGENT) as console:
        console.visit(f"/records/ticket/{ticket['id']}")
        box = console.main.get_by_role("button", name="Resolve").bounding_box()
        assert box
        console.page.mouse.click(box["x"] + 30, box["y"] + 10)
        expect(console.value("Status")).to_have_text("Resolved")
        console.page.mouse.down(click_count=2)
        console.page.mouse.up(click_count=2)
        console.settle()
    assert site.find("ticket", id=ticket["id"])[0]["version"] == ticket["version"] + 1


def test_a_table_starts_as_declared_and_a_person_keeps_views(site: Site, console: Console) -> None:
    site.server.call("update_record", entity="invoice", id=2, data={"invoice_date": "2099-01-01"})
    console.visit("/records/invoice")
    headings = console.main.get_by_role("columnheader")
    expect(headings).to_have_text(
        ["", "ID", "Customer", "Invoice date", "Billing country", "Total", "Settlement", "Actions"]
    )
    expect(console.rows.first).to_contain_text("Chile")

    console.press("Total")
    console.press("Columns")
    console.main.get_by_label("Settlement").uncheck()
    console.press("Views")
    console.press("Keep this view")
    console.field("Name", console.dialog).fill("Cheapest")
    console.press("Keep", console.dialog)
    expect(console.toast).to_contain_text("is kept")
    with site.signed_in(ADMIN) as elsewhere:
        elsewhere.visit("/records/invoice")
        elsewhere.press("Views")
        elsewhere.picture("views")
        elsewhere.press("Cheapest")
        expect(elsewhere.main).to_contain_text("Sorted by Total")
        expect(elsewhere.rows.first).to_contain_text("Japan")
        expect(elsewhere.main.get_by_role("columnheader", name="Settlement")).to_have_count(0)
        elsewhere.press("Views")
        elsewhere.press("Remove Cheapest")
        expect(elsewhere.main.locator(".saved-view")).to_have_count(0)


def test_a_lists_order_and_search_are_kept(console: Console) -> None:
    console.visit("/records/track?search=stop&sort=-milliseconds")
    expect(console.main).to_contain_text("Sorted by Milliseconds, descending")
    console.press("Export")
    with console.page.expect_download() as download:
        console.press("CSV")
    assert re.findall(r"\w+ Stop", download.value.path().read_text()) == ["Request Stop", "Last Stop"]
    console.press("Last Stop")
    console.press("Tracks")
    expect(console.rows).to_contain_text(["Request Stop", "Last Stop"])
    console.press("Chart")
    expect(console.main.get_by_role("listitem")).to_have_text(["Night Bus2"])


def test_an_emptied_last_page_gives_way_to_the_one_before(site: Site, console: Console) -> None:
    for name in ["Paged one", "Paged two"]:
        site.create("playlist", name=name)
    console.visit("/records/playlist?search=paged&sort=name&limit=1")
    console.press("Next page")
    console.field("Select Paged two").check()
    console.press("Delete")
    console.press("Delete", console.dialog)
    expect(console.rows).to_contain_text(["Paged one"])


def test_records_that_refer_to_each_other_are_restored_together(site: Site) -> None:
    first, second = (site.create("employee", first_name="Binned", last_name=name)["employee_id"] for name in "AB")
    site.server.call("update_record", entity="employee", id=first, data={"reports_to": second})
    site.server.call("bulk_delete_records", entity="employee", ids=[first, second], confirm=True)
    with site.signed_in(ADMIN, **PHONE) as console:
        console.visit("/records/employee?deleted=only")
        console.field("Select A Binned").check()
        bar = console.main.get_by_role("group", name="Selected records")
        console.press("Restore", bar)
        expect(console.toast).to_contain_text("Restore that first")
        above, below = console.toast.bounding_box(), bar.bounding_box()
        assert above
        assert below
        assert above["y"] + above["height"] < below["y"]
        console.field("Select all on this page").check()
        console.press("Restore", bar)
        expect(console.main).to_contain_text("The bin is empty")
        console.expect_refusals(409)


def test_what_is_in_the_way_of_a_delete_has_names_and_links(site: Site, console: Console) -> None:
    track = site.create("track", name="Held", media_type_id=1, milliseconds=1, unit_price="1")["track_id"]
    site.create("playlist_track", playlist_id=1, track_id=track)
    console.visit(f"/records/track/{track}")
    console.press("Delete")
    console.press("Openers · Held", console.dialog)
    expect(console.value("Playlist")).to_have_text("Openers")
    console.expect_refusals(409)


def test_a_binned_record_shows_what_comes_back_and_has_no_form(site: Site, console: Console) -> None:
    lines = len(site.find("invoice_line", invoice_id=3))
    site.server.call("delete_record", entity="invoice", id=3, confirm=True)
    console.visit("/records/invoice/3/edit")
    expect(console.main.get_by_role("textbox")).to_have_count(0)
    console.press("Open it")
    expect(console.main).to_contain_text("A restore brings them back.")
    expect(console.rows).to_have_count(lines)
    console.press("Restore")
    expect(console.main).not_to_contain_text("A restore brings them back.")
    expect(console.rows).to_have_count(lines)


def test_a_conversation_has_its_latest_messages_whole_and_follows_the_rules(site: Site) -> None:
    [ticket] = site.find("ticket", priority="high")
    texts = [f"Message {at} " + "goes on " * 20 + "and ends." for at in range(22)]
    desk = site.as_client(AGENT, "Desk")
    for body in texts:
        last = desk.call("create_record", entity="comment", data={"ticket_id": ticket["id"], "body": body})
    with site.signed_in(CUSTOMER) as console:
        console.visit(f"/records/ticket/{ticket['id']}")
        messages = console.main.locator(".messages p")
        expect(messages).to_have_text(texts[2:])
        expect(console.main.locator(".messages strong").last).to_have_text("A member of staff")
        desk.call("update_record", entity="comment", id=last["id"], data={"internal": True})
        expect(messages).to_have_text(texts[1:-1])

        console.field("Body").fill("Thank you.")
        console.press("Add comment")
        expect(messages.last).to_have_text("Thank you.")
        expect(console.field("Body")).to_be_empty()
        console.press("Show earlier ones")
        expect(messages.first).to_have_text("Could you try the link again?")

        console.field("Body").fill("First.")
        with console.slow("**/call/create_record"):
            console.press("Add comment")
            console.field("Body").fill("First. Second.")
        expect(messages.last).to_have_text("First.")
        expect(console.field("Body")).to_have_value("Second.")
        console.field("Body").fill("")

        for path in ["", "/activity"]:
            slip = desk.call("create_record", entity="comment", data={"ticket_id": ticket["id"], "body": "A slip"})
            console.visit(path)
            expect(console.main).to_contain_text("A slip")
            desk.call("update_record", entity="comment", id=slip["id"], data={"internal": True})
            expect(console.main).not_to_contain_text("A slip")
