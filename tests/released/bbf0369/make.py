"""Writes `stored/`: the library's installation on each database, as the release makes it. See ../README.md."""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, HTTPRedirectHandler, Request, build_opener, urlopen

URL = "http://127.0.0.1:8080"
CALLBACK = "http://127.0.0.1:1/back"
PASSWORD = "correct horse"
ENTITIES = ["author", "book", "room", "placing", "preference", "wish", "reply", "supplier"]
ENTITIES += ["user", "tenant", "membership", "invitation"]
BOOK = {
    "title": "Frankenstein; or, the Modern Prometheus",
    "shelf_mark": "ÅSE-1",
    "edition": 3,
    "loans": 9007199254740991,
    "barcode": "9223372036854775807",
    "weight": 0.1,
    "cost": "1234567890123456.78",
    "acquired_on": "1818-01-01",
    "checked_at": "2021-01-31T09:30:00.123456Z",
    "type": "paperback",
    "subjects": ["Gothic", "Мэри", "🧟"],
    "size": {"height_mm": 198, "note": 'It\'s "worn"\n'},
    "extra": {"z": [1.5, None], "a": {"b": True}},
}


class Installation:
    def __init__(self, binary: str, data: Path, database_url: str) -> None:
        self.binary = binary
        self.settings = {"ONEFOLD_DATA_DIR": str(data), "ONEFOLD_DATABASE_URL": database_url, "ONEFOLD_LOG": "warn"}

    def run(self, *arguments: str, stdin: str = "") -> str:
        return subprocess.check_output([self.binary, *arguments], input=stdin, env=self.settings, text=True).strip()

    @contextmanager
    def serve(self, *flags: str) -> Iterator[None]:
        with subprocess.Popen([self.binary, "serve", *flags], env=self.settings, stdout=subprocess.PIPE) as process:
            assert process.stdout
            try:
                next(line for line in process.stdout if b"mcp add" in line)
                yield
            finally:
                process.terminate()


def send(token: str, line: str, body: Any = None, **headers: str) -> Any:
    method, path = line.split()
    data = body if isinstance(body, bytes) or body is None else json.dumps(body).encode()
    headers = {name.replace("_", "-"): value for name, value in headers.items()} | {"Authorization": f"Bearer {token}"}
    with urlopen(Request(f"{URL}/api/v1/{path}", data, headers, method=method)) as response:
        return json.load(response)


class StayPut(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


def grant(email: str) -> dict[str, Any]:
    """Registers a client, signs in and consents as a browser would, and redeems the code."""
    browser = build_opener(HTTPCookieProcessor(CookieJar()), StayPut())

    def submit(page: str, action: str, **fields: str) -> Message:
        csrf = re.findall(r'name="csrf" value="([^"]+)"', browser.open(URL + page).read().decode())[0]
        try:
            browser.open(URL + action, urlencode(fields | {"csrf": csrf}).encode())
        except HTTPError as redirect:
            return redirect.headers
        raise RuntimeError(f"{action} did not redirect")

    metadata = {"client_name": "Reading list", "redirect_uris": [CALLBACK]}
    metadata["token_endpoint_auth_method"] = "client_secret_post"
    registered = json.load(urlopen(f"{URL}/oauth/register", json.dumps(metadata).encode()))
    client = {name: registered[name] for name in ("client_id", "client_secret")}
    verifier = "v" * 43
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    asked = {"response_type": "code", "client_id": client["client_id"], "resource": f"{URL}/api/v1"}
    asked |= {"code_challenge": challenge, "code_challenge_method": "S256"}
    submit("/account", "/oauth/sign-in", email=email, password=PASSWORD)
    answer = submit("/account", "/oauth/authorize", **asked, decision="allow", access="write")
    code = parse_qs(urlsplit(answer["Location"]).query)["code"][0]
    form = client | {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    return client | {
        "refresh_token": json.load(urlopen(f"{URL}/oauth/token", urlencode(form).encode()))["refresh_token"]
    }


def fill(library: Installation) -> dict[str, Any]:
    """Uses the library, and gives what its users hold and what it answered."""
    library.run("user", "add", "Zoë@example.com", "--role", "librarian", "--password-stdin", stdin=PASSWORD)
    library.run("user", "add", "gone@example.com", "--password-stdin", stdin=PASSWORD)
    admin, zoe, gone = (
        library.run("token", "create", email, "--name", "scripts")
        for email in ("admin@localhost", "zoë@example.com", "gone@example.com")
    )
    library.run("user", "disable", "gone@example.com")
    facts: dict[str, Any] = {"admin_token": admin, "token": zoe, "disabled_users_token": gone}

    def create(entity: str, **data: Any) -> Any:
        return send(zoe, f"POST entities/{entity}", data)

    with library.serve():
        facts["grant"] = grant("zoë@example.com")
        author = send(zoe, "POST entities/author", {"name": "Mary Shelley"}, Idempotency_Key="mary")
        cover = send(zoe, "POST files?entity=book&field=cover&name=cover.txt", "A modern Prométhée".encode())
        book = create("book", **BOOK, author_id=author["id"], cover=cover["id"])
        binned = create("book", title="Mathilda", shelf_mark="ÅSE-2", author_id=author["id"], loans=0)
        create("room", code="A/1")
        create("placing", room_id="A/1", book_id=book["id"])
        create("preference", large_print=True)
        send(zoe, f"DELETE entities/book/{binned['id']}")
        send(zoe, f"POST entities/book/{book['id']}/transitions/lend")
        change = send(zoe, f"PATCH entities/book/{book['id']}", {"title": "Frankenstein"})["_change_id"]
        branch = send(zoe, "POST operations/create_tenant", {"name": "North"})
        send(zoe, "POST operations/invite_member", {"email": "reader@example.com", "role": "reader"})
        create("reply", wish_id=create("wish", title="The Last Man")["id"], body="Ordered.")
        create("supplier", name="Books & Co", account="account-4711", password="password-före")
        finished = send(zoe, "POST operations/take_stock")["run_id"]
        while send(zoe, f"GET runs/{finished}")["status"] != "completed":
            time.sleep(0.1)
        link = send(zoe, "POST download-links", {"entity": "book", "id": book["id"], "field": "cover"})["url"]
    with library.serve("--run-workers", "0"):
        pending = send(zoe, "POST operations/renew_password", {"supplier_id": 1, "password": "password-efter"})
        pages = {name: send(admin, f"GET entities/{name}?deleted=include") for name in ENTITIES}
        facts["records"] = {name: page["records"] for name, page in pages.items()}
        facts["audit"] = send(admin, "GET audit?limit=1000")["entries"]
    facts |= {"author": author, "book_id": book["id"], "binned_id": binned["id"], "tenant_id": branch["id"]}
    return facts | {"change_id": change, "finished_run": finished, "pending_run": pending["run_id"], "link": link}


def store(binary: str, name: str, database_url: str) -> None:
    folder = Path(__file__).with_name("stored") / name
    with tempfile.TemporaryDirectory() as data:
        facts = fill(Installation(binary, Path(data), database_url))
        shutil.copytree(data, folder)
    (folder / "facts.json").write_text(json.dumps(facts, indent=1, ensure_ascii=False) + "\n")
    if database_url:
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", database_url], text=True)
        # Lines that start with a backslash are for psql.
        lines = [line for line in dump.splitlines() if line and not re.match(r"\\|--( |$)", line)]
        (folder / "dump.sql").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    store(sys.argv[1], "sqlite", "")
    store(sys.argv[1], "postgres", os.environ["ONEFOLD_DATABASE_URL"])
