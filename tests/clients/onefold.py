"""Runs the binary under test on a database of its own."""

import io
import json
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

SECRET_KEY = secrets.token_hex(20)


@dataclass(frozen=True)
class Server:
    """A running server, and the token with which it is called."""

    port: int
    token: str
    root: str = field(default="", kw_only=True)

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}{self.root}{path}"

    @property
    def authorization(self) -> str:
        return f"Bearer {self.token}"

    def get(self, path: str) -> Any:
        with urlopen(Request(self.url(path), headers={"Authorization": self.authorization}), timeout=30) as response:
            return json.load(response)

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Calls a tool by the assistant's route, which needs no MCP client."""
        headers = {"Authorization": self.authorization, "Content-Type": "application/json"}
        body = json.dumps({"name": tool, "arguments": arguments}).encode()
        try:
            with urlopen(Request(self.url("/api/v1/system/mcp/call"), body, headers), timeout=30) as response:
                return json.load(response)
        except HTTPError as refusal:
            said = refusal.read()
            raise HTTPError(refusal.url, refusal.code, said.decode(), refusal.headers, io.BytesIO(said)) from None

    def propose(self, tool: str, /, **arguments: Any) -> Any:
        """Makes a call that must wait for approval, and gives the answer."""
        try:
            result = self.call(tool, **arguments)
        except HTTPError as refusal:
            result = json.load(refusal)
        assert result.get("code") == "approval_required", result
        return result


class Onefold:
    """One installation: a data folder, and a database that is SQLite unless a URL is given."""

    def __init__(self, folder: Path, database_url: str | None = None) -> None:
        self.binary = os.environ["ONEFOLD_BIN"]
        # The whole environment, so that a developer's own settings never reach a test.
        self.settings = {"ONEFOLD_DATA_DIR": str(folder / "data"), "ONEFOLD_LOG": "warn", "ONEFOLD_RATE_LIMIT": "0"}
        if database_url:
            self.settings |= {"ONEFOLD_DATABASE_URL": database_url, "ONEFOLD_SECRET_KEY": SECRET_KEY}

    def run(self, *arguments: str, stdin: str = "") -> str:
        command = [self.binary, *arguments]
        return subprocess.check_output(command, input=stdin, env=self.settings, text=True, timeout=300)

    @contextmanager
    def serve(self, *flags: str, **settings: str) -> Iterator[Server]:
        # The port is chosen here because a server with a public URL prints that one alone.
        address = settings.setdefault("ONEFOLD_LISTEN", free_address())
        server = Server(port=int(address.split(":")[1]), token=secrets.token_hex(20))
        settings["ONEFOLD_ADMIN_TOKEN"] = server.token
        command = [self.binary, "serve", *flags]
        with running(command, env=self.settings | settings, stdout=subprocess.DEVNULL) as process:
            wait_until_listening(process, server.port)
            yield server
            process.terminate()
            assert process.wait(timeout=30) == 0, "the server did not shut down cleanly"


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """A process that does not outlive the block, so that a failed test never waits for it."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def free_address() -> str:
    return f"127.0.0.1:{free_port()}"


def wait_until_listening(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return
        except ConnectionRefusedError:
            time.sleep(0.05)
    raise RuntimeError("The server did not start.")


def new_postgres_database() -> str:
    """A database on the server that the tests share."""
    superuser, name = os.environ["ONEFOLD_TEST_DATABASE_URL"], f"clients_{secrets.token_hex(6)}"
    subprocess.run(["createdb", "--maintenance-db", superuser, name], check=True, timeout=60)
    return urlsplit(superuser)._replace(path=f"/{name}").geturl()
