"""A TCP link on loopback whose connections can be cut, or go silent as over a dead network."""

import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Event

from background import in_background


class Link(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, far_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.port, self.far_port = self.server_address[1], far_port
        self.sockets: list[socket.socket] = []
        self.silent, self.ended = Event(), Event()

    def cut(self) -> None:
        for each in list(self.sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def heal(self) -> None:
        """New connections work. Those that went silent stay so, as after a failover to another machine."""
        self.silent = Event()


class Connection(BaseRequestHandler):
    server: Link

    def handle(self) -> None:
        silent = self.server.silent
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.far_port)) as far:
            self.server.sockets.append(self.request)
            other = {self.request: far, far: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not silent.is_set():
                for source in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if not silent.is_set():
                        other[source].sendall(data)
        if silent.is_set():
            self.server.ended.wait()


@contextmanager
def link_to(port: int) -> Iterator[Link]:
    with in_background(Link(port)) as link:
        try:
            yield link
        finally:
            link.ended.set()
