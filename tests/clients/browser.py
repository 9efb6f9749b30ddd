"""Stands in for a person's browser: it keeps cookies, follows redirects and fills in forms."""

from html.parser import HTMLParser

import httpx2


class Page(HTMLParser):
    """An answer, with its links by id and its first form."""

    def __init__(self, browser: httpx2.Client, response: httpx2.Response) -> None:
        super().__init__()
        self.browser = browser
        self.response = response
        self.links: dict[str, str] = {}
        self.actions: list[str] = []
        self.controls: set[str] = set()
        self.filled: dict[str, str] = {}
        self.feed(response.text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = {name: value or "" for name, value in attrs}
        if tag == "a" and "id" in element:
            self.links[element["id"]] = element["href"]
        elif tag == "form":
            self.actions.append(element["action"])
        elif len(self.actions) == 1 and "name" in element:
            self.controls.add(element["name"])
            if element.get("type") == "hidden" or "checked" in element:
                self.filled[element["name"]] = element["value"]

    def follow(self, link: str) -> "Page":
        return Page(self.browser, self.browser.get(self.response.url.join(self.links[link])))

    def submit(self, **entries: str) -> "Page":
        assert self.response.status_code == 200, self.response.text
        assert self.controls >= entries.keys(), self.response.text
        action = self.response.url.join(self.actions[0])
        return Page(self.browser, self.browser.post(action, data=self.filled | entries))

    def allow(self) -> None:
        """Consents, which must take the browser to the client's callback."""
        callback = self.submit(decision="allow").response
        assert [step.status_code for step in callback.history] == [303], callback.text
        assert callback.url.params.keys() == {"code", "state", "iss"}
        assert callback.url.params["iss"] == str(self.response.url).split("/oauth/authorize")[0]


def open_page(url: str) -> Page:
    """Opens the URL in a browser that has no cookies yet. It keeps no connection, and so needs no closing."""
    browser = httpx2.Client(follow_redirects=True, timeout=30, limits=httpx2.Limits(max_keepalive_connections=0))
    return Page(browser, browser.get(url))
