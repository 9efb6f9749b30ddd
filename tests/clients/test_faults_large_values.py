"""No request of a signed-in user takes the server down, however it multiplies a large value."""

import resource
import socket
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import pytest

from faults import ENTITIES, MIB, Call, Replica, report, serving, until
from onefold import Onefold

pytestmark = pytest.mark.faults

CAP = 1536 * MIB
LARGE = "x" * 4_000_000


@pytest.fixture
def server(onefold: Onefold, tmp_path: Path) -> Iterator[Replica]:
    """A server that cannot have more than the cap, and that must still answer at the end."""
    with serving(onefold, tmp_path / "log") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        yield server
        server.get("/readyz")
        until("the budget to be free", lambda: held(server) == 0)


def held(server: Replica) -> int:
    lines = server.send(Call("GET", "/metrics")).body.decode().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("onefold_memory_held_bytes "))


def tickets(server: Replica, bodies: list[str]) -> list[Any]:
    tenant = server.create("tenant", name=f"Tenant {time.monotonic()}")["id"]
    return [server.create("ticket", tenant_id=tenant, subject="Large", body=body) for body in bodies]


def comment_on(ticket: Any, body: str) -> dict[str, str]:
    return {"tenant_id": ticket["tenant_id"], "ticket_id": ticket["id"], "body": body}


def stall(stack: ExitStack, server: Replica, call: Call, headers: dict[str, str] | None = None) -> socket.socket:
    """Sends a request, and reads no answer."""
    client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=120))
    client.sendall(call.head(server, headers))
    return client


def status_on(client: socket.socket) -> int:
    return int(client.recv(12)[9:])


def test_a_large_value_as_the_order_or_the_group_of_many_records(server: Replica) -> None:
    [ticket] = tickets(server, ["x" * 1_100_000])
    steps = [{"action": "create", "entity": "comment", "data": comment_on(ticket, "Hi")}] * 1000
    server.send(Call("POST", "/api/v1/changes", {"steps": steps})).json()
    with server.memory_within(512):
        page = server.send(Call("GET", f"{ENTITIES}/comment?sort=ticket.body&limit=1000"))
        grouped = {"group_by": ["id", "ticket.body"], "limit": 1000}
        groups = server.send(Call("POST", f"{ENTITIES}/comment/-/aggregate", grouped))
    report(sorted=page.status, grouped=groups.status)
    if page.status == 200:
        assert len(page.json()["records"]) == 1000
    else:
        page.assert_clear_refusal()
    assert groups.status in (422, 503), groups


def test_an_export_of_large_values(server: Replica) -> None:
    tenant = tickets(server, [LARGE] * 5)[0]["tenant_id"]
    export = f"{ENTITIES}/ticket/-/export?filter[tenant_id]={tenant}&fields="
    with server.memory_within(96):
        assert server.send(Call("GET", export + ",".join(["body"] * 200))).status == 422
        assert server.send(Call("GET", export + "body")).body.count(b"x") == 5 * len(LARGE)


def test_clients_that_ask_for_much_and_stall(server: Replica) -> None:
    tenant = tickets(server, [LARGE] * 15)[0]["tenant_id"]
    listing = Call("GET", f"{ENTITIES}/ticket?filter[tenant_id]={tenant}")
    with ExitStack() as stack, server.memory_within(640):
        clients = [stall(stack, server, listing) for _ in range(30)]
        statuses = Counter(map(status_on, clients))
        for _ in range(30):
            statuses[status_on(stall(stack, server, listing))] += 1
        report(statuses=dict(statuses))
        assert statuses.keys() == {200, 503}
        assert server.get(f"{ENTITIES}/tenant/{tenant}")["id"] == tenant
    until("the budget to be free", lambda: held(server) == 0)
    assert len(server.send(listing).json()["records"]) == 15


def test_event_streams_that_resume_and_stall(server: Replica) -> None:
    with urlopen(Request(server.url("/api/v1/events"), headers={"Authorization": server.authorization})) as events:
        start = next(line[4:].strip().decode() for line in events if line.startswith(b"id: "))
    tickets(server, [LARGE] * 15)
    with ExitStack() as stack, server.memory_within(384):
        for _ in range(10):
            client = stall(stack, server, Call("GET", "/api/v1/events"), {"Last-Event-ID": start})
            assert status_on(client) == 200
            assert b"xxxx" in client.makefile("rb").read(4096)
        time.sleep(3)


def test_filters_of_many_small_values(server: Replica) -> None:
    call = Call(
        "POST", f"{ENTITIES}/track/-/aggregate", b'{"filter":{"track_id":{"in":[' + b"0," * 2_000_000 + b"0]}}}"
    )
    with ThreadPoolExecutor(8) as clients, server.memory_within(96):
        assert {answer.status for answer in clients.map(server.send, [call] * 8)} == {413}


def test_a_record_with_large_children_is_deleted_and_purged(server: Replica) -> None:
    [ticket] = tickets(server, ["Small"])
    for _ in range(17):
        server.create("comment", **comment_on(ticket, LARGE))
    with server.memory_within(256):
        for purge in ("false", "true"):
            gone = server.send(Call("DELETE", f"{ENTITIES}/ticket/{ticket['id']}?purge={purge}&confirm=true"))
            assert gone.json()["deleted"] == 18
