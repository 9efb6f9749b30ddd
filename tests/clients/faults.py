"""What the fault tests share: servers that may be killed, callers, and the meaning of a clear refusal."""

import json
import os
import re
import secrets
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlencode

from onefold import Onefold, Server, free_port, running, wait_until_listening

FULL = {"short": False, "full": True}[os.environ.get("ONEFOLD_FAULTS", "short")]
ENTITIES = "/api/v1/entities"
UPLOAD = "/api/v1/files?entity=attachment&field=file&name=sample.bin"
HEALTH = ("/healthz", "/readyz", "/metrics")
MIB = 1 << 20
# A time-out is not among these: a server that hangs fails the test.
BROKEN = (ConnectionError, HTTPException)


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        assert self.status in (200, 201), self
        return json.loads(self.body)

    def assert_clear_refusal(self) -> None:
        assert self.status in (429, 503), self
        assert self.headers.get("content-type") == "application/problem+json", self
        assert self.headers.get("retry-after", "").isdigit(), self
        problem = json.loads(self.body)
        assert problem["status"] == self.status, self
        assert problem["code"] in ("unavailable", "timeout", "rate_limited"), self
        assert problem["detail"], self


@dataclass(frozen=True)
class Call:
    """A request whose body is bytes as they are, or else JSON."""

    method: str
    path: str
    body: Any = None
    key: str | None = None

    def payload(self) -> bytes:
        if self.body is None:
            return b""
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()

    def headers(self, server: Server) -> dict[str, str]:
        return {
            "Host": f"127.0.0.1:{server.port}",
            "Authorization": server.authorization,
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/octet-stream" if isinstance(self.body, bytes) else "application/json",
            "Content-Length": str(len(self.payload())),
        } | ({"Idempotency-Key": self.key} if self.key else {})

    def head(self, server: Server, more: dict[str, str] | None = None) -> bytes:
        lines = "".join(f"{name}: {value}\r\n" for name, value in (self.headers(server) | (more or {})).items())
        return f"{self.method} {self.path} HTTP/1.1\r\n{lines}\r\n".encode()


@dataclass(frozen=True)
class Replica(Server):
    """A server whose process is at the test's mercy."""

    process: subprocess.Popen[bytes]

    def send(self, call: Call) -> Answer:
        with closing(Line(self)) as line:
            return line.send(call)

    def create(self, entity: str, **data: Any) -> Any:
        return self.send(Call("POST", f"{ENTITIES}/{entity}", data)).json()

    def every(self, path: str, member: str, **arguments: str) -> Iterator[Any]:
        """The items of all the pages."""
        while True:
            page = self.get(f"{path}?{urlencode(arguments | {'limit': '1000'})}")
            yield from page[member]
            if not page["next_cursor"]:
                return
            arguments["cursor"] = page["next_cursor"]

    def kill(self) -> None:
        assert self.process.poll() is None, "the server had ended by itself"
        self.process.kill()
        self.process.wait()

    def peak_bytes(self) -> int:
        """The most resident memory that it has had."""
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) * 1024

    @contextmanager
    def memory_within(self, mib: int) -> Iterator[None]:
        """Fails if the peak of resident memory in the block is more than this above its level at the start."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # Resets the peak.
        before = self.peak_bytes() // MIB
        yield
        after = self.peak_bytes() // MIB
        report(resident_mib_before=before, peak=after, allowed_growth=mib)
        assert after - before <= mib


class Line:
    """One caller's connection, kept alive between calls."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.connection = HTTPConnection("127.0.0.1", server.port, timeout=900 if FULL else 120)

    def send(self, call: Call) -> Answer:
        try:
            self.connection.request(call.method, call.path, call.payload(), call.headers(self.server))
            response = self.connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            return Answer(response.status, headers, response.read())
        except BROKEN:
            self.close()
            raise

    def close(self) -> None:
        self.connection.close()


@contextmanager
def serving(onefold: Onefold, log: Path, *flags: str, token: str = "", **settings: str) -> Iterator[Replica]:
    """Starts a server that is killed at the end. It is called with `token`, or else with an admin token."""
    port, admin = free_port(), secrets.token_hex(20)
    settings = onefold.settings | {"ONEFOLD_LISTEN": f"127.0.0.1:{port}", "ONEFOLD_ADMIN_TOKEN": admin} | settings
    with (
        log.open("ab") as errors,
        running([onefold.binary, "serve", *flags], env=settings, stdout=subprocess.DEVNULL, stderr=errors) as process,
    ):
        try:
            wait_until_listening(process, port)
            replica = Replica(port, token or admin, process)
            replica.get("/readyz")
            yield replica
        except Exception:
            lines = Counter(re.sub(r'"(timestamp|request_id)":"[^"]*",', "", log.read_text()).splitlines())
            print("\nThe server's log:", *(f"{times} x {line}" for line, times in lines.most_common(20)), sep="\n")
            raise


def attach(server: Replica, content: bytes) -> Call:
    """Stores a file, and gives the call that downloads it."""
    ticket = server.get(f"{ENTITIES}/ticket")["records"][0]
    file = server.send(Call("POST", UPLOAD, content)).json()
    attachment = server.create("attachment", tenant_id=ticket["tenant_id"], ticket_id=ticket["id"], file=file["id"])
    return Call("GET", f"{ENTITIES}/attachment/{attachment['id']}/files/file")


class Crowd:
    """Runs each job in a thread, for the length of a block. A job ends when `stop` is set; its failure is raised."""

    def __init__(self, jobs: Sequence[Callable[[Event], None]]) -> None:
        self.stop = Event()
        self.threads = ThreadPoolExecutor(len(jobs))
        self.jobs = [self.threads.submit(job, self.stop) for job in jobs]

    def __enter__(self) -> "Crowd":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        self.threads.shutdown()
        for job in self.jobs:
            job.result()

    def until(self, what: str, condition: Callable[[], object]) -> None:
        def is_met() -> object:
            for job in self.jobs:
                if job.done():
                    job.result()
            return condition()

        until(what, is_met)


def until(what: str, condition: Callable[[], object], seconds: float = 40) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.01)


def report(**figures: object) -> None:
    print("\n   ", ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in figures.items()), end=" ")
