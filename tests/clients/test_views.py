"""The views in a chat, in Chromium, through the host bridge of MCP Apps."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import FrameLocator, expect

from console import ADMIN, MARKUP, Console, Site, demo_site
from onefold import Server


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with demo_site(tmp_path_factory.mktemp("views")) as running:
        yield running


@pytest.fixture(scope="module")
def script() -> str:
    command = ["rolldown", str(Path(__file__).with_name("host.ts")), "--format", "iife", "--platform", "browser"]
    return subprocess.check_output([*command, "--log-level", "silent"], text=True, timeout=120)


@pytest.fixture
def host(site: Site, script: str) -> Iterator[Console]:
    with site.tab() as tab:
        tab.page.route("**/host", lambda route: route.fulfill(content_type="text/html", body="<!doctype html><body>"))
        # The client tries to open a stream, which this server has none of.
        tab.page.route("**/mcp", lambda it: it.fallback() if it.request.method == "POST" else it.fulfill(status=204))
        tab.page.goto(site.server.url("/host"))
        tab.page.add_script_tag(content=script)
        yield tab


def show(host: Console, server: Server, tool: str, /, **arguments: Any) -> FrameLocator:
    host.page.evaluate("(given) => show(...given)", [server.token, tool, arguments])
    return host.page.frame_locator("iframe")


def assert_opened(host: Console, url: str) -> None:
    host.page.wait_for_function("(url) => opened.includes(url)", arg=url)


def test_a_list_is_a_table_that_pages_and_sorts(site: Site, host: Console) -> None:
    def names(**query: Any) -> list[str]:
        return [each["name"] for each in site.server.call("list_records", entity="track", **query)["records"]]

    fields = "name,unit_price,genre_id,album.title"
    view = show(host, site.server, "list_records", entity="track", limit=4, fields=fields, count=True)
    links = view.locator("tbody .row-link")
    expect(links).to_have_text(names()[:4])
    expect(view.locator("tbody tr").first).to_contain_text(site.server.get("/api/v1/entities/genre/1")["name"])
    expect(view.get_by_role("columnheader", name="Album › Title")).to_be_visible()  # noqa: RUF001
    host.picture("view-table")
    view.get_by_role("button", name="Next page").click()
    expect(links).to_have_text(names()[4:8])
    view.get_by_role("button", name="Previous page").click()
    expect(links).to_have_text(names()[:4])
    links.first.click()
    assert_opened(host, site.server.url("/console/records/track/1"))
    view.get_by_role("button", name="Name", exact=True).click()
    expect(links).to_have_text(names(sort=["name"])[:4])


def test_a_record_is_a_card_in_the_hosts_theme_with_its_text_as_text(site: Site, host: Console) -> None:
    made = site.server.call("create_record", entity="album", data={"title": MARKUP, "artist_id": 2})
    view = show(host, site.server, "get_record", entity="album", id=made["album_id"])
    expect(view.get_by_role("heading")).to_contain_text(MARKUP)
    expect(view.get_by_role("link", name="Marguerite Volt")).to_be_visible()
    expect(view.locator("img, b")).to_have_count(0)
    expect(view.locator("body")).to_have_css("color", "rgb(23, 27, 33)")
    theme = {"theme": "dark", "styles": {"variables": {"--color-background-primary": "rgb(1, 2, 3)"}}}
    host.page.evaluate("(context) => bridge.setHostContext(context)", theme)
    expect(view.locator("body")).to_have_css("color", "rgb(232, 235, 239)")
    expect(view.locator("body")).to_have_css("background-color", "rgb(1, 2, 3)")
    host.picture("view-card")


def test_groups_are_a_chart(site: Site, host: Console) -> None:
    view = show(host, site.server, "aggregate_records", entity="track", group_by=["genre.name"])
    groups = site.server.call("aggregate_records", entity="track", group_by=["genre.name"])["groups"]
    expect(view.locator(".bars li")).to_have_text([f"{each['genre.name']}{each['count']}" for each in groups])
    query = {"group_by": ["invoice_date:month"], "measures": {"revenue": "sum(total)"}}
    view = show(host, site.server, "aggregate_records", entity="invoice", **query)
    expect(view.get_by_role("img", name="Line chart of Revenue")).to_be_visible()
    host.picture("view-chart")


def test_a_dry_run_and_a_proposal_are_differences(site: Site, host: Console) -> None:
    change = {"entity": "artist", "id": "2", "data": {"name": MARKUP}}
    view = show(host, site.server, "update_record", **change, dry_run=True)
    expect(view.locator("del, ins")).to_have_text(["Marguerite Volt", MARKUP])
    expect(view.get_by_role("heading")).to_have_text("A preview: nothing has changed")

    agent = site.as_client(ADMIN, "Helper", "--agent", "--write-budget", "0")
    view = show(host, agent, "update_record", **change)
    expect(view.locator("del, ins")).to_have_text(["Marguerite Volt", MARKUP])
    host.picture("view-proposal")
    view.get_by_role("link", name="Review and decide").click()
    assert_opened(host, agent.propose("update_record", **change)["approval_url"])
    assert site.server.get("/api/v1/entities/artist/2")["name"] == "Marguerite Volt"
