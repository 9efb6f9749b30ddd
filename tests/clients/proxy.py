"""A loopback proxy that adds a bearer token, for clients that cannot send one."""

from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from onefold import Server

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


class Proxy(ThreadingHTTPServer):
    """Listens at once, so that its URL is known before `upstream` is started."""

    upstream: Server

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"


class Relay(BaseHTTPRequestHandler):
    """Passes one request on, with its Host and Origin unchanged, and streams the answer back."""

    server: Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in HOP_BY_HOP}
        headers["Authorization"] = self.server.upstream.authorization
        with closing(HTTPConnection("127.0.0.1", self.server.upstream.port, timeout=60)) as connection:
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in HOP_BY_HOP:
                    self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):  # A client ends a stream by hanging up.
                while chunk := response.read1():
                    self.wfile.write(chunk)

    do_GET = do_POST = do_DELETE = relay
