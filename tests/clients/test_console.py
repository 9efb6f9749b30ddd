"""The console, in Chromium, on the sample records. The tests share a server, so each writes records of its own."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx2
import pytest
from playwright.sync_api import Locator, expect

from browser import open_page
from console import ADMIN, AGENT, CUSTOMER, DESKTOP, MARKUP, PASSWORD, PHONE, Console, Site, demo_site
from sdks import CLIENT_NAME, Session, python_session

CLIENT = "Night shift"


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with demo_site(tmp_path_factory.mktemp("console"), ADMIN, AGENT, CUSTOMER) as running:
        yield running


@pytest.fixture(scope="module")
def mcp(site: Site) -> Iterator[Session]:
    with python_session(site.as_client(ADMIN, CLIENT)) as session:
        yield session


def ticket_id(mcp: Session, words: str = "download") -> str:
    return str(mcp.call("list_records", entity="ticket", filter={"subject": {"contains": words}})["records"][0]["id"])


def query(console: Console) -> dict[str, str]:
    return {name: value for name, [value] in parse_qs(urlsplit(console.page.url).query).items()}


def saved(console: Console, control: Locator) -> tuple[str, str]:
    """The name and the text of the file that a click downloads."""
    with console.page.expect_download() as download:
        control.click()
    return download.value.suggested_filename, download.value.path().read_text(encoding="utf-8-sig")


def test_a_web_url_opens_its_page_through_sign_in(site: Site, mcp: Session) -> None:
    listed = mcp.call("list_records", entity="track", filter={"album.title": "Night Bus"}, sort=["-milliseconds"])
    grouped = mcp.call("aggregate_records", entity="customer", group_by=["country"])
    with site.tab() as console:
        console.page.goto(listed["_web_url"])
        console.sign_in(ADMIN)
        expect(console.rows).to_contain_text(["Request Stop", "Sodium Light", "Last Stop"])
        expect(console.main).to_contain_text("Album › Title is Night Bus")  # noqa: RUF001

        console.page.goto(grouped["_web_url"])
        expect(console.main.get_by_role("listitem")).to_have_text(["Chile1", "Japan1", "Norway1"])
        console.page.goto(mcp.call("get_record", entity="playlist_track", id="1,4")["_web_url"])
        expect(console.value("Track")).to_have_text("Last Stop")
        console.page.goto(mcp.call("get_audit", entity="genre", id="3")["_web_url"])
        expect(console.main.get_by_role("article")).to_contain_text(["Jazz"])

        console.page.get_by_role("button", name=ADMIN).click()
        console.page.get_by_role("button", name="Sign out").click()
        expect(console.title).to_have_text("Sign in")
        assert console.page.url == site.server.url("/console")


def test_create_edit_delete_and_restore(site: Site, console: Console) -> None:
    console.visit("/records/album")
    console.press("New album")
    console.field("Title").fill("Second Wind")
    console.pick("Artist", "Marguerite")
    console.press("Create")
    expect(console.title).to_have_text("Second Wind")
    expect(console.value("Artist").get_by_role("link")).to_have_text("Marguerite Volt")
    album = console.page.url.rsplit("/", 1)[1]

    console.press("Edit")
    console.field("Title").fill("Third Wind")
    console.press("Save")
    expect(console.title).to_have_text("Third Wind")

    console.press("Delete")
    expect(console.dialog).to_contain_text("This would delete 1 album.")
    console.press("Delete", console.dialog)
    expect(console.title).to_have_text("Albums")
    expect(console.main).not_to_contain_text("Third Wind")

    console.main.get_by_role("radio", name="Bin").check()
    console.press("Restore", console.rows.filter(has_text="Third Wind"))
    expect(console.main).to_contain_text("The bin is empty")
    entries = site.server.get(f"/api/v1/audit?entity=album&id={album}")["entries"]
    assert [(entry["action"], entry["actor"], entry["client"]) for entry in entries] == [
        (action, ADMIN, "console") for action in ["create", "update", "delete", "restore"]
    ]


def test_errors_stand_beside_their_fields(console: Console) -> None:
    console.visit("/new/track")
    console.field("Milliseconds").fill("long")
    console.press("Create")
    expect(console.field("Name")).to_be_focused()
    expect(console.field("Name")).to_have_accessible_description("This is required.")
    expect(console.field("Milliseconds")).to_have_accessible_description(re.compile("Must be a whole number"))

    for label, text in {"Name": "Odd", "Milliseconds": "-1", "Unit price": "0.999"}.items():
        console.field(label).fill(text)
    console.pick("Media type", "FLAC")
    console.press("Create")
    expect(console.field("Unit price")).to_have_accessible_description(re.compile("2 decimal places"))
    expect(console.field("Milliseconds")).to_have_accessible_description(re.compile("at least 0"))
    expect(console.field("Name")).to_have_accessible_description("")
    console.expect_refusals(422)


def test_an_edit_conflict_keeps_what_was_typed(console: Console, mcp: Session) -> None:
    data = {"first_name": "Sample", "last_name": "Clash", "city": "Oslo"}
    key = mcp.call("create_record", entity="employee", data=data)["employee_id"]
    console.visit(f"/records/employee/{key}/edit")
    console.field("City").fill("Bergen")
    mcp.call("update_record", entity="employee", id=key, data={"city": "Bodø", "title": "Buyer"})

    console.press("Save")
    expect(console.main.get_by_role("alert")).to_contain_text("Someone changed this record")
    expect(console.field("City")).to_have_value("Bergen")
    expect(console.field("City")).to_have_accessible_description("Saving replaces their value: Bodø")
    expect(console.field("Title")).to_have_value("Buyer")
    console.picture("conflict")
    console.expect_refusals(412)

    console.press("Save")
    expect(console.title).to_have_text("Clash Sample")
    record = mcp.call("get_record", entity="employee", id=key)
    assert (record["city"], record["title"]) == ("Bergen", "Buyer")


def test_search_filter_sort_and_page_live_in_the_url(console: Console) -> None:
    names = console.rows.locator(".row-link")
    console.visit("/records/track?limit=2")
    console.press("Filter")
    console.field("Field", console.dialog).select_option(label="Milliseconds")
    console.field("Condition", console.dialog).select_option(label="is at least")
    console.field("Value", console.dialog).fill("200000")
    console.press("Apply", console.dialog)
    expect(console.main).to_contain_text("6 tracks")
    console.press("Name")
    expect(names).to_have_text(["Blue Margin", "Coda for Two"])
    console.press("Next page")
    expect(names).to_have_text(["Low Tide Landing", "Request Stop"])
    assert json.loads(query(console)["filter"]) == {"milliseconds": {"gte": 200000}}

    console.page.reload()
    expect(names).to_have_text(["Low Tide Landing", "Request Stop"])
    console.page.go_back()
    expect(names).to_have_text(["Blue Margin", "Coda for Two"])
    console.field("Search tracks").fill("stop")
    expect(names).to_have_text(["Request Stop"])
    assert query(console).keys() == {"limit", "filter", "sort", "search"}


def test_a_filter_on_a_reference_is_added_changed_and_removed(console: Console) -> None:
    console.visit("/records/track")
    console.press("Filter")
    console.field("Field", console.dialog).select_option(label="Album")
    console.pick("Value", "Night Bus", console.dialog)
    console.press("Apply", console.dialog)
    expect(console.rows).to_have_count(3)

    console.press("Album is Night Bus")
    expect(console.field("Condition", console.dialog)).to_have_value("eq")
    console.field("Condition", console.dialog).select_option(label="is not")
    console.press("Apply", console.dialog)
    expect(console.rows).to_have_count(6)
    assert json.loads(query(console)["filter"]) == {"album_id": {"ne": 2}}
    console.press("Remove")
    expect(console.rows).to_have_count(9)


def test_selected_records_are_deleted_and_the_toast_undoes_it(console: Console, mcp: Session) -> None:
    for name in ["Spare one", "Spare two"]:
        mcp.call("create_record", entity="playlist", data={"name": name})
    console.visit("/records/playlist?search=spare")
    console.field("Select all on this page").check()
    console.press("Delete")
    console.press("Delete", console.dialog)
    expect(console.main).to_contain_text("No playlists match")
    console.press("Undo", console.toast)
    expect(console.rows).to_contain_text(["Spare one", "Spare two"])


def test_transitions_are_buttons_and_related_records_can_be_added(site: Site, mcp: Session) -> None:
    with site.signed_in(AGENT) as console:
        console.visit(f"/records/ticket/{ticket_id(mcp, 'gift')}")
        expect(console.main.get_by_role("button", name="Reopen")).to_have_count(0)
        console.press("Resolve")
        expect(console.value("Status")).to_have_text("Resolved")
        expect(console.main.get_by_role("button", name="Reopen")).to_be_visible()

        console.press("Add attachment")
        expect(console.field("Ticket")).to_have_value("Please add gift cards")
        console.field("File").set_input_files({"name": "cards.txt", "mimeType": "text/plain", "buffer": b"Hello"})
        console.press("Create")
        console.value("Ticket").get_by_role("link").click()
        expect(console.rows).to_contain_text(["cards.txt"])


def test_a_change_over_mcp_appears_in_activity_and_is_undone(console: Console, mcp: Session) -> None:
    console.visit("/activity")
    mcp.call("update_record", entity="track", id="1", data={"unit_price": "1.49"})
    change = console.main.get_by_role("article").first
    expect(change).to_contain_text(re.compile(f"{ADMIN}with {CLIENT}.*Update record MCP"))
    expect(change.locator("del, ins")).to_have_text(["0.99", "1.49"])

    console.press("Undo", change)
    expect(console.dialog.locator("del, ins")).to_have_text(["1.49", "0.99"])
    console.press("Undo", console.dialog)
    expect(change).to_contain_text("Undo changes")
    assert mcp.call("get_record", entity="track", id="1")["unit_price"] == "0.99"


def test_all_that_a_client_did_since_a_moment_is_undone(site: Site, console: Console, mcp: Session) -> None:
    with python_session(site.as_client(ADMIN, "Runaway")) as runaway:
        runaway.call("create_record", entity="genre", data={"name": "Kept"})
        runaway.call("update_record", entity="genre", id="1", data={"name": "Spoiled"})
        mcp.call("create_record", entity="genre", data={"name": "Another's"})
        runaway.call("create_record", entity="genre", data={"name": "Unwanted"})
    console.visit("/activity")
    console.field("Client").fill("Runaway")
    console.page.keyboard.press("Enter")
    changes = console.main.get_by_role("article")
    expect(changes).to_have_count(3)
    expect(changes).to_contain_text(["Unwanted", "Spoiled", "Kept"])

    console.press("More about this change", changes.nth(1))
    console.main.get_by_role("button", name="from here on").click()
    expect(console.dialog).to_contain_text("This would delete 1 genre, update 1 genre.")
    console.picture("undo")
    console.press("Undo", console.dialog)
    expect(console.toast).to_contain_text("Undid 2 changes.")
    names = [genre["name"] for genre in mcp.call("list_records", entity="genre")["records"]]
    assert names[:5] == ["Folk", "Electronic", "Jazz", "Kept", "Another's"]
    assert "Unwanted" not in names


def test_an_operation_is_previewed_before_it_runs(console: Console, mcp: Session) -> None:
    console.visit("/operations")
    console.main.get_by_role("link", name="Place order").click()
    console.pick("Customer", "North")
    console.field("Track").fill("999")
    console.press("Preview")
    expect(console.field("Track")).to_have_accessible_description("No track has the id 999.")
    console.expect_refusals(422)

    console.pick("Track", "Updraft")
    console.field("Quantity").fill("3")
    console.press("Preview")
    expect(console.dialog).to_contain_text("This would create 1 invoice, create 1 invoice line.")
    console.picture("preview")
    assert mcp.call("list_records", entity="invoice", count=True)["total"] == 3
    console.press("Run", console.dialog)
    expect(console.main).to_contain_text("Total2.97")
    assert mcp.call("list_records", entity="invoice", count=True)["total"] == 4


def test_an_order_is_not_billed_at_another_price_than_was_shown(console: Console, mcp: Session) -> None:
    console.visit("/operations/place_order")
    console.pick("Customer", "North")
    console.pick("Track", "Updraft")
    console.press("Preview")
    expect(console.dialog).to_contain_text("0.99")
    [track] = mcp.call("list_records", entity="track", search="Updraft")["records"]
    invoices = mcp.call("list_records", entity="invoice", count=True)["total"]
    mcp.call("update_record", entity="track", id=str(track["track_id"]), data={"unit_price": "49.00"})

    console.dialog.get_by_role("button", name="Run").dblclick(delay=100)
    expect(console.dialog).to_contain_text("have changed since this was shown")
    expect(console.dialog).to_contain_text("49.00")
    assert mcp.call("list_records", entity="invoice", count=True)["total"] == invoices
    console.expect_refusals(422)
    console.press("Run", console.dialog)
    expect(console.main).to_contain_text("Total49.00")
    mcp.call("update_record", entity="track", id=str(track["track_id"]), data={"unit_price": "0.99"})


def test_an_admin_revokes_another_users_token(site: Site, console: Console, mcp: Session) -> None:
    site.onefold.run("user", "add", "robbed@example.com")
    [user] = mcp.call("list_records", entity="user", filter={"email": "robbed@example.com"})["records"]
    site.as_client("robbed@example.com", "stolen")
    console.visit(f"/records/user/{user['id']}")
    console.press("Clients and tokens")
    console.press("Revoke", console.rows.filter(has_text="stolen"))
    console.press("Revoke", console.dialog)
    expect(console.main).not_to_contain_text("stolen")
    assert site.server.get(f"/api/v1/credentials?user_id={user['id']}")["credentials"] == []


def test_a_run_started_over_mcp_progresses_live(console: Console, mcp: Session) -> None:
    year = int(mcp.call("get_record", entity="invoice", id="1")["invoice_date"][:4])
    console.visit("/runs")
    mcp.call("sales_report", year=year, pause_ms=500)
    run = console.rows.first
    expect(run).to_contain_text(re.compile(f"Running.*[1-5] of 12.*{CLIENT}"))
    console.press("Sales report", run)
    expect(console.main).to_contain_text(re.compile(r"([6-9]|1[01]) of 12"))
    console.picture("running")

    expect(console.main.locator("header").first).to_contain_text("Completed")
    expect(console.rows.filter(has_text="Chile")).to_contain_text("2.97")
    name, text = saved(console, console.main.get_by_role("button", name=".csv"))
    assert name.endswith(".csv")
    assert "Chile,2.97" in text


def test_a_run_is_started_and_cancelled(console: Console, mcp: Session) -> None:
    console.visit("/operations/sales_report")
    console.field("Year").fill("2021")
    console.field("Pause ms").fill("5000")
    console.press("Run")
    console.press("Cancel run")
    console.press("Stop the run", console.dialog)
    expect(console.main.locator("header").first).to_contain_text("Cancelled")
    assert mcp.call("get_run_status", run_id=console.page.url.rsplit("/", 1)[1])["status"] == "cancelled"


def test_a_file_is_checked_imported_and_exported(console: Console, tmp_path: Path) -> None:
    file = tmp_path / "artists.csv"
    console.visit("/records/artist?search=imported")
    console.press("Import")
    file.write_text(f"Name\nImported one\n{'x' * 121}\n")
    console.field("File", console.dialog).set_input_files(file)
    console.press("Check the file", console.dialog)
    expect(console.dialog.get_by_role("cell")).to_contain_text(["Imported one", "3", "Name", "120"])
    console.picture("import-refused")
    console.expect_refusals(422)

    file.write_text("Name\nImported one\nImported two\n")
    console.press("Check the file", console.dialog)
    expect(console.dialog).to_contain_text("The file has changed since you chose it.")
    console.field("File", console.dialog).set_input_files(file)
    console.press("Check the file", console.dialog)
    expect(console.dialog).to_contain_text("2 new, 0 updated")
    console.picture("import")
    assert console.server.get("/api/v1/entities/artist?search=imported")["records"] == []
    console.press("Import", console.dialog)
    expect(console.rows).to_contain_text(["Imported one", "Imported two"])

    console.press("Export")
    _, text = saved(console, console.main.get_by_role("button", name="JSON Lines"))
    assert [json.loads(line)["name"] for line in text.splitlines()] == ["Imported one", "Imported two"]


def check_file(console: Console, entity: str, file: Path) -> None:
    console.visit(f"/records/{entity}")
    console.press("Import")
    console.field("File", console.dialog).set_input_files(file)
    console.press("Check the file", console.dialog)


def test_an_import_is_mapped_and_its_doubts_are_settled(console: Console, tmp_path: Path) -> None:
    file = tmp_path / "staff.csv"
    [boss] = console.server.get("/api/v1/entities/employee?limit=1")["records"]
    name = f"{boss['first_name']} {boss['last_name']}"
    file.write_text(f"Nachname;First Name;Mood;Hire Date;Boss\nMapped;<b>Ann</b>;fine;01/02/2021;{name}\n")
    check_file(console, "employee", file)
    sample = console.dialog.get_by_role("region", name="The first rows")
    expect(console.dialog).to_contain_text("Unknown column `Nachname`")
    console.picture("import-mapping")
    for heading, field in {"Nachname": "Last name", "Mood": "Leave out", "Boss": "Manager"}.items():
        with console.page.expect_response("**/import?*"):
            sample.get_by_label(f"Field for {heading}").select_option(label=field)
        expect(console.dialog.get_by_role("progressbar")).to_be_hidden()
    console.picture("import-question")
    console.press("Day first", console.dialog)
    expect(sample.get_by_role("cell")).to_have_text(["Mapped", "<b>Ann</b>", "fine", "2021-02-01", name])
    console.press("Import", console.dialog)
    expect(console.rows.filter(has_text="Mapped")).to_be_visible()
    [made] = console.server.get("/api/v1/entities/employee?filter[last_name]=Mapped")["records"]
    assert (made["hire_date"], made["reports_to"]) == ("2021-02-01", boss["employee_id"])
    console.expect_refusals(422, 422, 422, 422)


def test_an_export_is_taken_for_an_update_and_what_is_cut_is_counted(console: Console, tmp_path: Path) -> None:
    file = tmp_path / "genre.csv"
    steps = [{"action": "create", "entity": "genre", "data": {"name": "Old"}}] * 25
    genres = console.server.call("apply_changes", steps=steps)["results"]
    file.write_text("genre_id,name,version\n" + "".join(f"{it['genre_id']},New,{it['version']}\n" for it in genres))
    check_file(console, "genre", file)
    expect(console.dialog).to_contain_text("0 new, 25 updated")
    expect(console.dialog).to_contain_text("These are the first 20 of 25 changes.")
    console.picture("import-export")

    file.write_text("genre_id,name\n" + "".join(f"{it['genre_id']},New\n" for it in genres))
    check_file(console, "genre", file)
    expect(console.dialog).to_contain_text("5 more rows have problems.")
    console.press("Update the record with the same genre id", console.dialog)
    expect(console.dialog).to_contain_text("0 new, 25 updated")
    console.expect_refusals(409, 409)


def test_a_chart_follows_its_controls(console: Console) -> None:
    console.visit("/records/track")
    console.press("Chart")
    console.field("Measure").select_option(label="Highest milliseconds")
    console.settle()
    console.field("Group by").select_option(label="Media type")
    expect(console.main.get_by_role("listitem")).to_have_text(["FLAC audio file305,000"])
    console.main.get_by_role("radio", name="Line").check()
    expect(console.main.get_by_role("img", name="Line chart of Highest milliseconds")).to_be_visible()
    assert query(console) == {
        "group_by": "media_type_id",
        "measures": '{"highest_milliseconds":"max(milliseconds)"}',
        "kind": "line",
    }


def test_markup_shows_as_text_under_a_strict_policy(site: Site, console: Console) -> None:
    with python_session(site.as_client(AGENT, MARKUP)) as client:
        ticket = client.call("create_record", entity="ticket", data={"subject": MARKUP, "body": MARKUP})["id"]
    site.as_client(ADMIN, MARKUP)

    def shows_as_text(times: int) -> None:
        expect(console.main.get_by_text(MARKUP).locator("visible=true")).to_have_count(times)
        expect(console.main.locator("img, b")).to_have_count(0)

    for path, times in [
        ("/records/ticket?columns=subject,body", 2),
        (f"/activity?entity=ticket&id={ticket}", 3),
        ("/clients", 1),
    ]:
        console.visit(path)
        shows_as_text(times)

    console.visit(f"/new/attachment?{urlencode({'values': json.dumps({'ticket_id': ticket})})}")
    console.field("File").set_input_files({"name": f"{MARKUP}.txt", "mimeType": "text/plain", "buffer": b"Hello"})
    console.press("Create")
    expect(console.title).to_have_text(f"{MARKUP}.txt")
    shows_as_text(3)
    assert saved(console, console.value("File").get_by_role("button"))[1] == "Hello"

    policy = console.page.request.get(console.page.url).headers["content-security-policy"]
    assert {"default-src 'none'", "script-src 'self'", "require-trusted-types-for 'script'"} <= set(policy.split("; "))


def test_a_customer_finds_nothing_beyond_their_rules(site: Site, mcp: Session) -> None:
    with python_session(site.as_client(AGENT, "Desk")) as agent:
        private = agent.call("create_record", entity="ticket", data={"subject": "Staff only"})["id"]
    hidden = re.compile("Staff only|Internal note|The mirror was down|Third report|Team chat|agent@|owner@")
    own = ticket_id(mcp)
    with site.signed_in(CUSTOMER) as console:
        console.visit()
        pages = console.page.get_by_role("navigation", name="Pages").get_by_role("link")
        names = set(pages.all_inner_texts())
        assert names >= {"Tickets", "Comments", "Tracks"}
        assert not names & {"Integrations", "Customers", "Employees", "Invoices", "Users", "Tenants", "Operations"}
        for link in pages.all():
            link.click()
            console.settle()
            expect(console.main).not_to_contain_text(hidden)

        console.visit(f"/records/ticket/{own}")
        expect(console.main.locator(".messages p")).to_have_text(["Could you try the link again?"])
        expect(console.main).not_to_contain_text(hidden)
        expect(console.main.locator("header").first.locator(".button:visible")).to_have_text(["Close", "Reopen", ""])
        console.visit("/new/ticket")
        expect(console.main.locator("label")).to_have_text(["Subject", "Body", "Priority"])

        closed = ["records/integration", "charts/invoice", "new/track", "operations/merge_tickets"]
        for path in [*closed, f"records/ticket/{own}/edit", f"records/ticket/{private}"]:
            console.visit(f"/{path}")
            expect(console.main.get_by_role("heading")).to_have_text("Not found")
        console.expect_refusals(404)


def test_an_invitation_is_accepted_and_the_tenant_switch_narrows(site: Site, console: Console) -> None:
    console.visit("/members")
    console.press("New tenant")
    console.field("Name", console.dialog).fill("Second Desk")
    with console.page.expect_event("load"):
        console.press("Create", console.dialog)
    console.page.get_by_role("combobox", name="Tenant").select_option(label="Second Desk")
    expect(console.rows).to_contain_text([ADMIN])
    console.press("Invite")
    console.field("Email", console.dialog).fill("guest@example.com")
    console.field("Role", console.dialog).select_option(label="Agent")
    console.press("Invite", console.dialog)
    expect(console.rows).to_contain_text([ADMIN, "guest@example.com"])
    console.press("Tickets", console.page.get_by_role("navigation"))
    expect(console.main).to_contain_text("No tickets yet")

    console.visit("/new/user")
    console.field("Email").fill("guest@example.com")
    console.field("Sales").check()
    console.press("Create")
    expect(console.value("Roles")).to_have_text("sales")
    console.press("Make a password link")
    console.press("Make the link", console.dialog)
    link = console.dialog.locator("pre").inner_text()

    with site.tab() as guest:
        guest.page.goto(link)
        guest.page.get_by_label("New password").fill("a password of their own")
        guest.press("Set password")
        expect(guest.main).to_contain_text("guest@example.com")
        guest.visit("/members")
        guest.press("Accept", guest.rows.filter(has_text="Second Desk"))
        expect(guest.rows).to_contain_text([ADMIN, "guest@example.com You"])

        console.visit("/members")
        console.press("Remove", console.rows.filter(has_text="guest@example.com"))
        console.press("Remove", console.dialog)
        expect(console.rows).to_have_count(1)
        expect(guest.page.get_by_text("You are no longer a member of Second Desk.")).to_be_visible()


def test_a_connected_client_and_a_token_are_revoked(site: Site, console: Console) -> None:
    with python_session(site.server, lambda url: open_page(url).submit(email=ADMIN, password=PASSWORD).allow()) as app:
        granted = app.spoil()["access_token"]
    console.visit("/clients")
    for name, token in [(CLIENT_NAME, granted), ("Old script", site.as_client(ADMIN, "Old script").token)]:
        ask = partial(httpx2.get, site.server.url("/mcp"), headers={"Authorization": f"Bearer {token}"})
        assert ask().status_code != 401
        console.press("Revoke", console.rows.filter(has_text=name))
        console.press("Revoke", console.dialog)
        expect(console.main).not_to_contain_text(name)
        assert ask().status_code == 401


def test_what_was_typed_outlasts_the_session(site: Site) -> None:
    email = "sales@example.com"
    site.onefold.run("user", "set-password", email, stdin=PASSWORD)
    with site.signed_in(email) as console:
        console.visit("/records/customer/1/edit")
        console.field("City").fill("Tromsø")
        site.onefold.run("user", "set-password", email, stdin=PASSWORD)
        expect(console.dialog).to_contain_text("Your session has ended")
        console.press("Cancel", console.dialog)
        expect(console.field("City")).to_have_value("Tromsø")

        with console.late("**/call/update_record"):
            console.press("Save")
            other = console.new_tab()
            other.visit()
            other.sign_in(email)
            expect(console.toast).to_contain_text("You are signed in again.")
        # That refusal was of the session before.
        expect(console.main.get_by_role("alert")).to_contain_text("Your session has ended")
        console.page.wait_for_timeout(1_000)  # To ask for a sign-in, if it would.
        console.press("Save")
        expect(console.value("City")).to_have_text("Tromsø")
        # The stream, the save, and each time that the inbox was asked for meanwhile.
        console.expect_refusals(*[401] * max(len(console.errors), 2))


def test_the_tools_page_shows_the_listing_of_mcp(console: Console, mcp: Session) -> None:
    console.visit("/tools")
    expect(console.main.locator("summary code")).to_have_text([tool["name"] for tool in mcp.tools])
    expect(console.main).to_contain_text("of 120,000 characters")


def test_a_record_is_made_and_found_by_keyboard_alone(console: Console) -> None:
    keys = console.page.keyboard
    console.visit()
    keys.press("Control+k")
    keys.type("new alb\n")
    expect(console.field("Title")).to_be_focused()
    keys.type("Hands Free")
    keys.press("Tab")
    keys.type("zéro")
    expect(console.page.get_by_role("option")).to_contain_text(["Quartet Zéro"])
    keys.press("Enter")
    keys.press("Enter")
    expect(console.value("Artist")).to_have_text("Quartet Zéro")

    keys.press("Control+k")
    keys.type("albums\n")
    expect(console.title).to_have_text("Albums")
    keys.type("/hands")
    expect(console.rows).to_have_count(1)
    for _ in range(20):
        keys.press("Tab")
        if console.page.locator(":focus").inner_text() == "Hands Free":
            break
    keys.press("Enter")
    expect(console.title).to_have_text("Hands Free")

    keys.press("Control+k")
    keys.type("zero margin")
    expect(console.dialog.get_by_role("option")).to_have_text(["Blue MarginTrack · Quartet Zéro"])
    keys.press("Enter")
    expect(console.title).to_have_text("Blue Margin")


@pytest.mark.parametrize(("device", "scheme"), [("desktop", "light"), ("phone", "dark")])
def test_every_page_fits_its_screen(site: Site, mcp: Session, device: str, scheme: str) -> None:
    ticket, run = ticket_id(mcp), mcp.call("sales_report", year=2021)["run_id"]
    pages = {
        "": "Overview",
        "/records/track": "Tracks",
        "/records/invoice/1": "Invoice 1",
        "/proposals": "Approvals",
        "/schedules": "Schedules",
        "/webhooks": "Webhooks",
        "/outbox": "Outbox",
        f"/records/ticket/{ticket}": "Cannot download my order",
        f"/records/ticket/{ticket}/edit": "Edit ticket",
        "/new/customer": "New customer",
        "/charts/track": "Tracks chart",
        "/charts/invoice": "Invoices chart",
        "/activity": "Activity",
        "/operations": "Operations",
        "/operations/place_order": "Place order",
        "/runs": "Runs",
        f"/runs/{run}": "Sales report",
        "/members": "Members",
        "/records/user": "Users",
        "/clients": "Clients and tokens",
        "/connect": "Connect a client",
        "/tools": "Tools",
    }
    screen = PHONE if device == "phone" else DESKTOP
    with site.signed_in(ADMIN, color_scheme=scheme, **screen) as console:
        for path, title in pages.items():
            console.visit(path)
            expect(console.title).to_have_text(title)
            console.picture(f"{device}-{title.lower().replace(' ', '-')}")
            assert console.page.evaluate("document.documentElement.scrollWidth") == screen["viewport"]["width"], path

        body, colours = console.page.locator("body"), {"light": "rgb(246, 247, 249)", "dark": "rgb(17, 20, 24)"}
        expect(body).to_have_css("background-color", colours.pop(scheme))
        if device == "phone":
            console.page.get_by_role("button", name="Menu").click()
        expect(console.page.get_by_role("button", name="Assistant")).to_have_count(0)
        [(other, colour)] = colours.items()
        console.page.get_by_role("button", name=ADMIN).click()
        console.page.get_by_role("radio", name=other).check()
        expect(body).to_have_css("background-color", colour)


def test_a_computed_field_shows_on_its_record_and_as_a_column(console: Console) -> None:
    invoices = console.server.get("/api/v1/entities/invoice?filter[customer_id]=1")["records"]
    console.visit("/records/customer/1")
    expect(console.value("Spent")).to_have_text(str(sum(Decimal(invoice["total"]) for invoice in invoices)))

    console.visit("/records/album?sort=-track_count")
    console.press("Columns")
    console.page.get_by_label("Track count").check()
    expect(console.main.get_by_role("columnheader", name="Track count")).to_be_visible()
    [first] = console.server.get("/api/v1/entities/album?sort=-track_count&fields=track_count&limit=1")["records"]
    expect(console.rows.first.get_by_role("cell").nth(-2)).to_have_text(str(first["track_count"]))


def test_activity_shows_a_large_change_once_with_its_counts(site: Site, console: Console) -> None:
    site.server.call("create_record", entity="media_type", data={"name": "Wax cylinder"})
    steps = [{"action": "create", "entity": "playlist", "data": {"name": "Many"}}] * 150
    site.server.call("apply_changes", steps=steps)
    console.visit("/activity")
    changes = console.main.get_by_role("article")
    expect(changes.nth(0)).to_contain_text("In all: create 150 playlists.")
    expect(changes.nth(1)).to_contain_text("Wax cylinder")
