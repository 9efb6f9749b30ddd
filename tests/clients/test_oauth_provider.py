"""People sign in through an outside OpenID provider, whose own access tokens open the REST API and never /mcp."""

import json
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import pytest

from browser import Page, open_page
from onefold import Onefold, Server, free_port, running, wait_until_listening
from sdks import assert_acts_as, python_session

ADA = "ada@example.com"
UNVERIFIED = "unverified@example.com"
STRANGER = "stranger@example.com"
AUDIENCE = "urn:example:onefold"
# HTTP Basic must carry these characters form-encoded.
SECRET = "a secret: 100% +/="


@dataclass(frozen=True)
class Site:
    """A server, and the issuer of the provider that it trusts."""

    server: Server
    issuer: str

    def provider_token(self, email: str, audience: str) -> str:
        verifier = secrets.token_urlsafe(32)
        challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")
        client = {"client_id": "script", "redirect_uri": f"{self.issuer}/done", "resource": audience}
        query = {"response_type": "code", "scope": "api", "code_challenge": challenge, "code_challenge_method": "S256"}
        done = at_provider(open_page(f"{self.issuer}/auth?{urlencode(client | query)}"), email)
        form = {"grant_type": "authorization_code", "code": done.response.url.params["code"], "code_verifier": verifier}
        return str(httpx2.post(f"{self.issuer}/token", data=client | form).raise_for_status().json()["access_token"])

    def post(self, path: str, token: str, body: object) -> httpx2.Response:
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        return httpx2.post(self.server.url(path), json=body, headers=headers, timeout=30)

    def statuses(self, token: str) -> tuple[int, int]:
        """How the REST API and /mcp answer the token."""
        rest = self.post("/api/v1/entities/artist", token, {"name": "Newcomer"})
        return rest.status_code, self.post("/mcp", token, {"jsonrpc": "2.0", "id": 1, "method": "ping"}).status_code

    def emails(self) -> list[str]:
        return [user["email"] for user in self.server.get("/api/v1/entities/user")["records"]]


@contextmanager
def start(folder: Path, email_in: str, **settings: str) -> Iterator[Site]:
    onefold, port = Onefold(folder), free_port()
    for email in (ADA, UNVERIFIED):
        onefold.run("user", "add", email, "--role", "admin")
    issuer = f"http://127.0.0.1:{port}"
    settings |= {
        "ONEFOLD_OIDC_ISSUER": issuer,
        "ONEFOLD_OIDC_CLIENT_ID": "onefold",
        "ONEFOLD_OIDC_CLIENT_SECRET": SECRET,
    }
    with onefold.serve(**settings) as server:
        client = {"client_id": "onefold", "client_secret": SECRET, "redirect_uris": [server.url("/oauth/callback")]}
        command = ["node", str(Path(__file__).with_name("provider.ts")), str(port), json.dumps(client), email_in]
        with running(command) as provider:
            wait_until_listening(provider, port)
            yield Site(server, issuer)


@pytest.fixture(scope="module", params=["id_token", "userinfo"])
def site(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with start(tmp_path_factory.mktemp("onefold"), request.param, ONEFOLD_OIDC_API_AUDIENCE=AUDIENCE) as started:
        yield started


@pytest.fixture(scope="module")
def open_site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """Adds whom the provider vouches for, and has no audience for the provider's tokens."""
    with start(tmp_path_factory.mktemp("onefold"), "id_token", ONEFOLD_OIDC_CREATE_USERS="true") as started:
        yield started


def at_provider(login: Page, email: str) -> Page:
    """Signs in, and gives the provider's own consent."""
    return login.submit(login=email, password="any").submit()


def sign_in(url: str, email: str) -> Page:
    return at_provider(open_page(url).follow("provider"), email)


def test_a_mixed_case_email_goes_on_to_a_tool_call(site: Site) -> None:
    with python_session(site.server, lambda url: sign_in(url, "Ada@Example.COM").allow()) as session:
        assert_acts_as(ADA, session, site.server)


@pytest.mark.parametrize(("email", "reason"), [(UNVERIFIED, "not verified"), (STRANGER, "no access")])
def test_others_are_refused(site: Site, email: str, reason: str) -> None:
    refusal = sign_in(site.server.url("/account"), email)
    assert (refusal.response.status_code, refusal.response.url.path) == (403, "/oauth/callback")
    assert reason in refusal.response.text
    assert 'action="/oauth/sign-in?next=' in refusal.browser.get(site.server.url("/account")).text


def test_a_verified_stranger_is_added_where_that_is_on(open_site: Site) -> None:
    account, before = open_site.server.url("/account"), open_site.emails()
    assert sign_in(account, f"unverified.{STRANGER}").response.status_code == 403
    page = sign_in(account, STRANGER.upper()).response
    assert (page.status_code, str(page.url)) == (200, account)
    assert STRANGER in page.text
    assert "You sign in without one." in page.text
    assert "Change my password" not in page.text
    assert sorted(open_site.emails()) == sorted([*before, STRANGER])


def test_the_providers_token_opens_rest_and_not_mcp(site: Site) -> None:
    assert site.statuses(site.server.token) == (201, 200)
    assert site.statuses(site.provider_token("Ada@Example.COM", AUDIENCE)) == (201, 401)
    [entry] = site.server.get("/api/v1/audit?client=script")["entries"]
    assert (entry["actor"], entry["surface"]) == (ADA, "rest")


def test_the_providers_other_tokens_open_nothing(site: Site, open_site: Site) -> None:
    assert site.statuses(site.provider_token(UNVERIFIED, AUDIENCE)) == (401, 401)
    assert site.statuses(site.provider_token(STRANGER, AUDIENCE)) == (401, 401)
    assert site.statuses(site.provider_token(ADA, site.server.url("/mcp"))) == (401, 401)

    token = open_site.provider_token(ADA, AUDIENCE)
    assert site.statuses(token) == (401, 401), "it is from another issuer"
    assert open_site.statuses(token) == (401, 401), "no audience is set"
