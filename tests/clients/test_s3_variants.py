"""A stand-in for the stores that lack S3's call to delete many, with keys that may not list the bucket."""

from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

from background import in_background
from faults import ENTITIES, Call, Replica, attach, serving
from onefold import Onefold


class Store(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Endpoint)
        self.objects: dict[str, bytes] = {}
        self.may_read = True


class Endpoint(BaseHTTPRequestHandler):
    server: Store

    def answer(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self) -> None:
        self.server.objects[self.path] = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.answer(200)

    def do_GET(self) -> None:
        if self.server.may_read and self.path in self.server.objects:
            self.answer(200, self.server.objects[self.path])
        else:
            self.answer(403, b"<Error><Code>AccessDenied</Code></Error>")

    def do_DELETE(self) -> None:
        self.server.objects.pop(self.path, None)
        self.answer(204)

    def do_POST(self) -> None:
        self.answer(404)

    def log_message(self, *_: Any) -> None:
        pass


@pytest.fixture
def store() -> Iterator[Store]:
    with in_background(Store()) as store:
        yield store


@pytest.fixture
def server(store: Store, tmp_path: Path) -> Iterator[Replica]:
    settings = {"ONEFOLD_FILES_URL": "s3://bucket", "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}
    settings |= {
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT": f"http://127.0.0.1:{store.server_port}",
        "AWS_ALLOW_HTTP": "true",
    }
    with serving(Onefold(tmp_path), tmp_path / "log", "--demo", **settings) as server:
        yield server


def test_a_purge_removes_the_bytes(server: Replica, store: Store) -> None:
    attachment = attach(server, b"private").path.split("/")[-3]
    assert b"private" in store.objects.values()
    server.send(Call("DELETE", f"{ENTITIES}/attachment/{attachment}?purge=true&confirm=true")).json()
    assert b"private" not in store.objects.values()


def test_a_missing_file_is_told_from_one_that_the_keys_may_not_read(server: Replica, store: Store) -> None:
    download = attach(server, b"kept")
    store.may_read = False
    server.send(download).assert_clear_refusal()
    store.may_read = True
    assert server.send(download).body == b"kept"
    store.objects.clear()
    assert server.send(download).status == 404
    assert store.objects == {}
