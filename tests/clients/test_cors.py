"""A page on an allowed origin can call the server from Chromium, and a page on any other cannot."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from background import in_background
from console import demo_site

# Gives the status, or 0 where the browser lets the page have no answer. The header makes it send a preflight.
FETCH = """([method, url, token]) => fetch(url, {
    method, headers: {authorization: token, "content-type": "application/json"}, body: method == "GET" ? null : "{}",
}).then(answer => answer.status, () => 0)"""


@contextmanager
def other_site(folder: Path) -> Iterator[str]:
    files = partial(SimpleHTTPRequestHandler, directory=folder)
    with in_background(ThreadingHTTPServer(("127.0.0.1", 0), files)) as site:
        yield f"http://127.0.0.1:{site.server_port}"


def test_preflights_pass_for_an_allowed_origin_alone(tmp_path: Path) -> None:
    with (
        other_site(tmp_path) as allowed,
        other_site(tmp_path) as stranger,
        demo_site(tmp_path, ONEFOLD_ALLOWED_ORIGINS=allowed) as site,
    ):
        server, page = site.server, site.browser.new_page()
        link = server.call("export_records", entity="genre")["url"]
        private = [
            ("GET", server.url("/api/v1/entities/genre"), 200),
            ("PATCH", server.url("/api/v1/entities/genre/1"), 200),
            ("DELETE", server.url("/api/v1/entities/genre/99"), 404),
        ]
        others = [
            ("POST", server.url("/oauth/token"), 400),
            ("POST", server.url("/oauth/register"), 400),
            ("GET", server.url("/.well-known/oauth-authorization-server"), 200),
            ("GET", link, 200),
        ]
        page.goto(allowed)
        for method, url, status in private + others:
            assert page.evaluate(FETCH, [method, url, server.authorization]) == status, url
        page.goto(stranger)
        for method, url, _ in private:
            assert page.evaluate(FETCH, [method, url, server.authorization]) == 0, url
