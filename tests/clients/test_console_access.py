"""Tenants in the console, and the pages for signing in and for the account, in Chromium."""

import re
from collections.abc import Iterator
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from console import ADMIN, AGENT, CUSTOMER, OWNER, PASSWORD, PHONE, SALES, Console, Site, demo_site


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with demo_site(tmp_path_factory.mktemp("access"), ADMIN, AGENT, CUSTOMER, OWNER, SALES) as running:
        yield running


def new_user(site: Site, name: str) -> str:
    email = f"{name}@example.com"
    site.onefold.run("user", "add", email)
    site.onefold.run("user", "set-password", email, stdin=PASSWORD)
    return email


def click_twice(console: Console, name: str) -> None:
    """The second click comes while the answer to the first is on its way."""
    console.main.get_by_role("button", name=name).evaluate("it => { it.click(); setTimeout(() => it.click(), 15); }")


def test_an_owner_runs_the_tenant_and_an_open_page_follows(site: Site) -> None:
    with site.signed_in(OWNER) as owner, site.signed_in(AGENT) as agent:
        agent.visit("/records/ticket")
        owner.visit("/members")
        row = owner.rows.filter(has_text=AGENT)
        owner.press("Change role", row)
        expect(owner.dialog).to_contain_text(f"The role of {AGENT} in Example Support")
        owner.field("Role", owner.dialog).select_option(label="Customer")
        owner.press("Change role", owner.dialog)
        expect(row).to_contain_text("Customer")
        expect(agent.toast).to_contain_text("Your role in Example Support is now customer.")
        expect(agent.main).to_contain_text("No tickets yet")

        owner.press("Remove", row)
        with agent.losing_access():
            owner.press("Remove", owner.dialog)
            expect(agent.toast).to_contain_text("You are no longer a member of Example Support.")
        expect(agent.main.get_by_role("heading")).to_have_text("Not found")
        owner.visit("/activity")
        changes = owner.main.get_by_role("article")
        expect(changes.first).to_contain_text(f"Deletedmembership of {AGENT}")
        expect(changes.filter(has_text=f"Createdmembership of {AGENT}")).to_have_count(1)
        expect(changes.filter(has_text="Third report").locator(".actor")).to_have_text(AGENT)
        owner.picture("departures")

        owner.visit("/members")
        owner.press("More about Example Support")
        owner.press("Rename the tenant")
        owner.field("Name", owner.dialog).fill("   ")
        owner.press("Rename", owner.dialog)
        expect(owner.dialog).to_contain_text("Must have more than spaces.")
        owner.field("Name", owner.dialog).fill("Help")
        owner.press("Rename", owner.dialog)
        owner.press("More about Help")
        owner.press("Delete the tenant")
        expect(owner.dialog).to_contain_text("delete 3 tickets")
        with owner.losing_access():
            owner.press("Delete", owner.dialog)
            expect(owner.main).to_contain_text("No members")
        owner.expect_refusals(422)
    assert site.find("ticket") == site.find("tenant") == []


def test_an_invitation_shows_on_the_overview_and_can_be_declined(site: Site) -> None:
    with site.signed_in(CUSTOMER) as host, site.signed_in(SALES) as guest:
        host.visit("/members")
        host.press("New tenant")
        host.field("Name", host.dialog).fill("Club")
        with host.page.expect_event("load"):
            host.press("Create", host.dialog)
        host.press("Invite")
        host.field("Email", host.dialog).fill(SALES)
        host.press("Invite", host.dialog)
        expect(host.rows.filter(has_text=SALES)).to_have_count(1)

        guest.visit()
        expect(guest.rows).to_contain_text([f"ClubCustomer{CUSTOMER}"])
        guest.picture("invited")
        guest.press("Decline")
        expect(guest.rows).to_have_count(0)
    assert site.find("invitation") == []


def test_a_password_is_changed_once_and_a_wrong_one_is_named(site: Site) -> None:
    email = new_user(site, "changer")
    with site.signed_in(email) as console:
        older = console.new_tab().page
        older.goto(site.server.url("/account"))
        console.page.goto(site.server.url("/account?open=password"))
        console.field("Current password").fill("not the one")
        console.field("New password").fill("a new password")
        console.press("Change password")
        expect(console.main.get_by_role("alert")).to_have_text("Your current password is wrong.")
        console.field("Current password").fill(PASSWORD)
        console.field("New password").fill("a new password")
        click_twice(console, "Change password")
        expect(console.toast).to_have_text("Your new password is set.")

        older.get_by_role("button", name="Sign out").click()
        expect(older.get_by_role("heading")).to_have_text("Sign in")
        console.page.reload()
        expect(console.title).to_have_text("Sign in")
        console.expect_refusals(403)


def test_a_link_lifts_a_lock_and_a_reload_repeats_nothing(site: Site) -> None:
    email = new_user(site, "locked")
    with site.signed_in(ADMIN) as admin, site.tab() as console:
        console.visit()
        for _ in range(6):
            console.field("Email").fill(email)
            console.field("Password").fill("not the one")
            with console.page.expect_event("load"):
                console.press("Sign in")
        expect(console.main).to_contain_text("Too many tries")
        console.expect_refusals(*[403] * 5, 429)

        admin.page.goto(site.server.url("/account?open=link"))
        admin.field("Their email").fill(email)
        admin.press("Make a link")
        link = admin.toast.locator("code").inner_text()
        admin.page.reload()
        console.page.goto(link)
        expect(console.field("Email")).to_have_value(email)
        console.field("New password").fill(PASSWORD)
        click_twice(console, "Set password")
        expect(console.toast).to_have_text("Your new password is set.")
        console.press("Sign out")
        console.visit()
        console.sign_in(email)


@pytest.mark.parametrize("page", ["/clients", "/connect"])
def test_new_token_leads_to_an_open_form(console: Console, page: str) -> None:
    console.visit(page)
    console.press("New token")
    expect(console.field("Name")).to_be_visible()


def test_a_token_is_made_once_and_a_long_name_fits(site: Site) -> None:
    with site.signed_in(SALES, **PHONE) as console:
        console.visit("/clients")
        console.press("New token")
        console.field("Name").fill("  ")
        console.press("Create token")
        expect(console.main.get_by_role("alert")).to_contain_text("more than spaces")
        console.field("Name").fill("x" * 80)
        console.press("Create token")
        expect(console.toast).to_contain_text("ofp_")
        console.page.reload()
        for path in ["/account", "/console/clients"]:
            console.page.goto(site.server.url(path))
            revoke = console.main.get_by_role("button", name="Revoke")
            expect(revoke).to_have_count(1)
            expect(revoke).to_be_in_viewport(ratio=1)
            console.picture(f"token-{path.rsplit('/', 1)[1]}")
        console.expect_refusals(400)


def test_no_way_in_is_a_dead_end(site: Site) -> None:
    with site.tab() as console:
        second = console.new_tab()
        console.page.goto(f"http://localhost:{site.server.port}/")
        console.page.wait_for_url(site.server.url("/console"))
        console.errors.clear()
        second.visit("/tools")
        console.field("Email").fill(SALES)
        console.field("Password").fill("not the one")
        console.press("Sign in")
        expect(console.main.get_by_role("alert")).to_be_visible()
        console.page.goto(console.page.url)
        console.sign_in(SALES)
        second.sign_in(SALES)
        expect(second.page).to_have_title(re.compile("Tools"))

        console.page.goto(site.server.url("/nowhere"))
        console.press("Open the console")
        expect(console.title).to_have_text("Overview")
        assert {re.sub(r"\D", "", each) for each in console.errors} - {"401"} == {"403", "404"}
        console.errors.clear()


def test_the_consent_page_lets_one_use_another_account(site: Site) -> None:
    callback = "http://127.0.0.1:9/callback"
    with site.tab() as console:
        known = {"client_name": "Switcher", "redirect_uris": [callback]}
        client = console.page.request.post(site.server.url("/oauth/register"), data=known).json()["client_id"]
        asked = {"client_id": client, "redirect_uri": callback, "response_type": "code", "code_challenge": "a" * 43}
        asked |= {"code_challenge_method": "S256", "resource": site.server.url("/mcp")}
        console.page.goto(site.server.url(f"/oauth/authorize?{urlencode(asked)}"))
        for email in [SALES, ADMIN]:
            console.field("Email").fill(email)
            console.field("Password").fill(PASSWORD)
            console.press("Sign in")
            expect(console.main).to_contain_text(f"Switcher wants to act as {email}")
            console.picture("consent")
            console.press("Use another account")


def test_the_reference_stays_when_a_token_is_refused(site: Site) -> None:
    with site.tab() as console:
        page = console.page
        page.goto(site.server.url("/docs"))
        page.get_by_role("button", name="Authorize").click()
        form = page.locator(".auth-container", has=page.locator("#auth-bearer-value"))
        for token, outcome in [("ofp_revoked", "does not take this token"), (site.server.authorization, "Authorized")]:
            page.locator("#auth-bearer-value").fill(token)
            form.get_by_text("Authorize", exact=True).click()
            expect(page.locator(".modal-ux")).to_contain_text(outcome)
        expect(page.locator(".opblock-tag", has_text="invoice").first).to_be_visible()
        console.expect_refusals(401)
