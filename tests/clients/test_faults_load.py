"""Under more load than it can serve, the server sheds the excess. One heavy call does not hold up the light ones."""

import asyncio
import os
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from faults import ENTITIES, FULL, HEALTH, Answer, Call, Line, Replica, report, serving
from onefold import Onefold

pytestmark = pytest.mark.faults

TRACKS = 50_000 if FULL else 4_000
# More would be idle, since a server runs fewer slow reads than this at once.
CORES = min(len(os.sched_getaffinity(0)), 16)
READ = Call("GET", f"{ENTITIES}/track/1")


def tracks(count: int) -> bytes:
    rows = (f"Track {n} {'la ' * 50},1,{n},0.99\n" for n in range(count))
    return f"name,media_type_id,milliseconds,unit_price\n{''.join(rows)}".encode()


def scan(rows: int, conditions: int) -> Call:
    """An aggregate that no index helps, and whose cost lies in the database."""
    absent = [{"name": {"contains": f"la la {n}"}} for n in range(conditions)]
    return Call("POST", f"{ENTITIES}/track/-/aggregate", {"filter": {"track_id": {"lte": rows}, "not": {"or": absent}}})


def first_costing(seconds: float, server: Replica, calls: list[Call]) -> Call:
    """The first call that takes this long, or else the last, so that a test means the same on any machine and build."""

    def cost(call: Call) -> float:
        started = time.monotonic()
        assert server.send(call).status == 200
        return time.monotonic() - started

    return next((call for call in calls if all(cost(call) > seconds for _ in range(2))), calls[-1])


@pytest.fixture(scope="module")
def stocked(onefold: Onefold, tmp_path_factory: pytest.TempPathFactory) -> Onefold:
    folder = tmp_path_factory.mktemp("stock")
    (folder / "media_type.csv").write_text("media_type_id,name\n1,Tape\n")
    (folder / "track.csv").write_bytes(tracks(TRACKS))
    onefold.run("import", "--dir", str(folder))
    return onefold


class Flood:
    """Callers that open a further connection whenever none is free, as independent clients do."""

    def __init__(self, server: Replica) -> None:
        self.server = server
        self.idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(self, request: bytes) -> Answer | None:
        """Gives None for a closed connection."""
        reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.server.port)
        try:
            writer.write(request)
            status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            answer = Answer(int(status.split()[1]), headers, await reader.readexactly(int(headers["content-length"])))
        except (ConnectionError, asyncio.IncompleteReadError):
            answer = None
        if answer and answer.headers.get("connection") != "close":
            self.idle.append((reader, writer))
        else:
            writer.close()
        return answer

    async def offer(self, call: Call, rate: float, seconds: float) -> tuple[float, list[Answer | None]]:
        """Sends on a schedule, whatever comes back. Gives the rate that it reached, and the answers."""
        request, started, calls = call.head(self.server) + call.payload(), time.monotonic(), []
        async with asyncio.timeout(seconds + 90):
            for number in range(int(rate * seconds)):
                await asyncio.sleep(started + number / rate - time.monotonic())  # Even if late, to take in the answers.
                calls.append(asyncio.create_task(self.send(request)))
            await asyncio.sleep(0)
            reached = len(calls) / (time.monotonic() - started)
            answers = await asyncio.gather(*calls)
        for _, writer in self.idle:
            writer.close()
        return reached, answers


def sustainable_rate(server: Replica, call: Call) -> float:
    """The answers a second to callers who each wait for theirs, and are enough to keep every core busy."""
    started = time.monotonic()

    def count(_: int) -> int:
        answered = 0
        with closing(Line(server)) as line:
            while time.monotonic() < started + (5 if FULL else 1):
                assert line.send(call).status == 200
                answered += 1
        return answered

    with ThreadPoolExecutor(CORES + 6) as threads:
        return sum(threads.map(count, range(CORES + 6))) / (time.monotonic() - started)


def test_ten_times_the_sustainable_load_is_shed(stocked: Onefold, tmp_path: Path) -> None:
    seconds = 60 if FULL else 3
    settings = {} if FULL else {"ONEFOLD_MAX_REQUESTS": "32"}
    with serving(stocked, tmp_path / "log", token="", **settings) as server, ThreadPoolExecutor(1) as thread:
        # So costly that Python can offer ten times what the server can answer.
        call = first_costing(0.025 * CORES, server, [scan(125 << n, 8) for n in range(10)])
        expected, sustainable = server.send(call).json(), sustainable_rate(server, call)
        with server.memory_within(128 if FULL else 48):
            flood = thread.submit(asyncio.run, Flood(server).offer(call, 11 * sustainable, seconds))
            health = Counter[tuple[str, int]]()
            while wait([flood], timeout=0.2).not_done:
                health.update((path, server.send(Call("GET", path)).status) for path in HEALTH)
            offered, answers = flood.result()
            statuses = Counter(answer.status if answer else "closed" for answer in answers)
            report(sustainable_a_second=round(sustainable), offered=round(offered), seconds=seconds)
            report(answers=dict(statuses), health=dict(health))

        assert offered >= 10 * sustainable
        for answer in filter(None, answers):
            if answer.status == 200:
                assert answer.json() == expected
            else:
                answer.assert_clear_refusal()
        assert statuses[503] > len(answers) / 2, "the excess was queued, not shed"
        assert statuses[200] > sustainable * seconds / 4, "the server did little but refuse"
        assert health.keys() == {(path, 200) for path in HEALTH}
        report(a_second_afterwards=round(sustainable_rate(server, call)))


def assert_reads_go_on(server: Replica, heavy: list[Call]) -> list[Answer]:
    """Reads by id until the first heavy call ends. Some must end in each quarter of that time."""
    with ThreadPoolExecutor(len(heavy)) as threads, closing(Line(server)) as line:
        started, ends = time.monotonic(), []
        calls = [threads.submit(lambda call: (server.send(call), time.monotonic()), call) for call in heavy]
        while not any(call.done() for call in calls):
            assert line.send(READ).json()["track_id"] == 1
            ends.append(time.monotonic())
        answers, heavy_ends = zip(*(call.result() for call in calls), strict=True)
    took = min(heavy_ends) - started
    quarters = [sum(int(4 * (end - started) / took) == quarter for end in ends) for quarter in range(4)]
    report(heavy_calls=len(heavy), seconds=round(took, 1), reads_in_each_quarter=quarters)
    assert min(quarters) >= 5
    return list(answers)


def test_heavy_aggregates_do_not_stall_reads(stocked: Onefold, tmp_path: Path) -> None:
    with serving(stocked, tmp_path / "log", ONEFOLD_STATEMENT_TIMEOUT_MS="25000") as server:
        # PostgreSQL keeps 32 patterns compiled, so with more the cost leaps, and the rows start small again.
        sizes = [(min(25 << n, TRACKS), conditions) for conditions in (30, 150) for n in range(12)]
        call = first_costing(0.4, server, [scan(*size) for size in dict.fromkeys(sizes)])
        answers = assert_reads_go_on(server, [call] * 3)
        assert [answer.json() for answer in answers] == [
            {"groups": [{"count": call.body["filter"]["track_id"]["lte"]}]}
        ] * 3


@pytest.mark.parametrize("kind", ["aggregate", "query"])
def test_reads_by_id_and_writes_pass_a_queue_of_slow_reads(stocked: Onefold, tmp_path: Path, kind: str) -> None:
    """The slow reads outnumber the database connections. In turn, the others would come after nearly all of them."""
    with serving(stocked, tmp_path / "log", ONEFOLD_STATEMENT_TIMEOUT_MS="25000") as server:
        # The field has no index, so that no plan can make the query quick.
        path, order = f"{ENTITIES}/track/-/{kind}", {"sort": ["-milliseconds"]} if kind == "query" else {}
        slow = first_costing(0.04, server, [Call("POST", path, scan(125 << n, 8).body | order) for n in range(10)])
        # The server has yet to look this token up.
        newcomer = replace(server, token=stocked.run("token", "create", "admin@localhost").strip())
        with ThreadPoolExecutor(100) as threads:
            calls = [threads.submit(server.send, slow) for _ in range(100)]
            wait(calls, return_when=FIRST_COMPLETED)
            assert newcomer.get(f"{READ.path}?expand=media_type")["media_type"]["name"] == "Tape"
            assert newcomer.create("artist", name="Prompt")["name"] == "Prompt"
            passed = sum(not call.done() for call in calls)
        report(slow_reads=len(calls), passed=passed)
        assert passed > len(calls) / 3
        assert {call.result().status for call in calls} == {200}


def test_a_large_import_does_not_stall_reads(stocked: Onefold, tmp_path: Path) -> None:
    with serving(stocked, tmp_path / "log") as server:
        before = server.get(f"{ENTITIES}/track?count=true")["total"]
        with server.memory_within(96):
            load = Call("POST", f"{ENTITIES}/track/-/import?name=tracks.csv", tracks(TRACKS))
            assert [answer.status for answer in assert_reads_go_on(server, [load])] == [200]
        assert server.get(f"{ENTITIES}/track?count=true")["total"] == before + TRACKS
