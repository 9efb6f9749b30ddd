"""The manual's nginx set-ups, at the root of a host and under a path: sign-in, MCP, events, a large upload."""

import random
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from browser import open_page
from console import ADMIN, PASSWORD, Site, site_on
from onefold import Onefold, free_address, free_port, running, wait_until_listening
from sdks import PROTOCOLS, assert_acts_as, sdk_session

MANUAL = (Path(__file__).resolve().parents[2] / "docs/deployment.md").read_text()
SET_UPS = dict(
    zip(["", "/backend"], re.findall(r"^```nginx\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL), strict=True)
)


@pytest.fixture(scope="module", params=SET_UPS, ids=["root", "path"])
def site(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    folder, port, behind = tmp_path_factory.mktemp("nginx"), free_port(), free_address()
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    locations = SET_UPS[request.param].replace("127.0.0.1:8080", behind)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {}"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
    )
    nginx = shutil.which("nginx") or pytest.fail("nginx is not on PATH")
    public = f"http://127.0.0.1:{port}{request.param}"
    settings = {"ONEFOLD_LISTEN": behind, "ONEFOLD_PUBLIC_URL": public, "ONEFOLD_TRUSTED_PROXIES": "1"}
    with (
        running([nginx, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]) as process,
        site_on(Onefold(folder), ["--demo"], ADMIN, **settings) as direct,
    ):
        wait_until_listening(process, port)
        assert direct.server.get("/readyz") == {"status": "ready"}
        yield replace(direct, server=replace(direct.server, port=port, root=request.param))


@pytest.mark.parametrize("package", PROTOCOLS)
def test_an_mcp_client_finds_its_way_from_the_url(site: Site, package: str) -> None:
    def visit(url: str) -> None:
        open_page(url).submit(email=ADMIN, password=PASSWORD).allow()

    with sdk_session(package, site.server, visit) as session:
        assert_acts_as(ADMIN, session, site.server)
        assert session.call("get_record", entity="artist", id=1)["_web_url"] == site.server.url(
            "/console/records/artist/1"
        )


def test_the_console_signs_in_follows_events_and_stays_inside(site: Site) -> None:
    with site.tab() as console:
        console.visit("/records/genre?sort=name")
        console.sign_in(ADMIN)
        console.settle()
        site.create("genre", name="Announced")
        console.press("Announced")
        expect(console.title).to_have_text("Announced")
        assert console.page.url.startswith(site.server.url("/console/records/genre/"))
        console.press("Edit")
        console.field("Name").fill("Edited")
        console.press("Save")
        expect(console.title).to_have_text("Edited")
        console.page.reload()
        expect(console.title).to_have_text("Edited")
        links = console.page.locator("a[href]").evaluate_all("(links) => links.map((link) => link.href)")
        assert [link for link in links if not link.startswith(site.server.url("/"))] == []

        console.page.goto(site.server.url("/docs"))
        expect(console.page.get_by_role("heading", name="genre")).to_be_visible()
        console.page.goto(site.server.url("/account"))
        console.press("Sign out")
        expect(console.page.get_by_label("Password")).to_be_visible()
        assert console.page.url == site.server.url("/account")


def test_a_new_record_is_at_its_location(site: Site) -> None:
    with httpx2.Client(headers={"Authorization": site.server.authorization}) as http:
        made = http.post(site.server.url("/api/v1/entities/genre"), json={"name": "Located"})
        assert http.get(made.url.join(made.headers["location"])).json()["name"] == "Located"


def test_a_large_file_goes_up_by_its_link_and_comes_back(site: Site, tmp_path: Path) -> None:
    content, link = (
        random.Random(1).randbytes(60 << 20),
        site.server.call("create_upload_link", entity="attachment", field="file"),
    )
    (tmp_path / "large.bin").write_bytes(content)
    subprocess.run(link["curl"].replace("<path>", str(tmp_path / "large.bin")), shell=True, check=True, timeout=120)
    ticket = site.find("ticket")[0]
    attachment = site.create("attachment", tenant_id=ticket["tenant_id"], ticket_id=ticket["id"], file=link["handle"])
    download = site.server.call("create_download_link", entity="attachment", id=attachment["id"], field="file")
    is_intact = httpx2.get(download["url"], timeout=120).content == content
    assert is_intact
