"""Clients that leave half way, send slowly or never read cost the server a bounded amount, for a bounded time."""

import json
import random
import socket
import struct
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path

import pytest

from faults import ENTITIES, FULL, HEALTH, MIB, UPLOAD, Call, Replica, attach, report, serving, until
from ledger import KINDS, Ledger
from onefold import Onefold

pytestmark = pytest.mark.faults

TIMEOUT_MS = 1500
# Far above the time-out, for a busy machine, and far below the default.
CLOSED_WITHIN = 12
READ = Call("GET", f"{ENTITIES}/artist/1")
CREATE = Call("POST", f"{ENTITIES}/artist", {"name": "Slow"})
LIST_TOOLS = Call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})


@pytest.fixture
def impatient(tmp_path: Path) -> Iterator[Replica]:
    with serving(Onefold(tmp_path), tmp_path / "log", "--demo", ONEFOLD_CLIENT_TIMEOUT_MS=str(TIMEOUT_MS)) as server:
        yield server


def connect(server: Replica, sending: bytes = b"") -> socket.socket:
    client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    client.sendall(sending)
    return client


def held_open(server: Replica) -> set[int]:
    """The ports of the server's clients. The kernel is asked, since a client that does not read sees no close."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    established = "01"
    return {int(row[2][-4:], 16) for row in rows if row[3] == established and int(row[1][-4:], 16) == server.port}


def response_on(client: socket.socket) -> HTTPResponse:
    response = HTTPResponse(client)
    response.begin()
    return response


def test_a_write_whose_client_leaves_is_whole_and_a_retry_finds_it(onefold: Onefold, tmp_path: Path) -> None:
    with serving(onefold, tmp_path / "log") as server:
        ledger = Ledger(server)
        started = time.monotonic()
        for write in map(ledger.write, KINDS):
            ledger.note(write, server.send(write.call))
        usual = (time.monotonic() - started) / len(KINDS)

        writes = [ledger.write(kind, keyed=True) for kind in KINDS * (300 if FULL else 20)]
        with server.memory_within(48):
            for write in writes:
                with connect(server, write.call.head(server) + write.call.payload()) as client:
                    if random.random() < 0.5:  # A reset, in place of an orderly close.
                        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    time.sleep(random.uniform(0, usual))
            report(
                abandoned=len(writes), updates_done_before_any_retry=server.send(ledger.read).json()["milliseconds"] - 1
            )
            for write in writes:
                ledger.note(write, server.send(write.call))
        ledger.check(server, exact=True)


def test_a_body_that_breaks_off_writes_nothing(tmp_path: Path) -> None:
    # What arrives is valid by itself. Only the announced length shows that it is not all.
    load = Call("POST", f"{ENTITIES}/artist/-/import?name=artists.csv", b"name\n" + b"Somebody\n" * 100)
    calls = [CREATE, load, Call("POST", UPLOAD, bytes(10 * MIB))] * (30 if FULL else 3)
    with serving(Onefold(tmp_path), tmp_path / "log") as server:
        with server.memory_within(96):
            for call in calls:
                head = call.head(server, {"Content-Length": str(len(call.payload()) + 1)})
                with connect(server, head + call.payload()) as client:
                    client.shutdown(socket.SHUT_WR)
                    assert client.recv(12) in (b"", b"HTTP/1.1 400"), call.path
        report(broken_off=len(calls))
        until("the partial files to go", lambda: not any((tmp_path / "data/files").iterdir()), CLOSED_WITHIN)
        assert server.send(load).status == 200
        assert server.get(f"{ENTITIES}/artist?count=true")["total"] == 100


@pytest.mark.parametrize("trickles", [False, True], ids=["stalls", "trickles"])
def test_a_request_that_does_not_arrive_in_time_is_closed(impatient: Replica, trickles: bool) -> None:
    server, long = impatient, {"Content-Length": "100000"}
    beginnings = {
        "head": READ.head(server).removesuffix(b"\r\n") + b"X-Slow: ",
        "REST body": CREATE.head(server, long) + CREATE.payload(),
        "MCP body": LIST_TOOLS.head(server, long) + LIST_TOOLS.payload(),
    } | ({} if trickles else {"nothing": b"", "second request": READ.head(server) + b"GET /"})
    artists = server.get(f"{ENTITIES}/artist")

    with ExitStack() as stack, server.memory_within(48):
        clients = [
            (part, stack.enter_context(connect(server, beginning)))
            for part, beginning in beginnings.items()
            for _ in range(100 if FULL else 30)
        ]
        parts = {client.getsockname()[1]: part for part, client in clients}
        started = time.monotonic()
        assert server.send(READ).status == 200
        while (left := held_open(server) & parts.keys()) and time.monotonic() < started + CLOSED_WITHIN:
            for _, client in clients if trickles else []:
                with suppress(ConnectionError):
                    client.send(b" ")
            time.sleep(0.1)
        report(clients=len(clients), left_open=len(left), after_seconds=round(time.monotonic() - started, 1))
        assert Counter(parts[port] for port in left) == {}
    assert server.get(f"{ENTITIES}/artist") == artists


@pytest.mark.parametrize("answer", ["file", "page"])
def test_a_client_that_never_reads_is_closed(impatient: Replica, answer: str) -> None:
    server = impatient
    if answer == "file":
        call, count, allowed = attach(server, bytes(32 * MIB)), 100 if FULL else 20, 64
    else:
        # About 8 MiB, which is more than the kernel takes off the server's hands.
        wide = {"name": "\U0001d11e" * 200, "composer": "\U0001d11e" * 220, "album_id": 1, "media_type_id": 1}
        step = {"action": "create", "entity": "track", "data": wide | {"milliseconds": 1, "unit_price": "1"}}
        assert server.send(Call("POST", "/api/v1/changes", {"steps": [step] * 100})).status == 200
        call, count, allowed = Call("GET", f"{ENTITIES}/track?expand=album.tracks&limit=50"), 3, 192

    with ExitStack() as stack, server.memory_within(allowed):
        clients = [stack.enter_context(connect(server, call.head(server))) for _ in range(count)]
        responses = [stack.enter_context(closing(response_on(client))) for client in clients]
        assert {response.status for response in responses} == {200}
        report(clients=count, bytes_each=responses[0].length)
        assert server.send(READ).status == 200
        ports = {client.getsockname()[1] for client in clients}
        until("the server to close them", lambda: not held_open(server) & ports, CLOSED_WITHIN)
        with pytest.raises((IncompleteRead, ConnectionError)):
            responses[0].read()
    assert server.send(call).status == 200


def test_a_slow_but_steady_transfer_may_outlast_the_time_out(impatient: Replica) -> None:
    server, pieces = impatient, [random.randbytes(MIB) for _ in range(32)]
    upload, pause = Call("POST", UPLOAD, b"".join(pieces)), 1.5 * TIMEOUT_MS / 1000 / len(pieces)
    with connect(server, upload.head(server)) as client:
        for piece in pieces:
            time.sleep(pause)
            client.sendall(piece)
        with closing(response_on(client)) as response:
            assert (response.status, json.load(response)["size"]) == (201, len(upload.body))

    with connect(server, attach(server, upload.body).head(server)) as client, closing(response_on(client)) as response:
        for piece in pieces:
            time.sleep(pause)
            is_intact = response.read(MIB) == piece
            assert is_intact
    report(mib_each_way=len(pieces), seconds_each_way=pause * len(pieces), time_out_ms=TIMEOUT_MS)


def test_requests_beyond_the_bound_are_refused_at_once(tmp_path: Path) -> None:
    bound, excess, padding = 8, 1000 if FULL else 400, b" " * (3 * MIB)
    length = {"Content-Length": str(len(padding) + len(CREATE.payload()))}
    with (
        serving(Onefold(tmp_path), tmp_path / "log", "--demo", ONEFOLD_MAX_REQUESTS=str(bound)) as server,
        ExitStack() as stack,
    ):
        with server.memory_within(96):
            in_hand = []
            for _ in range(bound):
                client = stack.enter_context(connect(server, CREATE.head(server, length | {"Expect": "100-continue"})))
                assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
                client.sendall(padding)
                in_hand.append(client)

            # Those in hand cannot end before we let them, so these answers did not wait for a place.
            for call in (READ, CREATE, LIST_TOOLS):
                server.send(call).assert_clear_refusal()
            assert [server.send(Call("GET", path)).status for path in HEALTH] == [200] * len(HEALTH)
            for _ in range(excess):
                client = stack.enter_context(connect(server, CREATE.head(server, length)))
                client.sendall(padding)
                assert client.recv(12) == b"HTTP/1.1 503"
        report(in_hand=bound, turned_away=excess, mib_each=len(padding) // MIB)

        # A place comes free when its request ends, and when its client leaves.
        for client in in_hand[: bound // 2]:
            client.sendall(CREATE.payload())
            assert client.recv(12) == b"HTTP/1.1 201"
        stack.close()

        def every_place_is_free() -> bool:
            with ExitStack() as again:
                head = CREATE.head(server, {"Expect": "100-continue"})
                return all(again.enter_context(connect(server, head)).recv(12) == b"HTTP/1.1 100" for _ in range(bound))

        until("every place to be free", every_place_is_free, CLOSED_WITHIN)
        until("a read", lambda: server.send(READ).status == 200, CLOSED_WITHIN)


def test_idle_connections_make_way_and_busy_ones_are_answered(tmp_path: Path) -> None:
    bound, count = 32, 3000 if FULL else 300
    beginnings = [b"", b"GET /healthz HTTP/1.1\r\nX-Slow: ", b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"]
    with (
        serving(Onefold(tmp_path), tmp_path / "log", "--demo", ONEFOLD_MAX_CONNECTIONS=str(bound)) as server,
        ExitStack() as stack,
    ):
        busy = stack.enter_context(connect(server, CREATE.head(server, {"Expect": "100-continue"})))
        assert busy.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        regular = stack.enter_context(connect(server))
        for number in range(count):
            stack.enter_context(connect(server, beginnings[number % len(beginnings)]))
            if number % 8 == 0:
                # A new caller gets in, and one who keeps calling keeps the connection.
                assert server.send(READ).status == 200
                regular.sendall(READ.head(server))
                with closing(response_on(regular)) as response:
                    assert json.load(response)["artist_id"] == 1
        assert server.send(READ).status == 200
        report(opened=count, still_open=len(held_open(server)), bound=bound)
        assert len(held_open(server)) <= bound
        busy.sendall(CREATE.payload())
        assert busy.recv(12) == b"HTTP/1.1 201"


def test_connections_that_wait_for_a_place_are_all_answered(tmp_path: Path) -> None:
    bound = 16
    with (
        serving(Onefold(tmp_path), tmp_path / "log", "--demo", ONEFOLD_MAX_CONNECTIONS=str(bound)) as server,
        ExitStack() as stack,
    ):
        busy = []
        for _ in range(bound):
            busy.append(stack.enter_context(connect(server, CREATE.head(server, {"Expect": "100-continue"}))))
            assert busy[-1].recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        waiting = [stack.enter_context(connect(server, READ.head(server))) for _ in range(10)]
        for client in busy:
            client.sendall(CREATE.payload())
            assert client.recv(12) == b"HTTP/1.1 201"
        assert [client.recv(12) for client in waiting] == [b"HTTP/1.1 200"] * len(waiting)
