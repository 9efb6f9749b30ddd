"""A person decides on an agent's proposals, in Chromium."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import expect

from console import ADMIN, AGENT, CUSTOMER, MARKUP, PHONE, Console, Site, demo_site
from onefold import Server


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    with demo_site(tmp_path, ADMIN, AGENT, CUSTOMER) as running:
        yield running


@pytest.fixture
def agent(site: Site) -> Server:
    """It must ask for every write."""
    budget = ["--write-budget", "0", "--delete-budget", "0"]
    return site.as_client(ADMIN, "Helper", "--agent", "--scope", "delete", *budget)


def rename(agent: Server, name: str) -> Any:
    return agent.propose("update_record", entity="artist", id="1", data={"name": name})


def status(agent: Server, proposal: Any) -> Any:
    return agent.call("get_proposal", proposal_id=proposal["proposal_id"])


def open_page(console: Console, proposal: Any) -> None:
    console.page.goto(proposal["approval_url"])
    console.settle()


def test_the_inbox_counts_and_an_approval_applies_what_it_shows(site: Site, agent: Server) -> None:
    proposal = rename(agent, MARKUP)
    agent.propose("delete_record", entity="invoice", id="1", purge=True)
    with site.signed_in(ADMIN) as console:
        console.visit()
        inbox = console.page.get_by_role("navigation").get_by_role("link", name="Approvals").first
        expect(inbox).to_contain_text("2")
        inbox.click()
        expect(console.rows).to_contain_text(["Helper for admin@localhost"] * 2)
        console.picture("approvals")

        console.press("Update record: artist")
        expect(console.main).to_contain_text("may write in an hour")
        expect(console.main.locator("del")).to_have_text("The Paper Kites of Oslo")
        expect(console.main.locator("ins")).to_have_text(MARKUP)
        console.picture("proposal")
        assert status(agent, proposal)["status"] == "pending"

        console.press("Approve")
        expect(console.main).to_contain_text("It has been applied.")
        expect(inbox).to_contain_text("1")
        assert status(agent, proposal)["result"]["name"] == MARKUP
        console.press("See the change")
        expect(console.main).to_contain_text(f"approved by {ADMIN}")


def test_a_rejection_on_a_phone_gives_the_agent_the_reason(site: Site, agent: Server) -> None:
    proposal = agent.propose("delete_record", entity="invoice", id="1", purge=True)
    with site.tab(**PHONE) as console:
        # The link leads through signing in, and back.
        console.page.goto(proposal["approval_url"])
        console.sign_in(ADMIN)
        expect(console.main).to_contain_text("This cannot be undone.")
        expect(console.main).to_contain_text("5 invoice lines")
        assert console.page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        console.picture("proposal-phone")

        console.press("Reject")
        console.dialog.get_by_label("Your reason").fill("We need it for the taxes.")
        console.press("Reject", console.dialog)
        expect(console.main).to_contain_text(f"{ADMIN} rejected it")
        decision = status(agent, proposal)
        assert (decision["status"], decision["reason"]) == ("rejected", "We need it for the taxes.")
        assert site.server.get("/api/v1/entities/invoice/1")["invoice_id"] == 1

        console.visit("/proposals?ended=true")
        expect(console.rows).to_contain_text(["Rejected"])
        console.picture("approvals-phone")


def test_a_proposal_whose_record_has_changed_is_not_applied(site: Site, agent: Server) -> None:
    proposal = rename(agent, "Theirs")
    with site.signed_in(ADMIN) as console:
        open_page(console, proposal)
        site.server.call("update_record", entity="artist", id="1", data={"name": "Mine"})
        console.press("Approve")
        expect(console.main).to_contain_text("It can no longer be applied as shown")
    assert (status(agent, proposal)["status"], agent.get("/api/v1/entities/artist/1")["name"]) == ("stale", "Mine")


def test_another_person_finds_neither_the_count_nor_the_page(site: Site, agent: Server) -> None:
    proposal = rename(agent, "Private")
    with site.signed_in(CUSTOMER) as console:
        console.visit("/proposals")
        expect(console.main).to_contain_text("Nothing waits for approval")
        expect(console.page.locator(".count:visible")).to_have_count(0)
        console.page.goto(proposal["approval_url"])
        expect(console.main).to_contain_text(re.compile("no proposal", re.IGNORECASE))
        expect(console.main).not_to_contain_text("Private")
        console.expect_refusals(404)


def test_the_account_page_sets_an_agents_budget(site: Site, agent: Server) -> None:
    with site.signed_in(ADMIN, **PHONE) as console:
        console.page.goto(site.server.url("/account"))
        row = console.page.locator("details").filter(has_text="A model must ask you")
        row.get_by_text("A model must ask you for every write.").click()
        row.get_by_label("Ask me for every write").uncheck()
        row.get_by_label("Write this many records").fill("1")
        console.picture("account-phone")
        row.get_by_role("button", name="Save").click()
        expect(console.page.get_by_text("Saved. A model may write 1 record an hour")).to_be_visible()
    assert agent.call("update_record", entity="artist", id="1", data={"name": "First"})["name"] == "First"
    rename(agent, "Second")
