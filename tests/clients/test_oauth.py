"""Outside clients get from the bare URL to a tool call, by discovery, registration, sign-in and consent."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import Page, expect

from browser import open_page
from console import chromium
from onefold import Onefold, Server, free_port, running, wait_until_listening
from sdks import CLIENT_NAME, PROTOCOLS, assert_acts_as, npm_session, sdk_session

# Too long for one line of a phone's screen.
EMAIL = "augusta.ada.king.countess.of.lovelace@analytical.example.com"
PASSWORD = "correct horse & battery"
PHONE_WIDTH = 375


@pytest.fixture(scope="module")
def server(onefold: Onefold) -> Iterator[Server]:
    onefold.run("user", "add", EMAIL, "--role", "admin", "--password-stdin", stdin=PASSWORD)
    with onefold.serve() as started:
        yield started


@pytest.fixture
def phone() -> Iterator[Page]:
    with chromium() as browser:
        yield browser.new_page(viewport={"width": PHONE_WIDTH, "height": 667}, is_mobile=True)


def sign_in_and_allow(url: str) -> None:
    open_page(url).submit(email=EMAIL, password=PASSWORD).allow()


@pytest.mark.parametrize("package", PROTOCOLS)
def test_an_sdk_client_signs_in_and_refreshes(server: Server, package: str) -> None:
    visits: list[str] = []

    def visit(url: str) -> None:
        visits.append(url)
        sign_in_and_allow(url)

    with sdk_session(package, server, visit) as session:
        assert session.protocol == PROTOCOLS[package]
        held = []
        # The third call is made with what a rotated refresh token gave.
        for _ in range(3):
            assert_acts_as(EMAIL, session, server)
            held.append(session.spoil())
    assert len({tokens["refresh_token"] for tokens in held}) == 3
    assert len(visits) == 1


@pytest.mark.parametrize("onefold", ["sqlite"], indirect=True)
def test_chromium_signs_in_and_revokes_on_a_phone(server: Server, phone: Page) -> None:
    errors: list[str] = []
    phone.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)

    def look_at(name: str, *texts: str) -> None:
        for text in texts:
            expect(phone.locator("main")).to_contain_text(text)
        phone.wait_for_load_state()
        if folder := os.environ.get("ONEFOLD_SCREENSHOTS"):
            phone.screenshot(path=Path(folder, f"{name}.png"), full_page=True, caret="initial")
        assert phone.evaluate("document.documentElement.scrollWidth") == PHONE_WIDTH, name

    def visit(url: str) -> None:
        phone.goto(url)
        look_at("sign-in", "Sign in")
        phone.get_by_label("Email").fill(EMAIL)
        phone.get_by_label("Password").fill(PASSWORD)
        phone.get_by_role("button", name="Sign in").click()
        look_at("consent", CLIENT_NAME, EMAIL, "127.0.0.1")
        phone.get_by_role("button", name="Allow").click()
        phone.wait_for_url(lambda now: httpx2.URL(now).port != server.port)

    with npm_session("@modelcontextprotocol/client", server, visit) as session:
        assert_acts_as(EMAIL, session, server)
        phone.goto(server.url("/account"))
        look_at("account", CLIENT_NAME, EMAIL)
        # Grants from other tests may be listed too.
        for _ in range(phone.get_by_role("button", name="Revoke").count()):
            with phone.expect_navigation():
                phone.get_by_role("button", name="Revoke").first.click()
        token = session.spoil()["access_token"]
    assert httpx2.post(server.url("/mcp"), headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert errors == []


def test_conformance_scenarios(server: Server, tmp_path: Path) -> None:
    port = free_port()
    # A public client, because the suite sends no secret to a server that advertises `none`.
    metadata = {"redirect_uris": [f"http://127.0.0.1:{port}/callback"], "token_endpoint_auth_method": "none"}
    client = httpx2.post(server.url("/oauth/register"), json=metadata).raise_for_status().json()
    command = ["conformance", "authorization", "--url", server.url(""), "--resource", server.url("/mcp")]
    command += ["--port", str(port), "--output-dir", str(tmp_path), f"--client-id={client['client_id']}"]
    with running(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as suite:
        for line in suite.stdout or ():
            print(line, end="")
            if line.startswith(server.url("/oauth/authorize?")):
                wait_until_listening(suite, port)
                sign_in_and_allow(line.strip())
        assert suite.wait(timeout=30) == 0

    # A skipped check or a warning leaves the exit code at 0.
    checks = [check for file in tmp_path.rglob("checks.json") for check in json.loads(file.read_text())]
    assert {check["id"]: check["status"] for check in checks} == {
        "authorization-server-metadata": "SUCCESS",
        "authorization-server-metadata-cimd": "SUCCESS",
        "authorization-code-grant": "SUCCESS",
    }
