"""Drives the console in Chromium, and notices everything that the browser complains of.

ONEFOLD_CONSOLE_ASSETS names a folder to serve in place of the binary's copy, so that an edit needs no build.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import APIResponse, Browser, Locator, Page, Route, StorageState, expect, sync_playwright

from onefold import Onefold, Server

ADMIN, AGENT, CUSTOMER = "admin@localhost", "agent@example.com", "customer@example.com"
OWNER, SALES = "owner@example.com", "sales@example.com"
PASSWORD = "correct horse & battery"
MARKUP = "<img src=x onerror=alert(1)><b>bold"
DESKTOP: dict[str, Any] = {"viewport": {"width": 1360, "height": 850}}
PHONE: dict[str, Any] = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}

# With the first, closing a page as it reloads can wait for ever (crbug.com/536385539). The list replaces Playwright's
# own, so the others are those that it turns off.
FEATURES_OFF = (
    "RenderDocument,AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning"
)

expect.set_options(timeout=15_000)


class Console:
    """One tab."""

    def __init__(self, page: Page, server: Server) -> None:
        self.page = page
        self.server = server
        self.main = page.get_by_role("main")
        self.dialog = page.get_by_role("dialog")
        self.toast = page.get_by_role("status")
        self.title = self.main.get_by_role("heading", level=1)
        self.rows = self.main.locator("tbody tr")
        self.errors: list[str] = []
        self.refused: list[str] = []
        page.on("response", lambda answer: self.refused.append(answer.url) if answer.status >= 400 else None)
        page.on("console", lambda message: self.errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.note_request(request.url))

    def note_request(self, url: str) -> None:
        if not url.startswith((self.server.url("/"), "data:")):
            self.errors.append(f"a request left the server: {url}")

    def visit(self, path: str = "") -> None:
        self.page.goto(self.server.url(f"/console{path}"))
        self.settle()

    def new_tab(self) -> "Console":
        """It closes with the window."""
        return Console(self.page.context.new_page(), self.server)

    def settle(self) -> None:
        expect(self.main.get_by_role("heading").first).to_be_visible()
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def sign_in(self, email: str) -> None:
        self.page.get_by_label("Email").fill(email)
        self.page.get_by_label("Password").fill(PASSWORD)
        self.page.get_by_role("button", name="Sign in").click()
        expect(self.page.get_by_role("button", name=email, include_hidden=True)).to_be_attached()

    def press(self, name: str, within: Locator | None = None) -> None:
        """Clicks the button or the link of that name."""
        place = within or self.main
        place.get_by_role("button", name=name, exact=True).or_(place.get_by_role("link", name=name, exact=True)).click()

    def field(self, label: str, within: Locator | None = None) -> Locator:
        return (within or self.main).get_by_label(label, exact=True)

    def pick(self, label: str, text: str, within: Locator | None = None) -> None:
        self.field(label, within).fill(text)
        self.page.get_by_role("listbox").get_by_role("option", name=text).click()

    def value(self, caption: str) -> Locator:
        """What a record's page shows for a field."""
        term = self.page.get_by_text(caption, exact=True)
        return self.main.get_by_role("region", name="Values").locator("dl > div").filter(has=term).locator("dd")

    def expect_refusals(self, *statuses: int) -> None:
        """Chromium logs every answer of 400 or above as an error. These were provoked."""
        found = [re.sub(r"Failed to load resource: .* (\d{3}) .*", r"\1", each) for each in self.errors]
        assert found == [str(status) for status in statuses], (self.errors, self.refused)
        self.errors.clear()

    @contextmanager
    def losing_access(self) -> Iterator[None]:
        """An open page may read once more before it learns of the loss, and what is hidden answers 404."""
        known = len(self.errors)
        yield
        self.errors[known:] = [each for each in self.errors[known:] if "status of 404" not in each]

    def lose_answer(self, pattern: str, times: int = 1) -> None:
        """The next such requests reach the server, and their answers do not come back."""

        def lose(route: Route) -> None:
            route.fetch()
            route.abort()

        self.page.route(pattern, lose, times=times)

    def expect_lost(self, times: int = 1, *statuses: int) -> None:
        assert self.errors[:times] == ["Failed to load resource: net::ERR_FAILED"] * times, self.errors
        del self.errors[:times]
        self.expect_refusals(*statuses)

    @contextmanager
    def slow(self, pattern: str) -> Iterator[None]:
        """The next such request is held up until the block ends."""
        held: list[Route] = []
        self.page.route(pattern, lambda route: held.append(route), times=1)
        yield
        held[0].continue_()

    @contextmanager
    def late(self, pattern: str) -> Iterator[None]:
        """The next such request reaches the server at once, and its answer is held up until the block ends."""
        held: list[tuple[Route, APIResponse]] = []
        self.page.route(pattern, lambda route: held.append((route, route.fetch())), times=1)
        yield
        held[0][0].fulfill(response=held[0][1])

    def picture(self, name: str) -> None:
        if folder := os.environ.get("ONEFOLD_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"console-{name}.png"), full_page=True, caret="initial")


@dataclass
class Site:
    """A server with the sample records, and a browser to look at it."""

    onefold: Onefold
    server: Server
    browser: Browser
    sessions: dict[str, StorageState] = field(default_factory=dict)

    def create(self, entity: str, **data: Any) -> Any:
        return self.server.call("create_record", entity=entity, data=data)

    def find(self, entity: str, **fields: Any) -> list[Any]:
        return list(self.server.call("list_records", entity=entity, filter=fields)["records"])

    def as_client(self, email: str, name: str, *flags: str) -> Server:
        """The server, as called with a new token of that name."""
        return replace(self.server, token=self.onefold.run("token", "create", email, "--name", name, *flags).strip())

    @contextmanager
    def tab(self, **options: Any) -> Iterator[Console]:
        """A tab in a new window. The block fails if the browser has logged an error."""
        options = DESKTOP | {"locale": "en-US", "timezone_id": "UTC"} | options
        with self.browser.new_context(reduced_motion="reduce", **options) as context:
            context.set_default_timeout(15_000)
            if folder := os.environ.get("ONEFOLD_CONSOLE_ASSETS"):
                context.route(
                    "**/console/assets/**",
                    lambda route: route.fulfill(path=Path(folder, urlsplit(route.request.url).path.split("/", 3)[3])),
                )
            console = Console(context.new_page(), self.server)
            yield console
            assert console.errors == [], (console.errors, console.refused)

    @contextmanager
    def signed_in(self, email: str, **options: Any) -> Iterator[Console]:
        if email not in self.sessions:
            with self.tab() as console:
                console.visit()
                console.sign_in(email)
                self.sessions[email] = console.page.context.storage_state()
        with self.tab(storage_state=self.sessions[email], **options) as console:
            yield console


def demo_site(folder: Path, *emails: str, **settings: str) -> AbstractContextManager[Site]:
    return site_on(Onefold(folder), ["--demo"], *emails, **settings)


@contextmanager
def site_on(onefold: Onefold, flags: list[str], *emails: str, **settings: str) -> Iterator[Site]:
    """`emails` are the people who get a password."""
    with onefold.serve(*flags, **settings) as server, chromium() as browser:
        for email in emails:
            onefold.run("user", "set-password", email, stdin=PASSWORD)
        yield Site(onefold, server, browser)


@contextmanager
def chromium() -> Iterator[Browser]:
    # It calls home unless no name resolves.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    flags = [offline, f"--disable-features={FEATURES_OFF}"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as it,
    ):
        yield it
