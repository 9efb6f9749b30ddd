"""An endpoint for webhooks on loopback, which checks each signature with the specification's own library."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from standardwebhooks.webhooks import Webhook

from background import in_background

ANSWER = b"<img src=x>"


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Endpoint)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.secret = ""
        self.events: list[tuple[str, Any]] = []

    def handle_error(self, *_: Any) -> None:
        """A sender may be killed in the middle of a request. An event that is not checked is not noted."""


class Endpoint(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        event = Webhook(self.server.secret).verify(body, dict(self.headers))
        self.server.events.append((self.headers["webhook-id"], event))
        self.send_response(200)
        self.send_header("Content-Length", str(len(ANSWER)))
        self.end_headers()
        self.wfile.write(ANSWER)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def receiving() -> Iterator[Receiver]:
    with in_background(Receiver()) as receiver:
        yield receiver
